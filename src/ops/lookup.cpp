// Builds the run-time table of operations from the catalog.
#include "ops/lookup.hpp"

#include <array>

#include "core/type_names.hpp"
#include "ops/fields.hpp"
#include "samebits/samebits.hpp"

namespace samebits::detail {
namespace {

template <class Op, class Unmasked>
constexpr OperationInfo describe(int index) {
  static_assert(!kHasPadding<typename Unmasked::State>, "a stored part would hold unwritten bytes");
  return {.index = index,
          .accumulator = kDTypeOf<typename Unmasked::Value>,
          .value_bytes = sizeof(typename Op::Value),
          .state_bytes = sizeof(typename Op::State),
          .followable = kFollowable<Op>,
          .any_order = Op::any_order,
          .chains = Op::chains,
          .positional = Positional<Op>,
          .light = sizeof(typename Unmasked::State) <= 16 && !Unmasked::long_finish,
          .type = type_name<Op>(),
          .combiner = type_name<typename Op::Combiner>()};
}

template <class... Entries>
constexpr auto describe_all(Types<Entries...> all) {
  return std::array{describe<typename Entries::Op, typename Entries::Op>(index_in<Entries>(all))...,
                    describe<Masked<typename Entries::Op>, typename Entries::Op>(
                        kCatalogSize + index_in<Entries>(all))...};
}

template <class... Entries>
constexpr auto families_of(Types<Entries...> /*all*/) {
  return std::array{Entries::family...};
}

constexpr auto kOperations = describe_all(Catalog{});
constexpr auto kFamilies = families_of(Catalog{});

}  // namespace

const OperationInfo& find_operation(Family family, DType requested, bool masked) {
  const DType accumulator = accumulator_of(requested);
  for (int index = 0; index < kCatalogSize; ++index) {
    if (kFamilies[index] == family && kOperations[index].accumulator == accumulator) {
      return kOperations[masked ? kCatalogSize + index : index];
    }
  }
  throw DTypeError(std::string("no such operation takes the dtype ") + name_of(requested));
}

const OperationInfo& operation_at(int index) { return kOperations[index]; }

}  // namespace samebits::detail
