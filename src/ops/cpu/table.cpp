// Collects the loops of all operations, which are spread over several translation units, into one
// table.
#include <array>

#include "ops/cpu/loops.hpp"

namespace samebits::detail::cpu {

template <>
const LoopTable* find_loops<0>(int, int);
template <>
const LoopTable* find_loops<1>(int, int);
template <>
const LoopTable* find_loops<2>(int, int);
template <>
const LoopTable* find_loops<3>(int, int);
template <>
const LoopTable* find_loops<4>(int, int);

namespace {

using Table = std::array<std::array<const LoopTable*, 2 * kCatalogSize>, kTargets>;

Table make_table() {
  Table table{};
  for (int target = 0; target < kTargets; ++target) {
    for (int operation = 0; operation < 2 * kCatalogSize && is_usable(target); ++operation) {
      const LoopTable*& found = table[target][operation];
      for (const auto find : {find_loops<0>, find_loops<1>, find_loops<2>, find_loops<3>}) {
        if (found == nullptr) found = find(target, operation);
      }
      if (found == nullptr) found = find_loops<kMaskedUnit>(kTargets - 1, operation);
    }
  }
  return table;
}

}  // namespace

const LoopTable& loops_for(const OperationInfo& operation) {
  static const Table table = make_table();
  return *table[current_target()][operation.index];
}

}  // namespace samebits::detail::cpu
