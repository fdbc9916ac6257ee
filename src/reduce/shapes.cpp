// The thresholds here were chosen by timing forced shapes (bench/block_shapes.py).
#include "reduce/shapes.hpp"

namespace samebits::detail {
namespace {

// The threads that a multiprocessor holds at 64 registers each.
constexpr int kResidentThreads = 1024;
constexpr int kSlabThreads = 128;
constexpr int kSlabBytes = 16 << 10;

Shape rows_shape(const Work& work, int multiprocessors) {
  const int64_t lanes = ceil_div(work.length, work.width() * work.loads());
  if (lanes <= kWarpSize) {
    const int x = ceil_pow2(lanes, kWarpSize);
    return {x, 128 / x, 1};
  }
  // More steps amortize a thread's setup, but only pay once the GPU is full without them. They are
  // capped because long-lived blocks leave the GPU partly idle in the last wave.
  const int64_t bursts = ceil_div(lanes, kWarpSize);
  const int64_t waves = work.outputs * lanes / (int64_t{multiprocessors} * kResidentThreads);
  // Misaligned loads and wide states have more setup to amortize.
  const bool light =
      work.route == Route::rows && work.state_bytes <= std::max(4, work.element_bytes);
  const int light_steps = bursts > 8 ? 2 : 1;
  const int heavy_steps = work.state_bytes > 16 && bursts > 8 ? 8 : 4;
  const int steps = floor_pow2(waves / 2, light ? light_steps : heavy_steps);
  // With so many splits the second pass would need several steps. Larger blocks make fewer splits.
  const bool many_splits =
      lanes > int64_t{256} * steps * kMaxThreads * loads_per_step(Route::combine);
  // On a mostly idle GPU, more blocks and a second pass beat a second step of scattered loads.
  const bool idle = work.route == Route::general_rows && work.outputs * 4 <= multiprocessors;
  if (bursts > (idle ? 16 : 32)) return {!light ? 128 : many_splits ? kMaxThreads : 256, 1, steps};

  // One block takes the row. Past 16 bursts it needs several steps.
  const int fewest_steps = bursts > 16 ? (steps > 1 ? 4 : 2) : 1;
  const int all_steps = std::min(ceil_pow2(bursts, 32), std::max(steps, fewest_steps));
  const int x = static_cast<int>(ceil_div(bursts, all_steps)) * kWarpSize;
  return {x, std::max(1, 128 / x), all_steps};
}

// The block width, at most `widest`, that shares the packs evenly among the fewest blocks.
int even_width(const Work& work, int widest) {
  return static_cast<int>(ceil_div(work.packs(), ceil_div(work.packs(), widest)));
}

// Blocks of up to `threads` threads that each take whole columns.
Shape whole_columns(const Work& work, int widest, int threads) {
  const int64_t strips = ceil_div(work.length, work.loads());
  const int y =
      std::min(ceil_pow2(strips, threads), floor_pow2(threads / even_width(work, widest), threads));
  return {even_width(work, std::max(widest, 128 / y)), y, ceil_pow2(ceil_div(strips, y), 1 << 20)};
}

// Once the outputs fill the GPU, sharing a column among threads only repeats their setup. With
// aligned packs the setup is too cheap to matter.
Shape with_smaller_teams(const Work& work, Shape shape, int multiprocessors) {
  if (work.route == Route::columns) return shape;
  const int fewest = work.route == Route::general_columns ? 1 : 4;
  const int64_t wanted = int64_t{multiprocessors} * kResidentThreads / work.packs();
  while (shape.y > std::max<int64_t>(fewest, wanted) && shape.steps < 32) {
    const Shape fewer{even_width(work, std::max(shape.x, 256 / shape.y)), shape.y / 2,
                      shape.steps * 2};
    if (!work.fits(fewer)) break;
    shape = fewer;
  }
  return shape;
}

// A second pass costs a launch, so a single pass is preferred as long as it keeps the GPU busy.
Shape columns_shape(const Work& work, int multiprocessors) {
  const int64_t strips = ceil_div(work.length, work.loads());
  const int one_wave_steps =
      ceil_pow2(ceil_div(work.packs() * strips, int64_t{multiprocessors} * kResidentThreads), 32);
  const int pack_bytes = work.width() * work.element_bytes;
  if (work.bytes() <= kSmallBytes) {
    const int sector = std::clamp(32 / pack_bytes, 1, 8);
    const int widest = std::max(sector, floor_pow2(work.packs() / multiprocessors, 32));
    const Shape shape = whole_columns(work, widest, kMaxThreads);
    if (shape.steps <= 2 && work.fits(shape))
      return with_smaller_teams(work, shape, multiprocessors);
  }
  // Narrow blocks coalesce less well, so they are tried last, and only to save the second pass.
  const bool long_call = one_wave_steps > 16;
  const int narrowest = long_call ? 16 : std::min(32, 128 / pack_bytes);
  // Threads that take many steps of aligned loads saturate the memory at half the occupancy.
  const bool deep = work.route == Route::columns && one_wave_steps >= 4;
  const int most_steps = std::min(32, deep ? 2 * one_wave_steps : one_wave_steps);
  // Blocks only 16 packs wide read at full speed if each of their rows starts on a cache line.
  const bool line_aligned = deep && long_call && work.packs() % 16 == 0;
  // Short-lived blocks shorten the last wave. 2-byte elements are faster with long-lived ones.
  if (line_aligned && work.element_bytes >= 4 && strips > 128 && strips <= 512) {
    const Shape shape = whole_columns(work, strips > 256 ? 16 : 32, kMaxThreads);
    if (work.fits(shape)) return shape;
  }
  for (int widest = 32; widest >= narrowest; widest /= 2) {
    for (const int threads : {256, kMaxThreads}) {
      const Shape shape = whole_columns(work, widest, threads);
      const int64_t blocks = ceil_div(work.packs(), shape.x);
      const bool busy = shape.steps == 1 || blocks * 10 >= multiprocessors * 9;
      // Small blocks may take twice the steps if all fit in one wave, since none waits for another.
      const bool together = deep && long_call && threads == 256 && blocks <= 2 * multiprocessors;
      if (busy && shape.steps <= (together ? 2 : 1) * most_steps && work.fits(shape)) {
        return with_smaller_teams(work, shape, multiprocessors);
      }
    }
  }
  // From here on there are several splits. For the widest states, smaller blocks leave shared
  // memory for more steps.
  const bool wide = work.width() * work.state_bytes > 64;
  const int block_width = !wide && (long_call || pack_bytes < kPackBytes) ? 32 : 16;
  const int x = even_width(work, work.packs() < 48 ? 48 : block_width);
  Shape shape{x, floor_pow2((wide ? 160 : 320) / x, 256), std::min(one_wave_steps, 16)};
  // Twice the threads fold the same split in half the time, which shortens the last wave.
  if (deep && long_call && work.state_bytes <= 4 && work.packs() >= 48) {
    const int even = line_aligned ? 16 : x;
    shape = {even, floor_pow2(kMaxThreads / even, kMaxThreads), 8};
  }
  while (!work.fits(shape)) shape.steps /= 2;
  // Wide states need longer splits to keep the scratch small.
  while (!scratch_is_small(work, work.splits(shape))) {
    const Shape deeper{shape.x, shape.y, shape.steps * 2};
    shape = work.fits(deeper) ? deeper : Shape{shape.x / 2, shape.y * 2, shape.steps};
  }
  return shape;
}

Shape slabs_shape(const Work& work, int multiprocessors) {
  const auto columns = static_cast<int>(work.line_outputs);
  // At least 256 rows to a split, where they fit, keep the scratch under 1%.
  const int largest_team =
      std::max(floor_pow2(kSlabThreads / columns, kSlabThreads), work.element_bytes > 4 ? 4 : 8);
  const int64_t strips = ceil_div(work.length, work.loads());
  if (strips > largest_team) return {columns, largest_team, 1};
  const int y = std::max(1, static_cast<int>(strips));
  const int x = std::max(1, kSlabThreads / (y * columns)) * columns;
  const int64_t batch_bytes = std::max<int64_t>(1, x * work.length * work.element_bytes);
  return {x, y,
          floor_pow2(std::min(kSlabBytes / batch_bytes, work.outputs / x / (16 * multiprocessors)),
                     16)};
}

}  // namespace

Shape choose_shape(const Work& work, int multiprocessors) {
  if (is_rows(work.route)) return rows_shape(work, multiprocessors);
  if (is_columns(work.route)) return columns_shape(work, multiprocessors);
  return slabs_shape(work, multiprocessors);
}

bool scratch_is_small(const Work& work, int64_t splits) {
  return splits == 1 || work.outputs * splits * work.state_bytes <= work.bytes() / 100 + (1 << 20);
}

}  // namespace samebits::detail
