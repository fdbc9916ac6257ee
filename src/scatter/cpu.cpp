// Folds groups on the CPU. Wide rows are folded here, and narrow ones in cpu_narrow.cpp.
#include "scatter/cpu.hpp"

#include "exact/api.hpp"
#include "scatter/cpu_loops.hpp"
#include "scatter/cpu_narrow.hpp"

namespace samebits::detail::cpu {
namespace {

constexpr int kWidestStrip = 4 * kRun;
// How many sources ahead to prefetch.
constexpr int kLookahead = 16;

// Just past the last byte that the axes reach.
const char* end_of(const char* data, const PerAxis<Axis>& a, const PerAxis<Axis>& b,
                   int64_t Axis::*stride, int element) {
  for (const auto* axes : {&a, &b}) {
    for (const Axis& axis : *axes)
      data += std::max<int64_t>(0, std::max<int64_t>(0, axis.extent - 1) * axis.*stride);
  }
  return data + element;
}

// Folds one group at a time, with a column in each lane of a vector.
class WideGroupFolder : SlotFolder {
 public:
  WideGroupFolder(const GroupProblem& problem, const Groups& groups)
      : SlotFolder(problem, groups, at_most(problem.columns[0].extent, kWidestStrip)),
        line_(problem.columns[0]),
        sources_(values_before(end_of(problem.source, problem.positions, problem.columns,
                                      &Axis::in_stride, element_))),
        source_strips_(loops_, sources_, problem.settings),
        source_columns_(problem.columns, &Axis::in_stride, kWidestStrip),
        output_columns_(problem.columns, &Axis::out_stride, kWidestStrip),
        terms_(groups.terms),
        term_rows_(terms_.kind == Term::plain ? 0 : kStripRows,
                   (kWidestStrip + kGranule) * loops_.value_bytes) {}

  void fold(int64_t first_group, int64_t end_group) {
    const int64_t per_line = ceil_div(line_.extent, kWidestStrip);
    const int64_t runs = element_count(problem_.columns) / line_.extent * per_line;
    for (int64_t group = first_group; group < end_group; ++group) {
      for (int64_t run = 0; run < runs; ++run) {
        const int64_t column = (runs > 1 ? run % per_line : 0) * kWidestStrip;
        fold_columns(group, run, at_most(line_.extent - column, kWidestStrip));
      }
    }
  }

 private:
  void fold_columns(int64_t group, int64_t run, int columns) {
    const int64_t begin = lists_.bounds[group];
    const int64_t end = lists_.bounds[group + 1];
    if (begin == end && !problem_.fills_empty) return;
    const char* from = problem_.source + source_columns_.offset(run);
    char* to = slot_of(group) + output_columns_.offset(run);
    if (begin == end) {
      for (int column = 0; column < columns; ++column)
        std::memcpy(to + column * line_.out_stride, problem_.fill, element_);
      return;
    }

    const auto offset_of = source_offsets();
    const int64_t last = lists_.bounds[lists_.count] - 1;
    const int64_t prefetched = std::clamp<int64_t>(columns * line_.in_stride, 1, 512);
    subtrees_.start(columns);
    for (int64_t first = begin; first < end; first += kStripRows) {
      const int live = at_most(end - first, kStripRows);
      const char* rows[kStripRows];
      for (int i = 0; i < live; ++i) {
        rows[i] = from + offset_of(first + i);
        const char* later = from + offset_of(std::min(first + i + kLookahead, last));
        for (int64_t line = 0; line < prefetched; line += 64) __builtin_prefetch(later + line);
      }
      if (terms_.kind == Term::plain) {
        source_strips_.fold(rows, live, line_.in_stride, columns, 0,
                            columns * element_ > 512 ? 512 : 0, subtrees_.next());
      } else {
        fold_terms(rows, live, first, run * kWidestStrip, columns);
      }
      subtrees_.push();
    }
    finish(end - begin, columns, to, line_.out_stride);
  }

  // Folds the terms of the sources `rows`, which stand in the list from `place` on.
  void fold_terms(const char* const* rows, int live, int64_t place, int64_t column, int columns) {
    const char* terms[kStripRows];
    for (int i = 0; i < kStripRows; ++i) terms[i] = term_rows_[i < live ? i : 0];
    for (int i = 0; i < live; ++i) {
      const char* values = sources_.at(rows[i], line_.in_stride, columns, term_rows_[i], 1);
      write_terms_(terms_, values, place + i, lists_.order[place + i], column, columns,
                   term_rows_[i]);
    }
    loops_.fold_strip(terms, live, columns, 0, 0, subtrees_.next(), problem_.settings);
  }

  Axis line_;
  Values sources_;
  StripFolder source_strips_;
  Layout source_columns_;
  Layout output_columns_;
  Terms terms_;
  Buffers term_rows_;
  TermWriter write_terms_ = term_writer_for(terms_.kind, accumulator_of(problem_.stored));
};

}  // namespace

void copy_original(const GroupProblem& problem) {
  const int element = size_of(problem.stored);
  const Axis line = problem.copied[0];
  const int64_t run = line.in_stride == element && line.out_stride == element ? line.extent : 1;
  const Layout from(problem.copied, &Axis::in_stride);
  const Layout to(problem.copied, &Axis::out_stride);
  for (int64_t i = 0, count = element_count(problem.copied); i < count; i += run) {
    std::memcpy(problem.output + to.offset(i), problem.original + from.offset(i), run * element);
  }
}

void reduce_groups(const GroupProblem& problem, const Groups& groups) {
  if (problem.original != nullptr) copy_original(problem);
  const int64_t columns = element_count(problem.columns);
  if (columns == 0) return;
  const int threads = threads_for((groups.sources + groups.lists.count) * whole_granules(columns));
  if (problem.exact) return exact::reduce_groups_on_cpu(problem, groups, threads);
  if (groups.terms.kind == Term::plain && columns <= NarrowGroupFolder::kMaxColumns &&
      size_of(problem.written) == size_of(problem.stored))
    return fold_groups<NarrowGroupFolder>(problem, groups, threads);
  fold_groups<WideGroupFolder>(problem, groups, threads);
}

}  // namespace samebits::detail::cpu
