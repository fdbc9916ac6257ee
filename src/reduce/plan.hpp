// The GPU planner: turns a problem into kernel launches. Pure host code.
#pragma once

#include <optional>
#include <vector>

#include "reduce/routes.hpp"
#include "runtime/cuda/api.hpp"

namespace samebits::detail {

struct Pass {
  Route route;
  Shape shape;
  int64_t split_length;
  int64_t blocks;
  int shared_bytes;
  // Offsets into the scratch: where the pass reads states, and where it writes them, if it does.
  int64_t scratch_read;
  int64_t scratch_written;
  bool followed;  // its states are published at the start of the scratch; see kernels/chain.cuh
  KernelArgs args;
};

struct Plan {
  std::vector<Pass> passes;
  int64_t scratch_bytes = 0;
};

Plan make_plan(const Problem& problem, int multiprocessors, const Forced& forced = {});

std::string describe(const Plan& plan);

}  // namespace samebits::detail
