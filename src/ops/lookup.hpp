// Finds an operation of the catalog at run time, and says what planners need to know of it.
#pragma once

#include <string_view>

#include "ops/catalog.hpp"

namespace samebits::detail {

/// The traits of an operation, as values. operation.hpp explains the flags.
struct OperationInfo {
  /// Its place in the catalog. The masked form of each operation lies kCatalogSize further on.
  int index;
  DType accumulator;
  int value_bytes;
  int state_bytes;
  bool followable;
  bool any_order;
  bool chains;
  bool positional;
  bool light;  // it has a small state and short code
  // C++ types, for naming its kernels.
  std::string_view type;
  std::string_view combiner;
};

/// For inputs that have been converted to `requested`.
const OperationInfo& find_operation(Family family, DType requested, bool masked = false);
const OperationInfo& operation_at(int index);

/// In integer arithmetic, the two 64-bit types have the same bits and share their kernels.
inline Conversion conversion_of(DType input, DType requested) {
  return {is_integral(requested) && input == DType::uint64 ? DType::int64 : input, requested};
}

/// Whether the operation has kernels that load whole packs of the stored type. If not, its kernels
/// load one element at a time.
inline bool loads_packs(const OperationInfo& operation, Conversion conversion) {
  // Widening many narrow elements at once would make a heavy operation's kernel slow to compile.
  const bool widens =
      is_float8(conversion.stored) ||
      accumulator_of(real_part(conversion.stored)) != real_part(operation.accumulator);
  return !conversion.narrows() && (operation.light || !widens);
}

}  // namespace samebits::detail
