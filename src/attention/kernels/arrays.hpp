// The arrays and settings of one call, as both back ends read them.
#pragma once

#include "attention/kernels/formula.hpp"
#include "attention/kernels/spans.hpp"
#include "core/layout.hpp"

namespace samebits::detail::attention {

inline constexpr int kMostHeadSize = 256;
/// After merging.
inline constexpr int kMostBatchAxes = 4;

template <class T, bool IsAligned = false>
SAMEBITS_SHARED T load(const char* address) {
  if constexpr (IsAligned) return *reinterpret_cast<const T*>(address);
  T x;
  memcpy(&x, address, sizeof x);
  return x;
}

/// One element of the batch.
struct Sequence {
  uint32_t number;
  uint32_t at[kMostBatchAxes];
  Span keys;
};

/// Rows of one array. Strides count bytes.
struct Matrix {
  char* data;
  int64_t row_stride, column_stride;

  SAMEBITS_SHARED char* row(int number) const { return data + number * row_stride; }
};

/// A matrix for each sequence and head.
struct Matrices {
  Matrix first;
  int64_t head_stride, batch_strides[kMostBatchAxes];
  /// Every element is aligned. If packed, each row is also a run of whole, aligned packs.
  bool is_aligned, is_packed;

  SAMEBITS_SHARED bool exists() const { return first.data != nullptr; }
  SAMEBITS_SHARED Matrix of(const Sequence& sequence, int head) const {
    Matrix matrix = first;
    matrix.data += head * head_stride;
    for (int i = 0; i < kMostBatchAxes; ++i) matrix.data += sequence.at[i] * batch_strides[i];
    return matrix;
  }
};

/// One integer for each sequence.
struct Integers {
  Matrices values;
  bool is_wide;

  SAMEBITS_SHARED int clipped(const Sequence& sequence, int most) const {
    const char* address = values.of(sequence, 0).data;
    const int64_t value = is_wide ? load<int64_t>(address) : load<std::int32_t>(address);
    return value < 0 ? 0 : value < most ? static_cast<int>(value) : most;
  }
};

struct Arrays {
  int sequences, heads, key_heads, queries, keys, head_size, value_size;
  Divisor32 batch_extents[kMostBatchAxes];
  /// The heads that share a key head.
  Divisor32 group;
  /// The heads that also see the same keys. Their queries are worked on together, as a *bundle*.
  Divisor32 bundle;
  bool mask_varies_by_head;
  /// How far a query sees to either side of its own position.
  int back, ahead;
  Scales scales;
  int chunk;
  Cells cells;

  Matrices query, key, value, mask, out;
  Integers starts, lengths;
  /// Two numbers for each query: its ceiling, and the reciprocal of the sum of its weights.
  float* statistics;

  Matrices grad, of_query, of_key, of_value;
  float* of_scores;
  const float* means;

  // The back end fills these in. Each has an entry for every row of `masks()` matrices.
  /// Null without a mask.
  MaskSummary* summaries;
  /// The queries, sorted by where their steps start. Null where they need no sorting.
  int* order;

  SAMEBITS_SHARED Sequence sequence(uint32_t number) const {
    Sequence found{number, {}, {}};
    for (int i = 0; i < kMostBatchAxes; ++i) found.at[i] = batch_extents[i].divide(number);
    const int first = starts.values.exists() ? starts.clipped(found, keys) : 0;
    found.keys = {first,
                  lengths.values.exists() ? first + lengths.clipped(found, keys - first) : keys};
    return found;
  }

  SAMEBITS_SHARED int masks_in_sequence() const { return mask_varies_by_head ? heads : 1; }
  SAMEBITS_SHARED int64_t masks() const { return int64_t{sequences} * masks_in_sequence(); }
  SAMEBITS_SHARED int64_t mask_number(const Sequence& of, int head) const {
    return int64_t{of.number} * masks_in_sequence() + (mask_varies_by_head ? head : 0);
  }
  SAMEBITS_SHARED int bundles_in_sequence() const {
    return static_cast<int>(bundle.quotient(heads));
  }
  SAMEBITS_SHARED int rows_in_bundle() const { return queries * static_cast<int>(bundle.value()); }
  SAMEBITS_SHARED int64_t all_rows() const { return int64_t{sequences} * heads * queries; }
  SAMEBITS_SHARED int64_t row_number(const Sequence& of, int head, int row) const {
    return (int64_t{of.number} * heads + head) * queries + row;
  }

  /// The keys that a query would see without the mask.
  SAMEBITS_SHARED Span reach(const Sequence& of, int row) const {
    const int position = row + of.keys.end - queries;
    return of.keys.within({position - back, position + ahead + 1});
  }
  /// The queries that would see any of these keys without the mask.
  SAMEBITS_SHARED Span reaching(const Sequence& of, Span some_keys) const {
    const Span own = some_keys.within(of.keys);
    const int shift = queries - of.keys.end;
    return own.is_empty()
               ? own
               : Span{own.first + shift - ahead, own.end + shift + back}.within({0, queries});
  }
  SAMEBITS_SHARED Sight sight(const Sequence& of, int head, int row) const {
    if (summaries == nullptr) return {reach(of, row), ~uint64_t{0}, true};
    return summaries[mask_number(of, head) * queries + row].sight(keys);
  }
  SAMEBITS_SHARED int sorted_query(const Sequence& of, int head, int rank) const {
    return order == nullptr ? rank : order[mask_number(of, head) * queries + rank];
  }
  /// Whether the first visible keys of a sequence's queries may differ.
  SAMEBITS_SHARED bool origins_vary() const { return mask.exists() || back < keys; }

  /// For a query that sees a key.
  SAMEBITS_SHARED QueryTerms terms(const Sequence& of, int head, int row) const {
    const int64_t number = row_number(of, head, row);
    return {statistics[2 * number], statistics[2 * number + 1], means[number]};
  }
  SAMEBITS_SHARED void save_statistics(int64_t number, float ceiling, float total) const {
    statistics[2 * number] = to_result<float>(ceiling);
    statistics[2 * number + 1] = to_result<float>(reciprocal(total, ceiling));
  }
};

/// Where a query's steps start, modulo their length. It is 0 for a query that sees nothing.
SAMEBITS_SHARED int phase_of(Span seen) { return static_cast<uint32_t>(seen.first) % kChainStep; }

/// The keys of the chunk that starts `offset` keys past the first visible one.
SAMEBITS_SHARED Span chunk_of(Span seen, int offset, int length) {
  return seen.is_empty() ? seen : seen.within({seen.first + offset, seen.first + offset + length});
}

/// The start of the step that holds `position`, where steps are counted from `origin`.
SAMEBITS_SHARED int step_start(int position, int origin) {
  return position - (position - origin) % kChainStep;
}

}  // namespace samebits::detail::attention
