// Gathers the sources of narrow rows into a buffer, in which the vector loops can fold them.
#include "scatter/cpu_narrow.hpp"

#include <utility>

namespace samebits::detail::cpu {

// Each buffer has a granule to spare, since the loops read and write whole ones.
NarrowGroupFolder::NarrowGroupFolder(const GroupProblem& problem, const Groups& groups)
    : SlotFolder(problem, groups, kBatch),
      columns_(static_cast<int>(element_count(problem.columns))),
      rows_(kShort, (kBatch + kGranule) * element_),
      gathered_(values_before(rows_[kShort])),
      strips_(loops_, gathered_, problem.settings),
      levels_(2, (kBatch + kGranule) * loops_.state_bytes),
      waiting_(std::make_unique_for_overwrite<Task[]>(kShort * kBatch)) {
  const Layout sources(problem.columns, &Axis::in_stride);
  const Layout outputs(problem.columns, &Axis::out_stride);
  for (int column = 0; column < columns_; ++column) {
    source_columns_[column] = sources.offset(column);
    output_columns_[column] = outputs.offset(column);
  }
}

void NarrowGroupFolder::fold(int64_t first_group, int64_t end_group) {
  visit_type_of_size(element_, [&](auto unit) { fold_as<sizeof unit>(first_group, end_group); });
}

template <int Bytes>
void NarrowGroupFolder::fold_as(int64_t first_group, int64_t end_group) {
  for (int64_t group = first_group; group < end_group; ++group) {
    const int64_t begin = lists_.bounds[group];
    const int64_t length = lists_.bounds[group + 1] - begin;
    if (length == 0 && !problem_.fills_empty) continue;
    char* slot = slot_of(group);
    for (int column = 0; column < columns_; ++column) {
      const Task task{begin, problem_.source + source_columns_[column],
                      slot + output_columns_[column]};
      if (length == 0) {
        std::memcpy(task.to, problem_.fill, Bytes);
      } else if (length > kShort) {
        fold_long<Bytes>(task, length);
      } else {
        int& count = waiting_counts_[length];
        waiting_[(length - 1) * kBatch + count] = task;
        if (++count == kBatch) fold_waiting<Bytes>(static_cast<int>(length));
      }
    }
  }
  for (int length = 1; length <= kShort; ++length) {
    if (waiting_counts_[length] > 0) fold_waiting<Bytes>(length);
  }
}

// Folds the waiting tasks of one length together, one in each lane.
template <int Bytes>
void NarrowGroupFolder::fold_waiting(int length) {
  const int count = std::exchange(waiting_counts_[length], 0);
  const Task* tasks = &waiting_[(length - 1) * kBatch];
  const auto offset_of = source_offsets();
  char* const top = rows_[0];
  const int64_t pitch = rows_[1] - top;
  for (int lane = 0; lane < count; ++lane) {
    const Task task = tasks[lane];
    for (int row = 0; row < length; ++row) {
      std::memcpy(top + row * pitch + lane * Bytes, task.from + offset_of(task.begin + row), Bytes);
    }
  }
  subtrees_.start(count);
  for (int row = 0; row < length; row += kStripRows) {
    fold_rows(row, std::min(length - row, kStripRows), 0, count, subtrees_.next());
    subtrees_.push();
  }
  if (problem_.include_self) {
    for (int lane = 0; lane < count; ++lane) std::memcpy(top + lane * Bytes, tasks[lane].to, Bytes);
  }
  finish(length, count, top, Bytes);
  for (int lane = 0; lane < count; ++lane) std::memcpy(tasks[lane].to, top + lane * Bytes, Bytes);
}

// Each lane takes a strip's worth of neighbouring sources, and the lanes are then joined in pairs.
template <int Bytes>
void NarrowGroupFolder::fold_long(const Task& task, int64_t length) {
  constexpr int kChunk = kBatch * kStripRows;
  const auto offset_of = source_offsets();
  const char* const from = task.from;
  char* const top = rows_[0];
  const int64_t pitch = rows_[1] - top;
  subtrees_.start(1);
  for (int64_t first = task.begin, end = first + length; first < end; first += kChunk) {
    const int count = at_most(end - first, kChunk);
    const auto gather = [&](int lane, int live) {
      for (int row = 0; row < live; ++row) {
        std::memcpy(top + row * pitch + lane * Bytes,
                    from + offset_of(first + lane * kStripRows + row), Bytes);
      }
    };
    Planes states{levels_[0], kBatch + kGranule};
    Planes spare{levels_[1], kBatch + kGranule};
    int lanes = count / kStripRows;
    for (int lane = 0; lane < lanes; ++lane) gather(lane, kStripRows);
    const int rest = count % kStripRows;
    gather(lanes, rest);
    fold_rows(0, kStripRows, 0, lanes, states);
    if (rest > 0) {
      fold_rows(0, rest, lanes, 1, states + lanes);
      ++lanes;
    }
    do {
      if (lanes % 2 != 0) loops_.pad(states + lanes++, 1);
      lanes /= 2;
      loops_.halve(states, lanes == 1 ? subtrees_.next() : spare, lanes);
      std::swap(states, spare);
    } while (lanes > 1);
    subtrees_.push();
  }
  finish(length, 1, task.to, Bytes);
}

void NarrowGroupFolder::fold_rows(int first_row, int live, int first_lane, int lanes,
                                  Planes to) const {
  const char* rows[kStripRows] = {};
  for (int i = 0; i < live; ++i) rows[i] = rows_[first_row + i] + first_lane * element_;
  strips_.fold(rows, live, element_, lanes, 0, 0, to);
}

}  // namespace samebits::detail::cpu
