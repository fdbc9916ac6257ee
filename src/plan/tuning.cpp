#include "plan/tuning.hpp"

#include <cstdlib>

namespace samebits::detail {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kPartBytes = 64 << 10;

int ceil_pow2(int64_t n, int limit) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(n, 1, limit)));
}
int floor_pow2(int64_t n, int limit) {
  return static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(n, 1, limit)));
}

Shape rows_shape(const Work& work, int multiprocessors) {
  const int64_t lane_steps = ceil_div(work.length, work.width() * work.loads());
  if (lane_steps <= kWarpSize) {
    const int x = ceil_pow2(lane_steps, kWarpSize);
    const int threads = std::max(64, floor_pow2(work.outputs * x / multiprocessors, kThreads));
    return {x, threads / x, 1};
  }
  const int64_t tiles = ceil_div(lane_steps, kWarpSize);
  const int64_t tile_bytes = int64_t{kWarpSize} * work.width() * work.loads() * work.element_bytes;
  const int busy_steps = floor_pow2(work.outputs * tiles / (multiprocessors * 256), 4);
  if (tiles <= 32) {
    const int steps = std::max(busy_steps, ceil_pow2(ceil_div(tiles, 16), 32));
    const int x = static_cast<int>(ceil_div(tiles, steps)) * kWarpSize;
    return {x, std::max(1, 128 / x), steps};
  }
  return {kThreads, 1, busy_steps};
}

Shape columns_shape(const Work& work, int multiprocessors) {
  const int64_t row_steps = ceil_div(work.length, work.loads());
  const int pack_bytes = work.width() * work.element_bytes;
  const bool small = work.bytes() <= 8 << 20 && row_steps <= 256;
  const int64_t widest =
      small ? std::max<int64_t>(32 / pack_bytes, work.packs() / multiprocessors) : 32;
  const int64_t tiles = ceil_div(work.packs(), floor_pow2(widest, 32));
  int x = static_cast<int>(ceil_div(work.packs(), tiles));
  const int y =
      std::min(ceil_pow2(row_steps, 512), floor_pow2((small ? kMaxThreads : kThreads) / x, 512));
  if (!small && x * y < kThreads / 2)
    x = static_cast<int>(std::min<int64_t>(work.packs(), kThreads / y));
  Shape shape{x, y, ceil_pow2(ceil_div(row_steps, y), 16)};
  const auto blocks = [&] { return ceil_div(work.packs(), x) * work.parts(shape); };
  while (shape.steps > 1 && (!work.fits(shape) || (!small && blocks() < 8 * multiprocessors)))
    shape.steps /= 2;
  return shape;
}

Shape slabs_shape(const Work& work, int multiprocessors) {
  const auto columns = static_cast<int>(work.line_outputs);
  const int threads = work.element_bytes > 4 ? kThreads / 2 : kThreads;
  const int most_groups = floor_pow2(threads / columns, threads);
  const int64_t groups = ceil_div(work.length, work.loads());
  if (groups > most_groups) return {columns, most_groups, 1};
  const int y = std::max<int>(1, groups);
  const int x = threads / (y * columns) * columns;
  const int64_t batch = std::max<int64_t>(1, x * work.length * work.element_bytes);
  return {x, y,
          floor_pow2(std::min((24 << 10) / batch, work.outputs / x / (8 * multiprocessors)), 16)};
}

}  // namespace

Route choose_route(const Problem& problem) {
  const Axis across = problem.geometry.kept[0];
  const Axis along = problem.geometry.reduced[0];
  const int element = size_of(problem.conversion.stored);
  const auto serves = [&](Route route) { return can_serve(route, problem); };
  if (serves(Route::rows)) return Route::rows;
  if (serves(Route::columns)) return Route::columns;
  const int64_t line_bytes = (along.in_stride == element ? along.extent : across.extent) * element;
  if (line_bytes < 128 && serves(Route::slabs)) return Route::slabs;
  if (serves(Route::misaligned_rows)) return Route::misaligned_rows;
  if (serves(Route::misaligned_columns)) return Route::misaligned_columns;
  const bool across_is_nearer =
      across.in_stride != 0 && across.in_stride < std::abs(along.in_stride);
  return across_is_nearer ? Route::general_columns : Route::general_rows;
}

Shape choose_shape(const Work& work, int multiprocessors) {
  if (is_rows(work.route)) return rows_shape(work, multiprocessors);
  if (is_columns(work.route)) return columns_shape(work, multiprocessors);
  return slabs_shape(work, multiprocessors);
}

int64_t choose_slice(int64_t left, int64_t outputs) {
  return left <= 1024 || outputs > 16 ? left : left / 2;
}

}  // namespace samebits::detail
