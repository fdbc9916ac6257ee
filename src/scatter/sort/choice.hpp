// Chooses how a GPU sorts an index. Pure host code.
#pragma once

#include "scatter/kernels/index.hpp"

namespace samebits::detail {

/// Each sort is stable, so they all give the same groups.
enum class Sort : std::uint8_t {
  none,      // offsets, or an empty index
  counting,  // one launch for a small, plain index with few slots
  lines,     // each line fits a tile, so sorting the tiles is enough
  merging,   // a few tiles are sorted and then merged
  radix,
};
inline constexpr const char* kSortNames[] = {"no_sort", "counting_sort", "line_sort", "merge_sort",
                                             "radix_sort"};

inline constexpr int kMostCountedEntries = 16384, kMostCountedSlots = 8192;
/// How many entries one block of `lines` or `merging` sorts.
inline constexpr int kSortedTile = 4096;
inline constexpr int kMostMergedTiles = 16;

inline Sort choose_sort(const Index& index) {
  if (index.offsets || index.count == 0) return Sort::none;
  const bool is_plain = index.is_one_line() && index.is_one_axis && index.aligned &&
                        (index.dtype == DType::int64 || index.dtype == DType::int32);
  const bool is_small = index.count <= kMostCountedEntries && index.slots <= kMostCountedSlots;
  if (is_plain && is_small && index.slots > 0 && !index.is_sparse()) return Sort::counting;
  if (index.length <= kSortedTile) return Sort::lines;
  return index.count <= int64_t{kMostMergedTiles} * kSortedTile ? Sort::merging : Sort::radix;
}

}  // namespace samebits::detail
