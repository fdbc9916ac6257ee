#include "cpu/groups.hpp"

#include <algorithm>
#include <vector>

#include "cpu/fold.hpp"
#include "ops/grouped.hpp"

namespace samebits::detail::cpu {
namespace {

struct Lists {
  std::vector<int64_t> bounds;
  std::vector<uint32_t> order;
  std::vector<uint32_t> slots;
};

void sort_by_slot(const Index& index, Lists& lists) {
  // The position in the low half makes the sort stable.
  std::vector<uint64_t> keys(index.count);
  for (int64_t i = 0; i < index.count; ++i)
    keys[i] = uint64_t{index.slot(i, index.at(i))} << 32 | i;
  std::sort(keys.begin(), keys.end());
  lists.order.assign(keys.begin(), keys.end());
  for (int64_t i = 0; i < index.count; ++i) {
    if (i > 0 && keys[i] >> 32 == keys[i - 1] >> 32) continue;
    lists.bounds.push_back(i);
    lists.slots.push_back(keys[i] >> 32);
  }
  lists.bounds.push_back(index.count);
}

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

template <class Op>
void fold(const GroupProblem& problem, const Groups& groups) {
  using State = typename Op::State;
  const auto read = reader_for<typename Op::Value>({problem.stored, problem.stored});
  const Layout positions(problem.positions, &Axis::in_stride);
  const Layout slots(problem.slots, &Axis::out_stride);
  const Layout source_strips(problem.lanes, &Axis::in_stride, kRun);
  const Layout target_strips(problem.lanes, &Axis::out_stride, kRun);
  const Axis line = problem.lanes[0];
  const int64_t per_line = ceil_div(line.extent, kRun);
  const int64_t strips = Geometry::count(problem.lanes) / line.extent * per_line;
  const auto [bounds, order, slot_of, count] = groups.lists;
  Subtrees<Op> subtrees(kMaxElements, groups.longest, run_of(line.extent));
  State old[kRun];

  for (int64_t group = 0; group < count; ++group) {
    const int64_t length = bounds[group + 1] - bounds[group];
    char* slot = problem.target + slots.offset(slot_of != nullptr ? slot_of[group] : group);
    for (int64_t strip = 0; strip < strips; ++strip) {
      const int lanes = run_of(line.extent - strip % per_line * kRun);
      const char* from = problem.source + source_strips.offset(strip);
      char* to = slot + target_strips.offset(strip);
      subtrees.start(lanes);
      for (int64_t i = bounds[group]; i < bounds[group + 1]; ++i) {
        read(from + positions.offset(order != nullptr ? order[i] : i), line.in_stride, lanes,
             subtrees.next());
        subtrees.push();
      }
      const State* totals = subtrees.total();
      if (problem.include_self) read(to, line.out_stride, lanes, old);
      Settings how = problem.settings;
      how.count = length + problem.include_self;
      visit_type(typename Op::Outputs{}, problem.written, [&, length]<class Out>(Out) {
        for (int lane = 0; lane < lanes; ++lane) {
          Out result;
          if (length == 0) {
            std::memcpy(&result, problem.fill, sizeof result);
          } else {
            result = finish_slot<Op, Out>(
                problem.include_self ? Op::join(old[lane], totals[lane]) : totals[lane], how);
          }
          std::memcpy(to + lane * line.out_stride, &result, sizeof result);
        }
      });
    }
  }
}

}  // namespace

Groups group(const Index& index, const Dims& shape) {
  const auto lists = std::make_shared<Lists>();
  for (int64_t i = 0; i < index.count; ++i) {
    const int64_t value = index.at(i);
    if (index.is_bad(i, value)) throw_fault({i, value, index.size, index.offsets}, shape);
    if (index.offsets) lists->bounds.push_back(value);
  }
  if (!index.offsets) sort_by_slot(index, *lists);
  const int64_t sources = index.offsets ? index.size : index.count;
  return {{lists->bounds.data(), lists->order.data(), lists->slots.data(),
           std::ssize(lists->bounds) - 1},
          Device::cpu(),
          sources,
          index.size,
          sources,
          lists};
}

void reduce_groups(const GroupProblem& problem, const Groups& groups) {
  const DefaultFloatEnvironment environment;
  if (problem.original != nullptr) copy_original(problem);
  if (Geometry::count(problem.lanes) == 0) return;
  for_each_entry<GroupCatalog>([&]<class E>(E, int index) {
    if (index == problem.operation) fold<typename E::Op>(problem, groups);
  });
}

}  // namespace samebits::detail::cpu
