// The steps around the fold of a grouped call that gathers its sources, finds positions or takes a
// softmax. As with those of embedding bags, both devices run the same code.
#pragma once

#include "ops/elementary.hpp"
#include "scatter/kernels/args.hpp"
#include "scatter/kernels/bag_row_steps.hpp"

namespace samebits::detail {

/// Whether a place of the sorted list belongs to a group. After a bad index, none does.
SAMEBITS_SHARED bool is_grouped(const GroupLists& lists, int64_t place) {
  return place >= lists.bounds[0] && place < lists.bounds[lists.count];
}

SAMEBITS_SHARED int64_t item_at(const uint32_t* list, int64_t place) {
  return list != nullptr ? list[place] : place;
}

/// Writes each entry's row of the source, and its weight in the accumulator, in sorted order.
struct GatherSources {
  static constexpr char kName[] = "GatherSources";
  int64_t tasks;
  GroupLists lists;
  Index gather;  // without data if each entry is its own row
  DType dtype;
  const char* given_weights;  // may be null
  int64_t weight_stride;
  uint32_t* rows;
  void* weights;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    for (int64_t place = first; place < end; ++place) {
      if (!is_grouped(lists, place)) continue;
      const int64_t entry = item_at(lists.order, place);
      rows[place] = static_cast<uint32_t>(gather.data != nullptr ? gather.at(entry) : entry);
      if (given_weights == nullptr) continue;
      visit_type(TableTypes{}, dtype, [&](auto element) {
        using T = decltype(element);
        static_cast<AccumulatorOf<T>*>(weights)[place] =
            convert<AccumulatorOf<T>>(read_element<T>(given_weights + entry * weight_stride));
      });
    }
  }
};

struct ClearPositions {
  static constexpr char kName[] = "ClearPositions";
  int64_t tasks;
  int64_t* positions;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    for (int64_t i = first; i < end; ++i) positions[i] = -1;
  }
};

/// Finds the first source that equals its slot's extremum, or is NaN. A task takes one run of one
/// group's columns. The extrema and the positions are row-major.
struct FindPositions {
  static constexpr char kName[] = "FindPositions";
  using Ranked = Types<float, BFloat16, Half, double, Bool, std::int8_t, std::int16_t, std::int32_t,
                       int64_t, std::uint8_t, std::uint16_t, uint32_t>;
  int64_t tasks;
  int64_t runs;  // in a row
  int64_t columns;
  GroupLists lists;         // whose order names rows of the source
  const uint32_t* entries;  // the same order, as entries of the index
  int64_t inner;            // an entry's position along the axis is `entry / inner % length`
  int64_t length;
  DType dtype;
  const char* source;
  char* extrema;
  int64_t* positions;
  Layout rows;
  Layout slots;
  Layout source_columns;
  Layout output_columns;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    visit_type(Ranked{}, dtype, [&](auto element) {
      for (int64_t i = first; i < end; ++i)
        find<decltype(element)>(i / runs, i % runs * kColumnRun);
    });
  }

  template <class T>
  SAMEBITS_SHARED void find(int64_t group, int64_t column) const {
    using Value = std::conditional_t<kIsHalf<T> || std::is_floating_point_v<T>, double, int64_t>;
    const int64_t end = lists.bounds[group + 1];
    if (lists.bounds[group] == end) return;
    // The columns that have found no source yet are the first `left` of these.
    struct {
      int64_t from, to;
      Value extremum;
    } open[kColumnRun];
    int left = 0;
    for (; left < kColumnRun && column + left < columns; ++left) {
      const int64_t to =
          slots.offset(item_at(lists.slots, group)) + output_columns.offset(column + left);
      open[left] = {source_columns.offset(column + left), to,
                    convert<Value>(read_element<T>(extrema + to))};
    }
    for (int64_t place = lists.bounds[group]; place < end && left > 0; ++place) {
      const char* row = source + rows.offset(item_at(lists.order, place));
      for (int i = left - 1; i >= 0; --i) {
        const auto value = convert<Value>(read_element<T>(row + open[i].from));
        if (value != open[i].extremum && !is_nan(value)) continue;
        positions[open[i].to / sizeof(T)] = item_at(entries, place) / inner % length;
        // The extremum may be the zero of the other sign.
        if (value == 0) memcpy(extrema + open[i].to, row + open[i].from, sizeof(T));
        open[i] = open[--left];
      }
    }
  }
};

/// Writes the group of each source, or kNoRow if it has none.
struct NameGroups {
  static constexpr char kName[] = "NameGroups";
  int64_t tasks;
  GroupLists lists;
  uint32_t* groups;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    const int64_t* ends = lists.bounds + 1;
    int64_t group = first_failing(lists.count, [&](int64_t i) { return ends[i] <= first; });
    for (int64_t place = first; place < end; ++place) {
      while (group < lists.count && ends[group] <= place) ++group;
      if (is_grouped(lists, place)) {
        groups[item_at(lists.order, place)] = static_cast<uint32_t>(group);
      } else {
        groups[place] = kNoRow;
      }
    }
  }
};

/// The last step of a grouped softmax. A task takes a run of elements, which may span rows.
struct ScaleSources {
  static constexpr char kName[] = "ScaleSources";
#ifdef __CUDA_ARCH__
  static constexpr int kTogether = kColumnRun;
#else
  static constexpr int kTogether = 16 * kColumnRun;
#endif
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

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    const int64_t last = end == tasks ? elements : end * kColumnRun;
    // Inside the lambda of a visit_type, GCC would not use the CPU's vector instructions.
    scale_if<float>(first * kColumnRun, last), scale_if<double>(first * kColumnRun, last);
    scale_if<Half>(first * kColumnRun, last), scale_if<BFloat16>(first * kColumnRun, last);
  }

  template <class T>
  SAMEBITS_SHARED void scale_if(int64_t first, int64_t end) const {
    for (; dtype == kDTypeOf<T> && first < end; first += kTogether) {
      const int count = static_cast<int>(end - first < kTogether ? end - first : kTogether);
      is_dense ? scale<T, true>(first, count) : scale<T, false>(first, count);
    }
  }

  // Calls `take(row, column, done, length)` for the piece of each row among `count` elements.
  template <class Take>
  SAMEBITS_SHARED void for_each_piece(int64_t first, int count, Take take) const {
    int64_t row = first / columns, column = first % columns;
    for (int done = 0, length = 0; done < count; done += length, column = 0, ++row) {
      length = static_cast<int>(columns - column < count - done ? columns - column : count - done);
      take(row, column, done, length);
    }
  }

  template <class T, bool IsDense>
  SAMEBITS_SHARED void scale(int64_t first, int count) const {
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
    for (int i = 0; i < kTogether; ++i) {
      const Value result = of_log ? gaps[i] - scales[i] : exp_decay(gaps[i]) * scales[i];
      results[i] = bit_cast<Word>(to_result<T>(result));
    }
    for_each_piece(first, count, [&](int64_t row, int64_t column, int done, int length) {
      char* to = output + row * output_stride;
      for (int i = 0; i < length; ++i)
        memcpy(to + offset(output_columns, column + i), results + done + i, sizeof(Word));
    });
  }
};

}  // namespace samebits::detail
