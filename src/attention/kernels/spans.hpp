// Runs of positions, and what is known of the keys that a query sees.
#pragma once

#include "core/portable.hpp"

namespace samebits::detail::attention {

inline constexpr int kMostPositions = 1 << 29;
/// Beyond any distance between two positions, and still safe to add to one.
inline constexpr int kFar = 2 * kMostPositions;

struct Span {
  int first = kFar, end = 0;

  SAMEBITS_SHARED bool is_empty() const { return first >= end; }
  SAMEBITS_SHARED bool holds(int position) const { return position >= first && position < end; }
  SAMEBITS_SHARED bool covers(Span other) const { return first <= other.first && end >= other.end; }
  SAMEBITS_SHARED bool meets(Span other) const { return first < other.end && end > other.first; }
  /// An empty result is Span{}, which meets nothing and adds nothing to a hull.
  SAMEBITS_SHARED Span within(Span other) const {
    const Span common{first > other.first ? first : other.first, end < other.end ? end : other.end};
    return common.is_empty() ? Span{} : common;
  }
  SAMEBITS_SHARED Span hull(Span other) const {
    return {first < other.first ? first : other.first, end > other.end ? end : other.end};
  }
  /// The part of this span in `block`, counted from the block's start.
  SAMEBITS_SHARED Span inside(Span block) const {
    const Span common = within(block);
    return common.is_empty() ? common : Span{common.first - block.first, common.end - block.first};
  }
};

/// The keys are cut into at most 64 cells of 2^shift keys, so that one word can mark those in use.
struct Cells {
  int shift;

  /// For a span that is not empty.
  SAMEBITS_SHARED uint64_t of(Span keys) const {
    return (uint64_t{2} << ((keys.end - 1) >> shift)) - (uint64_t{1} << (keys.first >> shift));
  }
};

/// What a query sees.
struct Sight {
  /// From its first visible key to its last.
  Span span = {};
  uint64_t cells = 0;
  /// The mask neither hides nor changes anything in the span, and so need not be read.
  bool is_plain = true;
};

/// One row of a mask. Pieces of the row add to it in any order, starting from zeros.
struct MaskSummary {
  int from_first_to_last_key, end, plain_keys;
  unsigned long long cells;  // NOLINT(google-runtime-int): the type of CUDA's atomics

  SAMEBITS_SHARED Sight sight(int keys) const {
    if (end == 0) return {};
    const int first = keys - from_first_to_last_key;
    return {{first, end}, cells, plain_keys == end - first};
  }
};

}  // namespace samebits::detail::attention
