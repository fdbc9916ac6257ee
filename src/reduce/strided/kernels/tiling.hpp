// The index arithmetic of the route `tiles`, in 32 bits.
//
// A team of threads copies one window of one output's positions to shared memory, and owns the
// subtrees that start in it. Its threads form `lanes` by `depth`, and each takes positions that lie
// `step` apart. The planner picks those so that neighbouring lanes read neighbouring addresses.
#pragma once

#include "core/layout.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

inline constexpr int kTileThreads = 256;
inline constexpr int kMaxTileAxes = 5;

/// The inputs that a thread loads, and later the neighbouring ones that it folds.
SAMEBITS_SHARED constexpr int chunk_length(int value_bytes) { return 128 / value_bytes; }

/// As Layout, for positions that lie a step of at most kTileThreads apart, and counting elements.
class Walk {
 public:
  Walk() = default;
  Walk(const PerAxis<Axis>& axes, int element_bytes, uint32_t step);

  /// The offsets from `first` on, signed in two's complement. Those after `last` steps repeat it.
  template <int N>
  SAMEBITS_SHARED void offsets(uint32_t first, uint32_t last, uint32_t (&result)[N]) const {
    uint32_t offset = first * stride_;
    uint32_t crossed = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = 0; axis < wraps_; ++axis) {
      const Wrap& wrap = wrap_[axis];
      uint32_t turns = first;
      const uint32_t place = wrap.period.divide(turns);
      offset += turns * wrap.jump;
      crossed += place + last * wrap.rest >= wrap.period.value() ? 1U << axis : 0;
    }
    for (uint32_t i = 0; i < N; ++i) result[i] = offset + lesser(i, last) * step_stride_;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (const Wrap* wrap = wrap_; crossed != 0; ++wrap, crossed /= 2) {
      if (crossed % 2 == 0) continue;
      uint32_t turns = first;
      const uint32_t room = wrap->period.value() - wrap->period.divide(turns);
      const uint32_t advance = wrap->rest * wrap->inverse;
      const uint32_t nearest = (wrap->span - room) * wrap->inverse;
      const uint32_t farthest = nearest + last * advance;
      // The turns are counted in fixed point. A period that is crossed has room for less than its
      // span, and often only the last few positions have crossed it.
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
      for (int run = 0; run < N; run += kRun) {
        if ((nearest + (run + kRun - 1) * advance) >> wrap->shift == 0) continue;
        uint32_t fraction = nearest + (run - 1) * advance;
        for (int i = run; i < run + kRun; ++i) {
          fraction = lesser(fraction + advance, farthest);
          result[i] += (fraction >> wrap->shift) * wrap->jump;
        }
      }
    }
  }

 private:
  static constexpr int kRun = 8;
  // A thread's positions lie within this, so a longer period ends at most once, and acts as this.
  static constexpr uint32_t kFarthest = kTileThreads * chunk_length(sizeof(float));
  struct Wrap {
    NearDivisor period;
    uint32_t jump;
    uint32_t rest;  // of a step, after its whole periods
    uint32_t span;
    uint32_t inverse;  // of the span, with enough bits to divide 2 * kFarthest exactly
    int shift;
  };
  uint32_t stride_;
  uint32_t step_stride_;
  int wraps_;
  Wrap wrap_[kMaxTileAxes - 1];
};

/// A team's lanes start at `origin`, and its subtrees hold `count` positions from `start` on.
struct Window {
  uint32_t origin;
  uint32_t start;
  uint32_t count;
};

/// What a team's threads share.
struct Team {
  int64_t read;
  int64_t written;
  alignas(16) Window window;
};

/// Where a thread stands in its block.
struct Seat {
  uint32_t team;
  uint32_t lane_start;  // from the window's origin
  uint32_t place;       // in the depth
};

/// Where neighbouring lanes read. A line is the positions inside the reduced axis that lies closest
/// in memory, so the same place in neighbouring lines is at neighbouring addresses.
enum class Lanes : std::uint8_t {
  in_order,      // at neighbouring positions
  over_lines,    // in neighbouring lines; a thread keeps its place, and steps from line to line
  down_lines,    // in neighbouring lines; a thread goes down one
  across_teams,  // each in a team of its own: in neighbouring lines, or for neighbouring outputs
};

struct Tiling {
  Lanes arrangement;
  NearDivisor lanes;
  NearDivisor depth;
  uint32_t lane_pitch;  // the positions between a team's lanes
  NearDivisor step;
  uint32_t reach;  // a lane's positions end this far from its start
  uint32_t teams;  // in a block
  uint32_t window;
  NearDivisor grid;  // a team's lanes start at a multiple of this, at or before the window
  NearDivisor cut;   // windows start anew at each multiple of this
  int subtree_bits;
  NearDivisor chunks;  // of a team, rounded up to whole subtrees
  uint32_t slack;      // the slots for the positions before a window's start
  uint32_t team_slots;
  Walk walk;

  SAMEBITS_SHARED Seat seat(uint32_t thread) const {
    const uint32_t lane = lanes.divide(thread);
    const uint32_t place = depth.divide(thread);
    return {arrangement == Lanes::across_teams ? thread * lanes.value() + lane : thread,
            lane * lane_pitch, place};
  }

  SAMEBITS_SHARED Window window_at(uint32_t origin, uint32_t length) const {
    const uint32_t mask = (1U << subtree_bits) - 1;
    const uint32_t close = lesser(origin + window, (cut.quotient(origin) + 1) * cut.value());
    const uint32_t start = lesser((origin + mask) & ~mask, length);
    return {grid.quotient(origin) * grid.value(), start,
            lesser((close + mask) & ~mask, length) - start};
  }

  /// How many positions a thread copies, those before the window's start included.
  SAMEBITS_SHARED uint32_t copied(Window window, Seat seat, uint32_t chunk) const {
    const uint32_t first = window.origin + seat.lane_start + seat.place;
    const uint32_t end =
        lesser(window.start + window.count, window.origin + seat.lane_start + reach);
    return window.count > 0 && first < end ? lesser(step.quotient(end - first - 1) + 1, chunk) : 0;
  }

  /// The slot of the input that lies so far from the start of a team's window.
  SAMEBITS_SHARED uint32_t slot(uint32_t team, uint32_t distance) const {
    return team * team_slots + slack + distance;
  }
};

}  // namespace samebits::detail
