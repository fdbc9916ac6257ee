// What the kernels that check and sort an index agree on.
#pragma once

#include "scatter/plan.hpp"
#include "scatter/sort/choice.hpp"

namespace samebits::detail::cuda {

inline constexpr int kGroupingThreads = 256;

using Wide = unsigned long long;

/// What the kernels learn about an index. It starts as zeros.
struct Findings {
  Wide inverted_first_bad;  // ~position, so that atomicMax finds the first and 0 means none
  Wide longest;
  uint32_t long_count;
  uint32_t shuffled;  // nonzero if the index was not already sorted
  Fault fault;
};

// The pairs to sort. A key is a slot, and a value is the position of a source, or the source
// itself.
struct Entries {
  uint32_t* keys;
  uint32_t* values;
};

/// One pass of the radix sort. It orders the entries by the digit of `bits` bits from `shift` on.
struct RadixPass {
  Entries from;  // null values stand for 0, 1, 2 and so on
  Entries to;
  int shift;
  int bits;
  uint32_t* counts;  // for each tile and digit
  uint32_t* totals;  // for each block of `scan_counts`
};

struct GroupingArgs {
  Index index;
  // A flag in host memory, or null. With it, a bad entry only sets the flag, and the host checks
  // again to find that entry.
  int* alarm;
  // Another, which tells the host that all entries are checked. Only one launch gets it.
  int* finished;
  bool unreported;  // a fault is kept for check_indices
  bool asserts;
  Findings* findings;
  const Findings* verdict;  // for a batch, the findings on the whole index; else null
  Entries unsorted;         // null where they are not needed
  Entries sorted;
  int64_t* bounds;
  uint32_t* long_groups;
  int64_t most_long_groups;
  int tile_entries;
  int64_t tile_slots;  // the slots that are one block's alone, or 0 if blocks share them
  int key_bits;
  const char* source;  // null unless the sources are sorted
  int source_bytes;    // 0 unless they are read with the index
  Layout positions;
  RadixPass pass;
};

}  // namespace samebits::detail::cuda
