// Names the kernels of a sweep, and launches them as the plan says.
#include "sweep/gpu.hpp"

#include <span>

#include "core/type_names.hpp"
#include "sweep/plan.hpp"

namespace samebits::detail {
namespace {

using cuda::instance;

constexpr GpuLimits kLargeGpu{132, 16, kMaxSharedBytes};
constexpr const char* kAccessNames[] = {"constant", "carried", "one_hot", "single",
                                        "packed",   "shifted", "strided", "unaligned"};

// Spells out the types of consecutive operands.
class OperandNames {
 public:
  OperandNames(const SweepKernel& kernel, int first) : kernel_(kernel), next_(first) {}

  /// Each name follows a comma.
  std::string list(int count, int width) {
    std::string text;
    for (const int end = next_ + count; next_ < end; ++next_) {
      const auto [access, stored, varying] = kernel_.operands[next_];
      text += ", " + instance("OperandPack", next_,
                              std::string("Access::") + kAccessNames[static_cast<int>(access)],
                              type_name(stored), varying, width);
    }
    return text;
  }
  std::string inputs(int count, int width) {
    return instance("Inputs", std::string(type_name(kernel_.accumulator)) + list(count, width));
  }

 private:
  const SweepKernel& kernel_;
  int next_;
};

std::string row_stage(const SweepKernel& kernel) {
  std::string text;
  visit_formula(RowFormulas{}, kernel.row_formula, [&]<class Formula>(Formula) {
    const int skipped = kernel.route == SweepRoute::combine ? Formula::kInputs : 0;
    OperandNames names(kernel, kStatesOperand + 1 + skipped);
    const std::string inputs = names.inputs(Formula::kInputs - skipped, kernel.width);
    const std::string row_inputs = names.inputs(Formula::kRowInputs, 1);
    text = instance("RowStage", type_name<Formula>(), type_name(kernel.accumulator), inputs,
                    row_inputs + names.list(Formula::kResults, 1));
  });
  return text;
}

std::string element_stage(const SweepKernel& kernel) {
  std::string text;
  visit_formula(ElementFormulas{}, kernel.element_formula, [&]<class Formula>(Formula) {
    OperandNames names(kernel, kernel.first_element_operand);
    const std::string inputs = names.inputs(Formula::kInputs, kernel.width);
    text = instance("ElementStage", type_name<Formula>(), type_name(kernel.accumulator),
                    kernel.width, inputs + names.list(1, kernel.width));
  });
  return text;
}

}  // namespace

cuda::KernelSource SweepKernel::source() const {
  if (route == SweepRoute::elements) {
    return {{"sweep/kernels/elements.cuh"},
            instance("sweep_elements", inner_axes, width, loads, ragged, element_stage(*this))};
  }
  if (route == SweepRoute::combine) {
    return {{"sweep/kernels/columns.cuh"}, instance("sweep_combine", inner_axes, row_stage(*this))};
  }
  if (route == SweepRoute::columns) {
    return {{"sweep/kernels/columns.cuh"},
            instance("sweep_columns", inner_axes, outer_axes, width, loads, row_stage(*this))};
  }
  return {
      {"sweep/kernels/rows.cuh"},
      instance("sweep_rows",
               instance("RowsShape", inner_axes, outer_axes, width, loads, lanes, team, ragged),
               row_stage(*this), route == SweepRoute::fused_rows ? element_stage(*this) : "void")};
}

void cuda::sweep(SweepProblem& problem, Workspace& workspace) {
  const int device = workspace.device.index;
  SweepPlan plan;
  plan_sweep(problem, is_dry_run() ? kLargeGpu : limits(device, workspace.stream), workspace, plan);
  const std::span passes(plan.passes, plan.count);
  if (sweep_log != nullptr) {
    for (const SweepPass& pass : passes) {
      log_route(kSweepRouteNames[static_cast<int>(pass.kernel.route)]);
      sweep_log->kernels.push_back(pass.kernel.source());
    }
    if (sweep_log->dry) return;
  }
  for (const SweepPass& pass : passes)
    enqueue(kernel_for(pass.kernel, device), pass.launch, &pass.args, workspace.stream);
}

}  // namespace samebits::detail
