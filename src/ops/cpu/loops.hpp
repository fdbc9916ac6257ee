// The loops that are compiled for each instruction set, as the rest of the back end sees them.
#pragma once

#include "ops/lookup.hpp"
#include "ops/maps.hpp"
#include "runtime/cpu/instruction_sets.hpp"

namespace samebits::detail::cpu {

/// Kernels work on whole granules of lanes, so they read and write up to 15 past a count.
inline constexpr int kGranule = 16;
inline constexpr int kStripRows = 8;
inline constexpr int kDeepLevels = 3;

constexpr int64_t whole_granules(int64_t lanes) { return (lanes + kGranule - 1) & -kGranule; }

/// States from lane `first` on, with each field in an array of `capacity` of its own.
struct Planes {
  char* base;
  int64_t capacity;
  int64_t first = 0;

  Planes operator+(int64_t lanes) const { return {base, capacity, first + lanes}; }
};

/// Runs of `count` values each, `stride` bytes apart. Their states go `slot` lanes apart.
struct Runs {
  const char* values;
  int64_t stride;
  int runs;
  int count;
  int slot;
  int position;  // of each run's first value
  bool deep;     // a state stands for 2^kDeepLevels values, and not for two
  const char* ahead;
};

/// `values` are contiguous, aligned and of the accumulator's type. What is `ahead` is prefetched.
struct LoopTable {
  int value_bytes;
  int state_bytes;
  /// Joins the neighbours in each run and pads its slot, reading two granules at a time. For an
  /// operation of any order, a slot is one granule.
  void (*fold_runs)(const Runs& runs, const Planes& to, const Settings& how);
  /// Makes `count` states by joining neighbours.
  void (*halve)(const Planes& from, const Planes& to, int count);
  /// For each lane, the tree over the first `live` of kStripRows rows, all of which are read.
  void (*fold_strip)(const char* const* values, int live, int lanes, int64_t position,
                     int64_t ahead, const Planes& to, const Settings& how);
  void (*join)(const Planes& left_and_result, const Planes& right, int lanes);
  void (*pad)(const Planes& to, int lanes);
  /// Copies exactly `lanes` states, whose inputs lie `moved_by` positions further on.
  void (*copy)(const Planes& from, const Planes& to, int lanes, int64_t moved_by);
  /// Between planes and whole states, as a GPU has them. Both take exactly `lanes` states.
  void (*pack)(const Planes& from, int lanes, int64_t moved_by, char* states, int64_t stride);
  void (*unpack)(const char* states, int lanes, const Planes& to);
  void (*finish)(const Planes& from, int lanes, DType written, const Settings& how, char* results);
};

/// Converts exactly `count` elements to the accumulator's type.
using Reader = void (*)(const char* from, int64_t stride, int count, char* values);

/// Makes `count` values from as many of each operand: accumulator values, and bytes for a mask.
using Mapper = void (*)(const char* const* operands, int count, char* values);

// These answer for the instruction set in use.
const LoopTable& loops_for(const OperationInfo& operation);
Reader reader_for(DType accumulator, Conversion conversion);
Mapper mapper_for(MapKind kind, DType accumulator);

/// loops.cpp is compiled as so many translation units, which build in parallel. One more has the
/// masked operations, for the baseline alone.
inline constexpr int kLoopUnits = 4;
inline constexpr int kMaskedUnit = kLoopUnits;

/// Null unless this unit has the operation's loops for the target.
template <int Unit>
const LoopTable* find_loops(int target, int operation);

}  // namespace samebits::detail::cpu
