// The table of reductions, and the rules for their dtypes and settings.
#include "ops/recipes.hpp"

#include <algorithm>

#include "core/validation.hpp"
#include "runtime/cpu/threads.hpp"

namespace samebits {
namespace detail {
namespace {

using enum Family;

constexpr Recipe skipping_nan(Recipe recipe) {
  recipe.skips_nan = true;
  return recipe;
}

// In the order of Reduction.
constexpr Recipe kRecipes[kReductions] = {
    {"sum", sum, Takes::all},
    {"nansum", nansum, Takes::all},
    {"mean", sum, Takes::all, Result::mean},
    {"nanmean", nanmean, Takes::all, Result::mean},
    {"prod", prod, Takes::all},
    {"amax", lowest, Takes::reals, Result::value, {}, true},
    {"amin", lowest, Takes::reals},
    {"aminmax", range, Takes::reals, Result::lowest, Result::value},
    {"argmax", first_highest, Takes::reals, Result::position},
    {"argmin", first_highest, Takes::reals, Result::position, {}, true},
    {"max_with_index", first_highest, Takes::reals, Result::value, Result::position},
    {"min_with_index", first_highest, Takes::reals, Result::value, Result::position, true},
    {"any", count, Takes::all, Result::any},
    {"all", count, Takes::all, Result::all},
    {"count_nonzero", count, Takes::all},
    {"bitwise_and", bit_or, Takes::integers, Result::value, {}, true},
    {"bitwise_or", bit_or, Takes::integers},
    {"bitwise_xor", bit_xor, Takes::integers},
    {"var", moments, Takes::inexact},
    {"std", moments, Takes::inexact, Result::root},
    {"var_mean", moments, Takes::inexact, Result::value, Result::mean},
    {"std_mean", moments, Takes::inexact, Result::root, Result::mean},
    {"vector_norm", squares, Takes::inexact},
    {"logsumexp", logsumexp, Takes::reals},
    skipping_nan({"nanprod", prod, Takes::all}),
    skipping_nan({"nanmax", lowest, Takes::reals, Result::value, {}, true}),
    skipping_nan({"nanmin", lowest, Takes::reals}),
    skipping_nan({"nanargmax", first_highest, Takes::reals, Result::position}),
    skipping_nan({"nanargmin", first_highest, Takes::reals, Result::position, {}, true}),
    skipping_nan({"nanvar", moments, Takes::inexact}),
    skipping_nan({"nanstd", moments, Takes::inexact, Result::root}),
};

// Whether a sum of `count` values of the type can leave the 64-bit integer of its sign.
bool sum_may_wrap(DType dtype, int64_t count) {
  return is_integral(dtype) && static_cast<uint64_t>(count) > uint64_t{1}
                                                                  << (64 - 8 * size_of(dtype));
}

bool takes(const Recipe& recipe, DType dtype) {
  if (recipe.takes == Takes::inexact) return !is_integral(dtype);
  if (recipe.takes == Takes::reals) return !is_complex(dtype);
  return recipe.takes == Takes::all || is_integral(dtype);
}

DType converted_dtype(const Recipe& recipe, DType input, std::optional<DType> dtype) {
  const auto refuse = [&](const std::string& cause) { throw DTypeError(recipe.name + cause); };
  const bool converts =
      recipe.sums_or_multiplies() || recipe.takes == Takes::inexact || recipe.family == logsumexp;
  if (dtype && !converts) refuse(" takes no dtype");
  if (dtype && is_complex(input) && !is_complex(*dtype)) {
    throw DTypeError(std::string("converting ") + name_of(input) + " to the dtype " +
                     name_of(*dtype) + " would drop the imaginary part");
  }
  if (dtype && is_integral(*dtype) &&
      (recipe.result == Result::mean || !recipe.sums_or_multiplies())) {
    refuse(std::string(" needs a floating-point or complex dtype, not ") + name_of(*dtype));
  }
  if (dtype && is_float8(*dtype)) refuse(std::string(" cannot convert to ") + name_of(*dtype));
  const DType converted = dtype.value_or(is_float8(input) ? DType::float32 : input);
  if (recipe.takes == Takes::inexact && is_integral(converted)) {
    refuse(std::string(" needs floating-point or complex input, not ") + name_of(input) +
           "; set dtype to convert it");
  }
  if (!takes(recipe, converted)) {
    refuse(std::string(" cannot take the dtype ") + name_of(converted));
  }
  if (recipe.family == squares && input == DType::complex128 && converted == DType::complex64) {
    refuse(" cannot narrow complex128 to the dtype complex64");
  }
  return recipe.family == logsumexp && is_integral(converted) ? DType::float32 : converted;
}

// Whether an integer type has this value.
template <class Number>
bool holds(DType dtype, Number value) {
  const int bits = dtype == DType::bool8 ? 1 : 8 * size_of(dtype) - is_signed_integer(dtype);
  const long double exact = value, limit = std::ldexp(1.0L, bits);
  return exact == std::trunc(exact) && exact < limit &&
         exact >= (is_signed_integer(dtype) ? -limit : 0);
}

}  // namespace

Family Recipe::family_for(DType requested, int64_t count) const {
  if (skips_nan && !is_integral(requested)) {
    if (family == prod) return nan_prod;
    if (family == lowest) return nan_lowest;
    return family == moments ? nan_moments : nan_first_highest;
  }
  if (!is_integral(requested) || !sums()) return family;
  // Integers have no NaN to skip.
  return result == Result::mean && sum_may_wrap(requested, count) ? integer_mean : sum;
}

Recipe recipe_for(Reduction reduction, double ord) {
  if (static_cast<int>(reduction) >= kReductions) throw std::invalid_argument("unknown reduction");
  Recipe recipe = kRecipes[static_cast<int>(reduction)];
  if (reduction != Reduction::vector_norm || ord == 2) return recipe;
  if (std::isinf(ord)) {
    recipe.family = lowest;
    recipe.absolute = true;
    recipe.reversed = ord > 0;
  } else if (ord == 0 || ord == 1) {
    recipe.family = ord == 0 ? count : absolute_sum;
  } else if (std::isnormal(static_cast<float>(ord))) {
    recipe.family = powers;
  } else {
    throw std::invalid_argument("ord must be 0, infinite or a normal float32 number");
  }
  return recipe;
}

const char* name_of(Reduction reduction) { return recipe_for(reduction).name; }

DType requested_dtype(Reduction reduction, DType input, std::optional<DType> dtype) {
  const Recipe recipe = recipe_for(reduction);
  const DType converted = converted_dtype(recipe, input, dtype);
  // These take the magnitude of a complex input.
  return recipe.family == squares || recipe.family == count ? real_part(converted) : converted;
}

std::vector<std::pair<Family, DType>> families_for(DType input) {
  std::vector<std::pair<Family, DType>> families;
  for (int code = 0; code < kReductions; ++code) {
    const auto reduction = static_cast<Reduction>(code);
    if (!takes(recipe_for(reduction), input)) continue;
    const DType requested = requested_dtype(reduction, input, {});
    for (const double ord : {0.0, 1.0, 2.0, 3.0, kInfinity<double>}) {
      const std::pair family(recipe_for(reduction, ord).family_for(requested, kMaxElements),
                             requested);
      if (std::ranges::count(families, family) == 0) families.push_back(family);
    }
  }
  return families;
}

void check_has_empty_value(const Recipe& recipe, double ord) {
  if (recipe.ranks() || (recipe.family == powers && ord < 0)) {
    throw std::invalid_argument(std::string(recipe.name) + " of an empty axis has no value");
  }
}

void check_order(const Recipe& recipe, Order order) {
  if (order > Order::exact) refuse("unknown order");
  if ((order == Order::inner_tree && !recipe.sums_or_multiplies()) ||
      (order == Order::exact && !recipe.sums() && recipe.family != logsumexp)) {
    refuse(std::string(recipe.name) + " has no order " + kOrderNames[static_cast<int>(order)]);
  }
}

Settings settings_for(const Recipe& recipe, DType requested, int64_t count,
                      const Options& options) {
  Settings settings{.count = count,
                    .parameter = recipe.family == moments ? options.correction : options.ord,
                    .cleared = 0,
                    .flipped = 0,
                    .result = recipe.result,
                    .signed_input = is_signed_integer(requested)};
  if (is_nan(settings.parameter)) throw std::invalid_argument("correction and ord must not be NaN");
  const uint64_t sign = uint64_t{1} << (accumulator_of(requested) == DType::float32 ? 31 : 63);
  if (recipe.absolute) settings.cleared = sign;
  if (recipe.reversed) settings.flipped = is_integral(requested) ? ~uint64_t{0} : sign;
  if (recipe.ranks() && settings.signed_input) settings.flipped ^= sign;
  return settings;
}

void set_initial(Settings& settings, const Recipe& recipe, DType result, const Scalar& initial) {
  if (recipe.result != Result::value || (!recipe.sums_or_multiplies() && recipe.family != lowest) ||
      recipe.absolute) {
    refuse(std::string(recipe.name) + " takes no initial");
  }
  const cpu::DefaultFloatEnvironment environment;
  const auto take = [&]<class Given>(Given given) {
    if constexpr (kIsComplex<Given>) {
      if (!is_complex(result))
        throw DTypeError(std::string("initial is complex but the result is ") + name_of(result));
    } else if (is_integral(result) && !holds(result, given)) {
      refuse(std::string("initial is not a value of the dtype ") + name_of(result));
    }
    visit_type(Accumulators{}, accumulator_of(result), [&]<class Value>(Value value) {
      visit_conversion<Value>({kDTypeOf<Given>, result},
                              [&]<class Stored, class Through>(Stored, Through) {
                                if constexpr (std::is_same_v<Stored, Given>)
                                  value = convert<Value>(convert<Through>(given));
                              });
      if (recipe.sums()) value = value + Value{};  // turns -0.0 into +0.0
      std::memcpy(settings.initial_bits, &value, sizeof value);
    });
  };
  std::visit(
      [&](auto given) {
        if constexpr (std::is_arithmetic_v<decltype(given)>) {
          take(given);
        } else {
          take(Complex128{given.real(), given.imag()});
        }
      },
      initial);
  settings.has_initial = true;
}

}  // namespace detail

DType result_dtype(Reduction reduction, DType input, std::optional<DType> dtype) {
  using namespace detail;
  const Recipe recipe = recipe_for(reduction);
  const DType requested = requested_dtype(reduction, input, dtype);
  if (recipe.result == Result::any || recipe.result == Result::all) return DType::bool8;
  if (recipe.result == Result::position || recipe.family == Family::count) return DType::int64;
  if (!recipe.sums_or_multiplies()) return real_part(requested);
  if (dtype || !is_integral(input)) return requested;
  if (recipe.result == Result::mean) return DType::float64;
  return is_unsigned_integer(input) ? DType::uint64 : DType::int64;
}

std::optional<DType> second_dtype(Reduction reduction, DType input, std::optional<DType> dtype) {
  using namespace detail;
  const auto second = recipe_for(reduction).second;
  if (!second) return std::nullopt;
  return second == Result::position ? DType::int64 : requested_dtype(reduction, input, dtype);
}

}  // namespace samebits
