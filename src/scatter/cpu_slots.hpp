// The base of the CPU's wide and narrow group folders. It locates sources and slots, and finishes a
// slot.
#pragma once

#include "ops/cpu/fold.hpp"
#include "scatter/problem.hpp"

namespace samebits::detail::cpu {

class alignas(kFalseSharingBytes) SlotFolder {
 protected:
  SlotFolder(const GroupProblem& problem, const Groups& groups, int max_lanes)
      : problem_(problem),
        lists_(groups.lists),
        loops_(loops_for(problem.operation)),
        element_(size_of(problem.stored)),
        subtrees_(loops_, groups.longest, max_lanes),
        positions_(problem.positions, &Axis::in_stride),
        slots_(problem.slots, &Axis::out_stride),
        // A null end forbids reading past a slot, where other threads may be writing.
        olds_(values_before(nullptr)),
        old_strips_(loops_, olds_, problem.settings) {}

  Values values_before(const char* end) const {
    return {accumulator_of(problem_.stored), {problem_.stored, problem_.stored}, end};
  }

  /// Maps a place in the sorted list to the offset of its source.
  auto source_offsets() const {
    return [order = lists_.order, is_one_axis = problem_.positions.size() == 1,
            stride = problem_.positions[0].in_stride, &positions = positions_](int64_t i) {
      const int64_t position = order != nullptr ? order[i] : i;
      return is_one_axis ? position * stride : positions.offset(position);
    };
  }

  char* slot_of(int64_t group) const {
    return problem_.output + slots_.offset(lists_.slots != nullptr ? lists_.slots[group] : group);
  }

  /// Finishes the trees in `subtrees_`, of `sources` inputs each, into the slots at `to`. With
  /// include_self, the values that were there join last, from the left.
  void finish(int64_t sources, int lanes, char* to, int64_t stride) {
    Planes total = subtrees_.total();
    if (problem_.include_self) {
      const char* const old[] = {to};
      old_strips_.fold(old, 1, stride, lanes, 0, 0, subtrees_.next());
      loops_.join(subtrees_.next(), total, lanes);
      total = subtrees_.next();
    }
    Settings how = problem_.settings;
    how.count = sources + problem_.include_self;
    write_results(loops_, total, lanes, problem_.written, how, to, stride);
  }

  const GroupProblem& problem_;
  GroupLists lists_;
  const LoopTable& loops_;
  int element_;
  Subtrees subtrees_;

 private:
  Layout positions_;
  Layout slots_;
  Values olds_;
  StripFolder old_strips_;
};

}  // namespace samebits::detail::cpu
