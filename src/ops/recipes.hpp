// How each reduction is made from an operation of the catalog.
#pragma once

#include <optional>
#include <vector>

#include "ops/lookup.hpp"
#include "samebits/samebits.hpp"

namespace samebits::detail {

inline constexpr const char* kOrderNames[] = {"tree", "inner_tree", "exact"};
inline constexpr int kReductions = static_cast<int>(Reduction::nanstd) + 1;

/// The types that a reduction accepts, after conversion to `dtype=`. `reals` is all but complex,
/// and `inexact` is floating-point or complex, as in NumPy.
enum class Takes : std::uint8_t { all, reals, integers, inexact };

struct Recipe {
  const char* name;
  Family family;
  Takes takes;
  Result result = Result::value;
  std::optional<Result> second = std::nullopt;
  bool reversed = false;  // flips the inputs: a minimum becomes a maximum, an "or" an "and"
  bool absolute = false;
  bool skips_nan = false;  // floating-point inputs go to the family's twin

  bool sums() const {
    return family == Family::sum || family == Family::nansum || family == Family::nanmean;
  }
  bool sums_or_multiplies() const { return sums() || family == Family::prod; }
  /// The family that serves up to `count` inputs of a type.
  Family family_for(DType requested, int64_t count) const;
  bool ranks() const {
    return family == Family::lowest || family == Family::range || family == Family::first_highest;
  }
};

const char* name_of(Reduction reduction);

/// Only vector_norm looks at `ord`.
Recipe recipe_for(Reduction reduction, double ord = 2);

/// The type that each input is converted to first. Throws if the reduction cannot take it.
DType requested_dtype(Reduction reduction, DType input, std::optional<DType> dtype);

/// Each family that some reduction of such an input uses, and the type that it converts to first.
std::vector<std::pair<Family, DType>> families_for(DType input);

/// Throws if the reduction of no inputs is undefined.
void check_has_empty_value(const Recipe& recipe, double ord);

/// Throws unless the reduction has this order.
void check_order(const Recipe& recipe, Order order);

Settings settings_for(const Recipe& recipe, DType requested, int64_t count, const Options& options);

/// Converts `initial` to the result's dtype. Throws if the reduction takes none, or it does not
/// fit.
void set_initial(Settings& settings, const Recipe& recipe, DType result, const Scalar& initial);

}  // namespace samebits::detail
