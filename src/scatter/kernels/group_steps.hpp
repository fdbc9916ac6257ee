// The steps around the fold of a grouped call that gathers its sources, finds positions or takes a
// softmax. As with those of embedding bags, both devices run the same code.
#pragma once

#include "ops/elementary.hpp"
#include "scatter/kernels/args.hpp"
#include "scatter/kernels/bag_row_steps.hpp"

namespace samebits::detail {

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
#ifdef __CUDA_ARCH__
#pragma unroll 1  // or the kernel takes many seconds to compile
#endif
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

/// A grouped softmax's result, from a source's gap to its group's peak.
template <class Value>
SAMEBITS_SHARED Value share_of_group(Value gap, Value factor, bool of_log) {
  return of_log ? gap - factor : exp_decay(gap) * factor;
}

}  // namespace samebits::detail
