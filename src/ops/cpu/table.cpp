// Finds an operation's loops among the translation units that they are dealt round.
#include <array>

#include "ops/cpu/loops.hpp"

namespace samebits::detail::cpu {

template <>
const Kernels* find_kernels<0>(int, int);
template <>
const Kernels* find_kernels<1>(int, int);
template <>
const Kernels* find_kernels<2>(int, int);
template <>
const Kernels* find_kernels<3>(int, int);
template <>
const Kernels* find_kernels<4>(int, int);

namespace {

using Table = std::array<std::array<const Kernels*, 2 * kCatalogSize>, kTargets>;

Table make_table() {
  Table table{};
  for (int target = 0; target < kTargets; ++target) {
    for (int operation = 0; operation < 2 * kCatalogSize && is_usable(target); ++operation) {
      const Kernels*& found = table[target][operation];
      for (const auto find : {find_kernels<0>, find_kernels<1>, find_kernels<2>, find_kernels<3>}) {
        if (found == nullptr) found = find(target, operation);
      }
      if (found == nullptr) found = find_kernels<kMaskedUnit>(kTargets - 1, operation);
    }
  }
  return table;
}

}  // namespace

const Kernels& kernels_for(const OperationInfo& operation) {
  static const Table table = make_table();
  return *table[current_target()][operation.index];
}

}  // namespace samebits::detail::cpu
