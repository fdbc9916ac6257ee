// The GPU planner of sweeps. Pure host code.
#pragma once

#include "runtime/cuda/api.hpp"
#include "sweep/api.hpp"

namespace samebits::detail {

enum class SweepRoute : std::uint8_t { rows, fused_rows, columns, combine, elements };
inline constexpr const char* kSweepRouteNames[] = {
    "sweep_rows", "sweep_fused_rows", "sweep_columns", "sweep_combine", "sweep_elements"};

/// All the template arguments of a kernel. It has no padding, so its bytes compare it.
struct SweepKernel {
  SweepRoute route;
  DType accumulator;
  std::int8_t row_formula, element_formula;
  std::uint8_t first_element_operand;
  std::uint8_t inner_axes, outer_axes;  // a pack lies along the first of the inner ones
  std::uint8_t width, loads, lanes;
  bool team, ragged;
  struct Operand {
    Access access;
    DType stored;
    std::uint16_t varying;
  } operands[kMaxSweepOperands];

  std::strong_ordering operator<=>(const SweepKernel& other) const {
    return std::memcmp(this, &other, sizeof other) <=> 0;
  }
  cuda::KernelSource source() const;
};
static_assert(std::has_unique_object_representations_v<SweepKernel>);

struct SweepPass {
  SweepKernel kernel;
  cuda::Launch launch;
  SweepArgs<kMaxMergedAxes> args;
};

/// Up to three passes, in order.
struct SweepPlan {
  int count = 0;
  SweepPass passes[3];
};

/// Takes the scratch that the passes need from `workspace`, and notes it in `problem`.
void plan_sweep(SweepProblem& problem, const GpuLimits& gpu, Workspace& workspace, SweepPlan& plan);

}  // namespace samebits::detail
