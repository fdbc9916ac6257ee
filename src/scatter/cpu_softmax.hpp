// The last step of a grouped softmax on the CPU.
#pragma once

#include "scatter/kernels/group_steps.hpp"

namespace samebits::detail {

/// A task takes a run of elements, which may span rows.
struct ScaleSources {
  static constexpr int kTogether = 16 * kColumnRun;
  int64_t tasks;
  int64_t elements;
  int64_t columns;
  bool of_log;
  bool is_dense;  // the rows of the source and of the output are contiguous
  DType dtype;
  const uint32_t* groups;
  // A row for each group, in the accumulator.
  const void* peaks;
  const void* factors;
  const char* source;
  char* output;
  int64_t source_stride;
  int64_t output_stride;
  Layout source_columns;
  Layout output_columns;

  void run(int64_t first, int64_t end) const {
    const int64_t last = end == tasks ? elements : end * kColumnRun;
    // Inside the lambda of a visit_type, GCC would not use the CPU's vector instructions.
    scale_if<float>(first * kColumnRun, last), scale_if<double>(first * kColumnRun, last);
    scale_if<Half>(first * kColumnRun, last), scale_if<BFloat16>(first * kColumnRun, last);
  }

  template <class T>
  void scale_if(int64_t first, int64_t end) const {
    for (; dtype == kDTypeOf<T> && first < end; first += kTogether) {
      const int count = static_cast<int>(end - first < kTogether ? end - first : kTogether);
      is_dense ? scale<T, true>(first, count) : scale<T, false>(first, count);
    }
  }

  // Calls `take(row, column, done, length)` for the piece of each row among `count` elements.
  template <class Take>
  void for_each_piece(int64_t first, int count, Take take) const {
    int64_t row = first / columns, column = first % columns;
    for (int done = 0, length = 0; done < count; done += length, column = 0, ++row) {
      length = static_cast<int>(columns - column < count - done ? columns - column : count - done);
      take(row, column, done, length);
    }
  }

  template <class T, bool IsDense>
  void scale(int64_t first, int count) const {
    using Value = AccumulatorOf<T>;
    using Word = WordOf<T>;
    const auto offset = [](const Layout& layout, int64_t column) {
      return IsDense ? column * int64_t{sizeof(T)} : layout.offset(column);
    };
    // These zeros give 0 for a source outside every group.
    Value gaps[kTogether] = {}, scales[kTogether] = {};
    for_each_piece(first, count, [&](int64_t row, int64_t column, int done, int length) {
      if (groups[row] == kNoRow) return;
      const int64_t slot = groups[row] * columns + column;
      const char* from = source + row * source_stride;
      for (int i = 0; i < length; ++i) {
        const auto x = bit_cast<T>(read_element<Word>(from + offset(source_columns, column + i)));
        gaps[done + i] = convert<Value>(x) - static_cast<const Value*>(peaks)[slot + i];
        scales[done + i] = static_cast<const Value*>(factors)[slot + i];
      }
    });
    Word results[kTogether];
    for (int i = 0; i < kTogether; ++i)
      results[i] = bit_cast<Word>(to_result<T>(share_of_group(gaps[i], scales[i], of_log)));
    for_each_piece(first, count, [&](int64_t row, int64_t column, int done, int length) {
      char* to = output + row * output_stride;
      for (int i = 0; i < length; ++i)
        memcpy(to + offset(output_columns, column + i), results + done + i, sizeof(Word));
    });
  }
};

}  // namespace samebits::detail
