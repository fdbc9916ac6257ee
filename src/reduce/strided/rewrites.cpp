#include "reduce/strided/rewrites.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "reduce/routes.hpp"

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

std::optional<PerAxis<Axis>> interleaved_outputs(const Problem& problem) {
  const auto& kept = problem.geometry.kept;
  const int written = size_of(problem.written);
  const Axis* line = std::find_if(kept.begin(), kept.end(), [&](const Axis& axis) {
    return std::abs(axis.out_stride) == written;
  });
  if (line == kept.begin() || line == kept.end() || kept.size() == kMaxMergedAxes) return {};
  int64_t piece = kSectorBytes / written;
  while (piece <= kLongestPiece && line->extent % piece != 0) ++piece;
  if (piece > kLongestPiece) piece = line->extent;
  // Writes to part of a sector make the memory read it first. Wide elements can afford the more
  // scattered reads of a longer piece, which has fewer such ends.
  const int element = size_of(problem.conversion.stored);
  const auto is_ragged = [&](int64_t n) {
    return n * written % kSectorBytes != 0 && n * written < 2 * kCacheLine;
  };
  for (int64_t n = piece + 1; element >= 8 && is_ragged(piece) && n <= 8 * element; ++n) {
    if (line->extent % n == 0) piece = n;
  }
  PerAxis<Axis> axes{{piece, line->in_stride, line->out_stride}};
  for (const Axis& axis : kept) {
    const int64_t taken = &axis == line ? piece : 1;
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
  const int64_t copies = Rounds::kSubtree / std::gcd(period, Rounds::kSubtree);
  return Rounds{.count = outermost.extent / copies,
                .subtrees = copies * period / Rounds::kSubtree,
                .distinct = copies + outermost.extent % copies};
}

}  // namespace samebits::detail
