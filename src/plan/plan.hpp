// The GPU planner: turns a problem into kernel launches. Pure host code.
#pragma once

#include <optional>
#include <vector>

#include "plan/pass.hpp"

namespace samebits::detail {

struct Pass {
  Route route;
  Shape shape;
  int64_t part_length;
  int64_t blocks;
  int shared_bytes;
  // The source of combine and chain, and a partial sink, hold offsets into the scratch.
  KernelArgs args;
};

struct Plan {
  std::vector<Pass> passes;
  int64_t scratch_bytes = 0;
};

/// Choices that tests and tuning make for the pass that reads the input. None changes a result.
/// A choice that cannot serve the problem is an error.
struct Forced {
  std::optional<Route> route;
  std::optional<Shape> shape;
};

Plan make_plan(const Problem& problem, int multiprocessors, const Forced& forced = {});

const char* name_of(Route route);
std::string describe(const Problem& problem);
std::string describe(const Plan& plan);

}  // namespace samebits::detail
