#include "plan/transposed.hpp"

#include <algorithm>
#include <cstdlib>

#include "plan/routes.hpp"

namespace samebits::detail {

std::optional<Problem> as_subtree_columns(const Problem& problem) {
  constexpr int64_t kLongestSubtree = 256;
  const auto& [kept, reduced] = problem.geometry;
  if (reduced.size() == 1 || problem.chained || problem.operation.positional ||
      kept.size() + reduced.size() > kMaxMergedAxes) {
    return {};
  }
  const int element = size_of(problem.conversion.stored);
  const int state = problem.operation.state_bytes;
  const Axis inner = reduced[0];
  const int64_t subtree = std::min(inner.extent & -inner.extent, kLongestSubtree);
  const auto is_wide_line = [&](const Axis& axis) {
    return axis.in_stride == element && axis.extent * element >= kSectorBytes;
  };

  if (std::abs(inner.in_stride) < kSectorBytes || subtree * element < kInputPerScratch * state ||
      std::none_of(reduced.begin(), reduced.end(), is_wide_line)) {
    return {};
  }

  PerAxis<Axis> axes;
  int64_t state_stride = state;
  const auto keep = [&](int64_t extent, int64_t in_stride) {
    if (extent > 1) axes.push_back({extent, in_stride, state_stride});
    state_stride *= extent;
  };
  keep(inner.extent / subtree, inner.in_stride * subtree);
  for (int i = 1; i < reduced.size(); ++i) keep(reduced[i].extent, reduced[i].in_stride);
  for (const Axis& axis : kept) keep(axis.extent, axis.in_stride);
  sort_by_memory(axes);

  Problem subtrees = problem;
  subtrees.geometry = {axes, {{subtree, inner.in_stride, 0}}};
  return subtrees;
}

}  // namespace samebits::detail
