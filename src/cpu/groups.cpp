#include "cpu/groups.hpp"

#include <deque>

#include "cpu/fold.hpp"
#include "cpu/threads.hpp"

namespace samebits::detail::cpu {
namespace {

constexpr int kWidestStrip = 4 * kRun;
// So many sources are on their way from memory.
constexpr int kLookahead = 16;

void copy_original(const GroupProblem& problem) {
  const int element = size_of(problem.stored);
  const Axis line = problem.copied[0];
  const int64_t run = line.in_stride == element && line.out_stride == element ? line.extent : 1;
  const Layout from(problem.copied, &Axis::in_stride);
  const Layout to(problem.copied, &Axis::out_stride);
  for (int64_t i = 0, count = Geometry::count(problem.copied); i < count; i += run) {
    std::memcpy(problem.target + to.offset(i), problem.original + from.offset(i), run * element);
  }
}

// Just past the last byte that the axes reach.
const char* end_of(const char* data, const PerAxis<Axis>& a, const PerAxis<Axis>& b,
                   int64_t Axis::*stride, int element) {
  for (const auto* axes : {&a, &b}) {
    for (const Axis& axis : *axes)
      data += std::max<int64_t>(0, std::max<int64_t>(0, axis.extent - 1) * axis.*stride);
  }
  return data + element;
}

class alignas(kOwnLines) GroupFolder {
 public:
  GroupFolder(const GroupProblem& problem, const Groups& groups)
      : problem_(problem),
        lists_(groups.lists),
        kernels_(group_kernels(problem.operation)),
        element_(size_of(problem.stored)),
        line_(problem.lanes[0]),
        sources_(values(
            end_of(problem.source, problem.positions, problem.lanes, &Axis::in_stride, element_))),
        source_strips_(kernels_, sources_, problem.settings),
        olds_(values(nullptr)),  // nothing past a slot is read: other threads write there
        old_strips_(kernels_, olds_, problem.settings),
        subtrees_(kernels_, groups.longest, at_most(line_.extent, kWidestStrip)),
        positions_(problem.positions, &Axis::in_stride),
        slots_(problem.slots, &Axis::out_stride),
        source_lanes_(problem.lanes, &Axis::in_stride, kWidestStrip),
        target_lanes_(problem.lanes, &Axis::out_stride, kWidestStrip) {}

  void fold(int64_t group, int64_t strip, int lanes) {
    const int64_t begin = lists_.bounds[group];
    const int64_t end = lists_.bounds[group + 1];
    if (begin == end && !problem_.fills_empty) return;
    const char* from = problem_.source + source_lanes_.offset(strip);
    char* to = problem_.target +
               slots_.offset(lists_.slots != nullptr ? lists_.slots[group] : group) +
               target_lanes_.offset(strip);
    if (begin == end) {
      for (int lane = 0; lane < lanes; ++lane)
        std::memcpy(to + lane * line_.out_stride, problem_.fill, element_);
      return;
    }

    const uint32_t* order = lists_.order;
    const bool is_one_axis = problem_.positions.size() == 1;
    const int64_t stride = problem_.positions[0].in_stride;
    const int64_t last = lists_.bounds[lists_.count] - 1;
    const auto source = [&](int64_t i) {
      const int64_t position = order != nullptr ? order[i] : i;
      return from + (is_one_axis ? position * stride : positions_.offset(position));
    };
    const int64_t prefetched = std::clamp<int64_t>(lanes * line_.in_stride, 1, 512);
    subtrees_.start(lanes);
    for (int64_t first = begin; first < end; first += kStripRows) {
      const int live = at_most(end - first, kStripRows);
      const char* rows[kStripRows];
      for (int i = 0; i < live; ++i) {
        rows[i] = source(first + i);
        const char* later = source(std::min(first + i + kLookahead, last));
        for (int64_t line = 0; line < prefetched; line += 64) __builtin_prefetch(later + line);
      }
      source_strips_.fold(rows, live, line_.in_stride, lanes, 0, lanes * element_ > 512 ? 512 : 0,
                          subtrees_.next());
      subtrees_.push();
    }
    const Planes total = subtrees_.total();
    if (problem_.include_self) {
      // Every operation of a group is commutative, so the old value may stand on the right.
      const char* const old[] = {to};
      old_strips_.fold(old, 1, line_.out_stride, lanes, 0, 0, subtrees_.next());
      kernels_.join(total, subtrees_.next(), lanes);
    }
    Settings how = problem_.settings;
    how.count = end - begin + problem_.include_self;
    write_results(kernels_, total, lanes, problem_.written, how, to, line_.out_stride);
  }

 private:
  Values values(const char* end) const {
    return {accumulator_of(problem_.stored), {problem_.stored, problem_.stored}, end};
  }

  const GroupProblem& problem_;
  GroupLists lists_;
  const Kernels& kernels_;
  int element_;
  Axis line_;
  Values sources_;
  StripFolder source_strips_;
  Values olds_;
  StripFolder old_strips_;
  Subtrees subtrees_;
  Layout positions_;
  Layout slots_;
  Layout source_lanes_;
  Layout target_lanes_;
};

}  // namespace

void reduce_groups(const GroupProblem& problem, const Groups& groups) {
  if (problem.original != nullptr) copy_original(problem);
  const int64_t lanes = Geometry::count(problem.lanes);
  if (lanes == 0) return;
  const int64_t line = problem.lanes[0].extent;
  const int64_t per_line = ceil_div(line, kWidestStrip);
  const int64_t strips = lanes / line * per_line;
  const int threads = threads_for((groups.sources + groups.lists.count) * whole_granules(lanes));
  std::deque<GroupFolder> folders;
  for (int i = 0; i < threads; ++i) folders.emplace_back(problem, groups);
  // Shares are even in sources, since groups are not: a task is one of them, or an empty group.
  const GroupLists& lists = groups.lists;
  const auto group_at = [&](int64_t task) {
    const auto is_before = [&](const int64_t& bound) {
      return bound - lists.bounds[0] + (&bound - lists.bounds) < task;
    };
    return std::partition_point(lists.bounds, lists.bounds + lists.count, is_before) - lists.bounds;
  };
  share_out(
      lists.bounds[lists.count] - lists.bounds[0] + lists.count, threads,
      [&](int thread, int64_t first, int64_t end) {
        for (int64_t group = group_at(first), last = group_at(end); group < last; ++group) {
          for (int64_t strip = 0; strip < strips; ++strip) {
            folders[thread].fold(
                group, strip,
                at_most(line - (strips > 1 ? strip % per_line : 0) * kWidestStrip, kWidestStrip));
          }
        }
      });
}

}  // namespace samebits::detail::cpu
