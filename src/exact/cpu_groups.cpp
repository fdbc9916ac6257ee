// Exact sums and means of groups. A lane is one column of one group.
#include "exact/api.hpp"
#include "exact/totals.hpp"
#include "scatter/api.hpp"

namespace samebits::detail::exact {
namespace {

using cpu::at_most;
using cpu::kRun;

// How many sources ahead to prefetch.
constexpr int kLookahead = 16;

template <class T>
class GroupSummer {
 public:
  GroupSummer(const GroupProblem& problem, const Groups& groups)
      : problem_(problem),
        lists_(groups.lists),
        line_(problem.columns[0]),
        totals_({Family::sum, problem.stored, false, problem.written, problem.settings}, kRun),
        values_(accumulator_of(problem.stored), {problem.stored, problem.stored}, nullptr),
        positions_(problem.positions, &Axis::in_stride),
        slots_(problem.slots, &Axis::out_stride),
        source_columns_(problem.columns, &Axis::in_stride, kRun),
        output_columns_(problem.columns, &Axis::out_stride, kRun),
        element_(size_of(problem.stored)),
        buffers_(kStripRows + 1, cpu::kRunBytes) {}

  void fold(int64_t first_group, int64_t end_group) {
    const int64_t per_line = ceil_div(line_.extent, kRun);
    const int64_t runs = element_count(problem_.columns) / line_.extent * per_line;
    const int together = kRun / at_most(line_.extent, kRun);
    for (int64_t group = first_group; group < end_group; group += together) {
      for (int64_t run = 0; run < runs; ++run) {
        sum_groups(group, at_most(end_group - group, together), run,
                   at_most(line_.extent - run % per_line * kRun, kRun));
      }
    }
  }

 private:
  // Several narrow groups are rounded together, to fill the vectors.
  void sum_groups(int64_t first_group, int count, int64_t run, int columns) {
    const char* from = problem_.source + source_columns_.offset(run);
    char* slots[kRun];
    totals_.start(count * columns);
    for (int i = 0; i < count; ++i) {
      const int64_t group = first_group + i, begin = lists_.bounds[group],
                    end = lists_.bounds[group + 1];
      slots[i] = problem_.output + output_columns_.offset(run) +
                 slots_.offset(lists_.slots != nullptr ? lists_.slots[group] : group);
      if (begin == end) continue;
      columns == 1 ? add_elements(i, from, begin, end)
                   : add_rows(i * columns, columns, from, begin, end);
      if (problem_.include_self) {
        const char* old = values_.at(slots[i], line_.out_stride, columns, buffers_[0], 1);
        totals_.add_rows(i * columns, columns, &old, 1);
      }
    }
    totals_.round();
    char* results = buffers_[0];
    totals_.write(count * columns, results, element_);
    for (int i = 0; i < count; ++i, results += columns * element_) {
      const bool is_empty = lists_.bounds[first_group + i] == lists_.bounds[first_group + i + 1];
      if (!is_empty) cpu::write_run(results, element_, columns, slots[i], line_.out_stride);
      for (int column = 0; is_empty && problem_.fills_empty && column < columns; ++column)
        std::memcpy(slots[i] + column * line_.out_stride, problem_.fill, element_);
    }
  }

  int64_t offset_of(int64_t place) const {
    const int64_t position = lists_.order != nullptr ? lists_.order[place] : place;
    return problem_.positions.size() == 1 ? position * problem_.positions[0].in_stride
                                          : positions_.offset(position);
  }
  int64_t later_offset(int64_t place) const {
    return offset_of(std::min(place + kLookahead, lists_.bounds[lists_.count] - 1));
  }

  void add_elements(int lane, const char* from, int64_t begin, int64_t end) {
    char* gathered = buffers_[kStripRows];
    for (int64_t first = begin; first < end; first += kRun) {
      const int count = at_most(end - first, kRun);
      cpu::visit_type_of_size(element_, [&](auto unit) {
        for (int i = 0; i < count; ++i) {
          __builtin_prefetch(from + later_offset(first + i));
          std::memcpy(gathered + i * sizeof unit, from + offset_of(first + i), sizeof unit);
        }
      });
      totals_.add_run(lane, values_.at(gathered, element_, count, buffers_[0], 1), count);
    }
  }

  void add_rows(int first_lane, int columns, const char* from, int64_t begin, int64_t end) {
    const int64_t prefetched = std::clamp<int64_t>(columns * line_.in_stride, 1, 512);
    for (int64_t first = begin; first < end; first += kStripRows) {
      const int live = at_most(end - first, kStripRows);
      const char* rows[kStripRows];
      for (int i = 0; i < live; ++i) {
        const char* later = from + later_offset(first + i);
        for (int64_t byte = 0; byte < prefetched; byte += 64) __builtin_prefetch(later + byte);
        rows[i] = values_.at(from + offset_of(first + i), line_.in_stride, columns, buffers_[i], 1);
      }
      totals_.add_rows(first_lane, columns, rows, live);
    }
  }

  const GroupProblem& problem_;
  GroupLists lists_;
  Axis line_;
  Totals<T> totals_;
  cpu::Values values_;
  Layout positions_, slots_, source_columns_, output_columns_;
  int element_;
  cpu::Buffers buffers_;
};

}  // namespace

void reduce_groups_on_cpu(const GroupProblem& problem, const Groups& groups, int threads) {
  visit_terms(problem.stored,
              [&]<class T>(T) { cpu::fold_groups<GroupSummer<T>>(problem, groups, threads); });
}

}  // namespace samebits::detail::exact
