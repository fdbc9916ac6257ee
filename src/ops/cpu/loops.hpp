// The loops that are compiled for each instruction set, as the rest of the back end sees them.
#pragma once

#include "ops/lookup.hpp"
#include "ops/maps.hpp"
#include "runtime/cpu/instruction_sets.hpp"

namespace samebits::detail::cpu {

/// Loops work on multiples of this many lanes, a granule, so that they need no scalar tail. They
/// may read and write up to 15 lanes past a count.
inline constexpr int kGranule = 16;
inline constexpr int kStripRows = 8;
inline constexpr int kDeepLevels = 3;

constexpr int64_t whole_granules(int64_t lanes) { return (lanes + kGranule - 1) & -kGranule; }

/// States as a structure of arrays: each field has its own array, or plane, of `capacity` elements.
/// The view starts at lane `first`.
struct Planes {
  char* base;
  int64_t capacity;
  int64_t first = 0;

  Planes operator+(int64_t lanes) const { return {base, capacity, first + lanes}; }
};

/// `runs` contiguous runs of `count` values each, `stride` bytes apart. Each run gets
/// `states_per_run` lanes of the output.
struct Runs {
  const char* values;
  int64_t stride;
  int runs;
  int count;
  int states_per_run;
  int position;       // of each run's first value
  bool deep;          // each state covers 2^kDeepLevels values instead of two
  const char* ahead;  // the memory to prefetch
};

/// The loops of one operation for one instruction set. `values` are contiguous, aligned and of the
/// accumulator's type. `ahead` locates the memory to prefetch.
struct LoopTable {
  int value_bytes;
  int state_bytes;
  /// Joins the neighbours in each run, and fills the rest of its `slot` lanes with the identity. It
  /// reads two granules at a time. An `any_order` operation folds each run into one granule.
  void (*fold_runs)(const Runs& runs, const Planes& to, const Settings& how);
  /// Makes `count` states by joining neighbours.
  void (*halve)(const Planes& from, const Planes& to, int count);
  /// For each lane, the tree over the first `live` of kStripRows rows, all of which are read.
  void (*fold_strip)(const char* const* values, int live, int lanes, int64_t position,
                     int64_t ahead, const Planes& to, const Settings& how);
  void (*join)(const Planes& left_and_result, const Planes& right, int lanes);
  void (*pad)(const Planes& to, int lanes);
  /// Copies exactly `lanes` states, and adds `moved_by` to any position that they hold.
  void (*copy)(const Planes& from, const Planes& to, int lanes, int64_t moved_by);
  /// Convert exactly `lanes` states between planes and an array of structs, the layout that a GPU
  /// and a Partial use.
  void (*pack)(const Planes& from, int lanes, int64_t moved_by, char* states, int64_t stride);
  void (*unpack)(const char* states, int lanes, const Planes& to);
  void (*finish)(const Planes& from, int lanes, DType written, const Settings& how, char* results);
};

/// Converts exactly `count` elements to the accumulator's type.
using Reader = void (*)(const char* from, int64_t stride, int count, char* values);

/// Applies a map at `count` positions. Operands are accumulator values, or bytes for a mask.
using Mapper = void (*)(const char* const* operands, int count, char* values);

// Each returns the version for the instruction set in use.
const LoopTable& loops_for(const OperationInfo& operation);
Reader reader_for(DType accumulator, Conversion conversion);
Mapper mapper_for(MapKind kind, DType accumulator);

/// loops.cpp is compiled as this many translation units, so that they build in parallel. One more
/// unit holds the rare operations and most masked ones, for the baseline instruction set only.
inline constexpr int kLoopUnits = 4;
inline constexpr int kMaskedUnit = kLoopUnits;

/// Null unless this unit has the operation's loops for the target.
template <int Unit>
const LoopTable* find_loops(int target, int operation);

}  // namespace samebits::detail::cpu
