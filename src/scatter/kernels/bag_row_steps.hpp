// The steps of an embedding bag that read whole rows of the table.
#pragma once

#include "scatter/kernels/bag_steps.hpp"

/// Before a loop over one run. GCC makes vector code of it only if it has not unrolled it first.
#ifdef __CUDA_ARCH__
#define SAMEBITS_ALONG_RUN _Pragma("unroll")
#else
#define SAMEBITS_ALONG_RUN _Pragma("GCC unroll 1")
#endif

namespace samebits::detail {

template <class T>
using WordOf = std::conditional_t<sizeof(T) == 2, std::uint16_t, BitsOf<AccumulatorOf<T>>>;

/// Steps read a row in runs of this many columns.
inline constexpr int kColumnRun = 16;

struct Matrix {
  const char* data;
  int64_t row_stride;
  int64_t column_stride;
  int64_t columns;

  /// Past the last column it reads zeros.
  template <class Word>
  SAMEBITS_SHARED void read(int64_t row, int64_t column, Word (&run)[kColumnRun]) const {
    const char* from = data + row * row_stride + column * column_stride;
#ifndef __CUDA_ARCH__
    // One memcpy of the run would store it in halves, which stalls the vector load that follows.
    if (column_stride == sizeof(Word) && column + kColumnRun <= columns) {
      SAMEBITS_ALONG_RUN
      for (int i = 0; i < kColumnRun; ++i) run[i] = read_element<Word>(from + i * sizeof(Word));
      return;
    }
#endif
    for (int i = 0; i < kColumnRun; ++i)
      run[i] = column + i < columns ? read_element<Word>(from + i * column_stride) : Word{};
  }

  SAMEBITS_SHARED void prefetch([[maybe_unused]] int64_t row,
                                [[maybe_unused]] int64_t column) const {
#ifndef __CUDA_ARCH__
    __builtin_prefetch(data + row * row_stride + column * column_stride);
#endif
  }
};

/// Finds the first row of a bag that has the bits of its maximum, or a NaN. A task takes one run of
/// one bag's columns.
struct FindWinners {
  static constexpr char kName[] = "FindWinners";
  int64_t tasks;
  int64_t runs;  // in a row
  BagLists lists;
  DType dtype;
  Matrix table;
  Matrix maxima;
  Integers winners;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    visit_type(TableTypes{}, dtype, [&](auto element) {
      using T = decltype(element);
      const auto infinity = bit_cast<WordOf<T>>(convert<T>(kInfinity<float>));
      for (int64_t i = first; i < end; ++i) find(i / runs, i % runs * kColumnRun, infinity);
    });
  }

  template <class Word>
  SAMEBITS_SHARED void find(int64_t bag, int64_t column, Word infinity) const {
    constexpr Word kMagnitude = static_cast<Word>(~Word{}) >> 1;
    Word maximum[kColumnRun];
    Word values[kColumnRun];
    uint32_t found[kColumnRun];
    maxima.read(bag, column, maximum);
    for (uint32_t& row : found) row = kNoRow;
    const int64_t begin = lists.bounds[bag];
    const int64_t end = lists.bounds[bag + 1];
    const int64_t last = lists.bounds[lists.bag_count];
    for (int64_t entry = end - 1; entry >= begin; --entry) {
      // The next bag is probably about as long as this one.
      if (entry + end - begin < last) table.prefetch(lists.rows[entry + end - begin], column);
      const uint32_t row = lists.rows[entry];
      if (row == lists.row_count) continue;
      table.read(row, column, values);
      SAMEBITS_ALONG_RUN
      for (int i = 0; i < kColumnRun; ++i) {
        const bool wins = (values[i] == maximum[i]) | ((values[i] & kMagnitude) > infinity);
        found[i] = pick(wins, row, found[i]);
      }
    }
    for (int i = 0; i < kColumnRun; ++i) {
      if (column + i < table.columns)
        winners.set(bag * table.columns + column + i, found[i] == kNoRow ? -1 : int64_t{found[i]});
    }
  }
};

/// For each entry, the tree over the products of its row and its bag's gradient.
struct DotRows {
  static constexpr char kName[] = "DotRows";
  static constexpr int kLookahead = 8;  // entries, for prefetching
  int64_t tasks;
  BagLists lists;
  DType dtype;
  Matrix table;
  Matrix grad;
  char* output;
  Layout output_layout;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    visit_type(TableTypes{}, dtype, [&](auto element) {
      using T = decltype(element);
      for (int64_t entry = first; entry < end; ++entry) {
        const uint32_t row = lists.rows[entry];
        const uint32_t later = lists.rows[entry + kLookahead < end ? entry + kLookahead : entry];
        const T result = row == lists.row_count ? T{} : dot<T>(row, lists.bags[entry], later);
        memcpy(output + output_layout.offset(entry), &result, sizeof result);
      }
    });
  }

  template <class T>
  SAMEBITS_SHARED T dot(int64_t row, int64_t bag, int64_t later_row) const {
    using Value = AccumulatorOf<T>;
    // A binary counter: it holds a subtree for each set bit of the number of runs done.
    Value stack[48];
    int depth = 0;
    for (int64_t done = 0; done * kColumnRun < table.columns; ++done) {
      WordOf<T> a[kColumnRun];
      WordOf<T> b[kColumnRun];
      table.prefetch(later_row, done * kColumnRun);
      table.read(row, done * kColumnRun, a);
      grad.read(bag, done * kColumnRun, b);
      Value products[kColumnRun];
      SAMEBITS_ALONG_RUN
      for (int i = 0; i < kColumnRun; ++i)
        products[i] = convert<Value>(bit_cast<T>(a[i])) * convert<Value>(bit_cast<T>(b[i]));
      Value subtree = sum_of(products);
      for (int64_t bits = done; bits % 2 != 0; bits /= 2) subtree = stack[--depth] + subtree;
      stack[depth++] = subtree;
    }
    Value total = 0;  // which also turns -0.0 into +0.0
    while (depth > 0) total = stack[--depth] + total;
    return to_result<T>(total);
  }

  template <class Value, int N>
  static SAMEBITS_SHARED Value sum_of(const Value (&items)[N]) {
    if constexpr (N == 1) {
      return items[0];
    } else {
      Value pairs[N / 2];
      for (int i = 0; i < N / 2; ++i) pairs[i] = items[2 * i] + items[2 * i + 1];
      return sum_of(pairs);
    }
  }
};

}  // namespace samebits::detail
