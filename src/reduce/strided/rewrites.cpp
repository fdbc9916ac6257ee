// Rewrites of problems with awkward strides. rewrites.hpp gives an example of each.
#include "reduce/strided/rewrites.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "reduce/routes.hpp"

namespace samebits::detail {

std::optional<Problem> as_split_columns(const Problem& problem) {
  constexpr int64_t kLongestSplit = 256;
  const auto& [kept, reduced] = problem.geometry;
  if (reduced.size() == 1 || problem.chained || problem.operation.positional ||
      kept.size() + reduced.size() > kMaxMergedAxes) {
    return {};
  }
  const int element = size_of(problem.conversion.stored);
  const int state = problem.operation.state_bytes;
  const Axis inner = reduced[0];
  const int64_t split = std::min(inner.extent & -inner.extent, kLongestSplit);
  const auto is_wide_line = [&](const Axis& axis) {
    return axis.in_stride == element && axis.extent * element >= kSectorBytes;
  };

  if (std::abs(inner.in_stride) < kSectorBytes || split * element < kInputPerScratch * state ||
      std::none_of(reduced.begin(), reduced.end(), is_wide_line)) {
    return {};
  }

  PerAxis<Axis> axes;
  int64_t state_stride = state;
  const auto keep = [&](int64_t extent, int64_t in_stride) {
    if (extent > 1) axes.push_back({extent, in_stride, state_stride});
    state_stride *= extent;
  };
  keep(inner.extent / split, inner.in_stride * split);
  for (int i = 1; i < reduced.size(); ++i) keep(reduced[i].extent, reduced[i].in_stride);
  for (const Axis& axis : kept) keep(axis.extent, axis.in_stride);
  sort_by_memory(axes);

  Problem splits = problem;
  splits.geometry = {axes, {{split, inner.in_stride, 0}}};
  return splits;
}

std::optional<PerAxis<Axis>> interleaved_outputs(const Problem& problem) {
  const auto& kept = problem.geometry.kept;
  const int written = size_of(problem.written);
  const Axis* line = std::find_if(kept.begin(), kept.end(), [&](const Axis& axis) {
    return std::abs(axis.out_stride) == written;
  });
  if (line == kept.begin() || line == kept.end() || kept.size() == kMaxMergedAxes) return {};
  int64_t patch = kSectorBytes / written;
  while (patch <= kLongestPatch && line->extent % patch != 0) ++patch;
  if (patch > kLongestPatch) patch = line->extent;
  // Writing less than a sector makes the memory read it first, and that happens at the ends of a
  // patch. A longer patch has fewer ends but more scattered reads, which wide elements can afford.
  const int element = size_of(problem.conversion.stored);
  const auto is_ragged = [&](int64_t n) {
    return n * written % kSectorBytes != 0 && n * written < 2 * kCacheLine;
  };
  for (int64_t n = patch + 1; element >= 8 && is_ragged(patch) && n <= 8 * element; ++n) {
    if (line->extent % n == 0) patch = n;
  }
  PerAxis<Axis> axes{{patch, line->in_stride, line->out_stride}};
  for (const Axis& axis : kept) {
    const int64_t taken = &axis == line ? patch : 1;
    axes.push_back({axis.extent / taken, axis.in_stride * taken, axis.out_stride * taken});
  }
  return merged(axes, "kept");
}

std::optional<Rounds> as_rounds(const Problem& problem) {
  const auto& reduced = problem.geometry.reduced;
  const Axis outermost = reduced[reduced.size() - 1];
  if (outermost.in_stride != 0 || is_repeated(reduced) || problem.chained ||
      problem.operation.positional) {
    return {};
  }
  const int64_t period = problem.geometry.length() / outermost.extent;
  const int64_t copies = Rounds::kSplit / std::gcd(period, Rounds::kSplit);
  return Rounds{.count = outermost.extent / copies,
                .splits = copies * period / Rounds::kSplit,
                .distinct = copies + outermost.extent % copies};
}

}  // namespace samebits::detail
