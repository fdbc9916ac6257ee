// The 32-bit index arithmetic of the route `tiles`, shared by the planner, the kernel and tests.
//
// The route serves inputs whose positions (the contract's order) do not follow the memory. Take the
// sum of the transpose of a row-major 3 x 4 matrix. In memory its positions lie like this:
//
//     0  3  6   9
//     1  4  7  10
//     2  5  8  11
//
// Lanes that loaded positions 0, 1, 2 would not coalesce, but lanes that load 0, 3, 6, 9 do. So a
// block loads in the memory's order, and stores each input at its position in a tile in shared
// memory, where it can be folded as a contiguous row.
//
// Each output's positions are cut into windows. A team of threads copies one window and folds the
// splits that start in it, so it may read past the window's end. A block holds one or more teams. A
// team is `lanes` by `depth` threads, and each thread loads positions that lie `step` apart.
#pragma once

#include "core/layout.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

inline constexpr int kTileThreads = 256;
inline constexpr int kMaxTileAxes = 5;

/// How many inputs a thread loads. Later it folds a run of as many neighbouring positions.
SAMEBITS_SHARED constexpr int items_per_thread(int value_bytes) { return 128 / value_bytes; }

/// Maps positions to offsets as Layout does, but in 32 bits, in elements, and for a fixed step of
/// at most kTileThreads.
///
/// The offset grows by the innermost stride, and jumps each time an axis wraps round. In the
/// example above the stride is 4, and every 3 positions it jumps by 1 - 3 * 4 = -11. So position 4
/// is at 4 * 4 - 11 = 5.
class Layout32 {
 public:
  Layout32() = default;
  Layout32(const PerAxis<Axis>& axes, int element_bytes, uint32_t step);

  /// Sets `result[i]` to the offset of position `first + min(i, last) * step`. Negative offsets are
  /// in two's complement.
  template <int N>
  SAMEBITS_SHARED void offsets(uint32_t first, uint32_t last, uint32_t (&result)[N]) const {
    uint32_t offset = first * stride_;
    uint32_t crossed = 0;
    // Find the first offset. `crossed` gets a bit for each axis that wraps more often than
    // `step_stride_` accounts for.
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = 0; axis < wraps_; ++axis) {
      const Wrap& wrap = wrap_[axis];
      uint32_t periods = first;
      const uint32_t phase = wrap.period.divide(periods);
      offset += periods * wrap.jump;
      crossed += phase + last * wrap.rest >= wrap.period.value() ? 1U << axis : 0;
    }
    for (uint32_t i = 0; i < N; ++i) result[i] = offset + lesser(i, last) * step_stride_;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (const Wrap* wrap = wrap_; crossed != 0; ++wrap, crossed /= 2) {
      if (crossed % 2 == 0) continue;
      uint32_t periods = first;
      const uint32_t room = wrap->period.value() - wrap->period.divide(periods);
      const uint32_t advance = wrap->rest * wrap->inverse;
      const uint32_t nearest = (wrap->span - room) * wrap->inverse;
      const uint32_t farthest = nearest + last * advance;
      // Count those extra wraps in fixed point, which spares a division for each position. Often
      // only the last few positions have wrapped, so batches before them are skipped.
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
      for (int batch = 0; batch < N; batch += kBatch) {
        if ((nearest + (batch + kBatch - 1) * advance) >> wrap->shift == 0) continue;
        uint32_t fraction = nearest + (batch - 1) * advance;
        for (int i = batch; i < batch + kBatch; ++i) {
          fraction = lesser(fraction + advance, farthest);
          result[i] += (fraction >> wrap->shift) * wrap->jump;
        }
      }
    }
  }

 private:
  static constexpr int kBatch = 8;
  // A thread's positions span no more than this. A longer period wraps at most once among them, so
  // it can be treated as having this length, which keeps the fixed point within 32 bits.
  static constexpr uint32_t kMaxSpan = kTileThreads * items_per_thread(sizeof(float));
  struct Wrap {
    Divisor32 period;
    uint32_t jump;
    uint32_t rest;  // step % period
    uint32_t span;
    uint32_t inverse;  // 2^shift / span, precise enough to divide up to 2 * kMaxSpan exactly
    int shift;
  };
  uint32_t stride_;
  uint32_t step_stride_;
  int wraps_;
  Wrap wrap_[kMaxTileAxes - 1];
};

/// A team loads from position `origin` on. It folds the `count` positions from `start` on, where
/// `start` is the first split boundary in its window.
struct Window {
  uint32_t origin;
  uint32_t start;
  uint32_t count;
};

/// What a team's threads share: its byte offsets in the input and in the sink, and its window.
struct Team {
  int64_t read;
  int64_t written;
  alignas(16) Window window;
};

/// A thread's team, and its place in that team's `lanes` by `depth` threads.
struct ThreadCoords {
  uint32_t team;
  uint32_t lane_start;   // the positions from the window's origin to its lane's first
  uint32_t depth_index;  // below `depth`
};

/// Where neighbouring lanes read. Here a line is the positions along all reduced axes inside the
/// one with the smallest stride: 0 to 2, 3 to 5 and so on in the example above. So the same place
/// in neighbouring lines is at neighbouring addresses.
enum class Lanes : std::uint8_t {
  in_order,      // at neighbouring positions
  over_lines,    // in neighbouring lines; a thread keeps its place, and steps from line to line
  down_lines,    // in neighbouring lines; a thread goes down one
  across_teams,  // each in a team of its own: in neighbouring lines, or for neighbouring outputs
};

struct TileIndexing {
  Lanes arrangement;
  Divisor32 lanes;            // the fastest index of threads; with `across_teams` it counts teams
  Divisor32 depth;            // the threads that share a lane's positions, and take them in turn
  uint32_t lane_pitch;        // the positions between a team's lanes
  Divisor32 step;             // the positions between a thread's loads
  uint32_t lane_span;         // a lane's positions end this far from its start
  uint32_t teams;             // in a block
  uint32_t window;            // its length, in positions
  Divisor32 origin_multiple;  // a window's origin is rounded down to a multiple of this
  Divisor32 window_period;    // windows start anew at each multiple of this
  int split_bits;             // log2 of a split's length
  Divisor32 runs;  // of `items_per_thread` positions in a window, rounded up to whole splits
  uint32_t front_padding;  // room for the values that are loaded before a window's `start`
  uint32_t team_pitch;     // the values between two teams' regions of the tile
  Layout32 layout;

  SAMEBITS_SHARED ThreadCoords coords_of(uint32_t thread) const {
    const uint32_t lane = lanes.divide(thread);
    const uint32_t depth_index = depth.divide(thread);
    return {arrangement == Lanes::across_teams ? thread * lanes.value() + lane : thread,
            lane * lane_pitch, depth_index};
  }

  /// The window that begins at position `origin` of an output with `length` inputs. Both ends move
  /// up to a split boundary: with splits of 32, the window [100, 200) folds [128, 224).
  SAMEBITS_SHARED Window window_at(uint32_t origin, uint32_t length) const {
    const uint32_t mask = (1U << split_bits) - 1;
    const uint32_t end =
        lesser(origin + window, (window_period.quotient(origin) + 1) * window_period.value());
    const uint32_t start = lesser((origin + mask) & ~mask, length);
    return {origin_multiple.quotient(origin) * origin_multiple.value(), start,
            lesser((end + mask) & ~mask, length) - start};
  }

  /// How many positions a thread copies, those before the window's start included.
  SAMEBITS_SHARED uint32_t copied(Window window, ThreadCoords coords, uint32_t items) const {
    const uint32_t first = window.origin + coords.lane_start + coords.depth_index;
    const uint32_t end =
        lesser(window.start + window.count, window.origin + coords.lane_start + lane_span);
    return window.count > 0 && first < end ? lesser(step.quotient(end - first - 1) + 1, items) : 0;
  }

  /// Where the tile holds the input that lies `distance` positions after a team's `start`. The
  /// distance may be negative, in two's complement.
  SAMEBITS_SHARED uint32_t tile_index(uint32_t team, uint32_t distance) const {
    return team * team_pitch + front_padding + distance;
  }
};

}  // namespace samebits::detail
