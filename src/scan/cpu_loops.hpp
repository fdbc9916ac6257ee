// The loops that a scan needs beyond an operation's LoopTable, compiled for each instruction set.
#pragma once

#include "ops/cpu/loops.hpp"

namespace samebits::detail::cpu {

/// Each may read and write up to a granule past `count`, and no other result depends on those
/// lanes.
struct ScanLoops {
  /// Makes a state of each value.
  void (*load)(const char* values, int count, const Settings& how, const Planes& to);
  /// Makes state i the tree over the values 0 to i.
  void (*scan_run)(const char* values, int count, const Settings& how, const Planes& to);
  /// Joins the first state of `left` before each state.
  void (*prepend_one)(const Planes& left, const Planes& right_and_result, int count);
  /// Joins each state of `left` before the state in the same lane.
  void (*prepend_each)(const Planes& left, const Planes& right_and_result, int count);
};

/// For the operations of sum, prod, logsumexp, amax and amin.
ScanLoops scan_loops_for(const OperationInfo& operation);

}  // namespace samebits::detail::cpu
