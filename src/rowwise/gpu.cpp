// Names the kernels of row-wise operations, and launches them as the plan says.
#include "rowwise/gpu.hpp"

#include "ops/loader_name.hpp"
#include "rowwise/api.hpp"
#include "rowwise/sweeps.hpp"

namespace samebits::detail {
namespace {

struct RowwiseKernel {
  RowwiseKind kind;
  RowwiseRoute route;
  cuda::LoaderName loader;
  DType written;

  auto operator<=>(const RowwiseKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  cuda::KernelSource source() const {
    using cuda::instance;
    std::string_view epilogue;
    std::string_view op;
    visit_epilogue(kind, accumulator_of(written), [&]<class Epilogue>(Epilogue) {
      epilogue = type_name<Epilogue>();
      op = type_name<typename Epilogue::Op>();
    });
    if (route == RowwiseRoute::fused_rows) {
      return {{"rowwise/kernels/fused_rows.cuh"},
              instance("fuse_rows", epilogue, type_name(loader.stored), type_name(written))};
    }
    const bool packs = route == RowwiseRoute::scale_packs;
    return {{"rowwise/kernels/scale.cuh"},
            instance("scale_rows", epilogue, loader.for_operation(op),
                     packs ? type_name(written) : "void")};
  }
};

cuda::LoaderName whole_packs(DType stored) {
  return cuda::LoaderName::of_packs(stored, kPackBytes / size_of(stored));
}

}  // namespace

void cuda::normalize(const RowwiseProblem& problem, Stream stream, Allocator* allocator,
                     const Forced& forced) {
  const int device = problem.factors.device.index;
  RowwisePlan plan = plan_rowwise(problem, limits(device, stream), forced);
  if (plan.blocks == 0) return;
  if (plan.by_sweep) return sweep_softmax(problem, stream, allocator);
  std::shared_ptr<void> memory;
  if (plan.route != RowwiseRoute::fused_rows) {
    memory = take_scratch(plan.args.rows * problem.factor_bytes(), device, stream, allocator);
    Problem factors = problem.factors;
    place_factors(factors, static_cast<char*>(memory.get()));
    run(factors, stream, allocator, forced);
    plan.args.factors = factors.output;
  }
  const LoaderName loader = plan.route == RowwiseRoute::scale_elements
                                ? LoaderName::of_elements(plan.args.source)
                                : whole_packs(plan.args.source.conversion.stored);
  const RowwiseKernel kernel{problem.kind, plan.route, loader, problem.written};
  enqueue(kernel_for(kernel, device),
          {plan.blocks, plan.shape.x, plan.shape.y, plan.shared_bytes, plan.shape.steps},
          &plan.args, stream);
}

std::vector<cuda::KernelSource> rowwise_kernels(DType input) {
  if (!is_real(input)) return {};
  std::vector sources = softmax_sweep_kernels(input);
  sources.push_back(cuda::probe_source());
  for (const auto kind : {RowwiseKind::softmax, RowwiseKind::log_softmax, RowwiseKind::rms_norm}) {
    for (const DType written : {input, accumulator_of(input)}) {
      for (const auto route : {RowwiseRoute::fused_rows, RowwiseRoute::scale_packs}) {
        sources.push_back(RowwiseKernel{kind, route, whole_packs(input), written}.source());
      }
      for (const cuda::LoaderName loader : cuda::element_loaders(input)) {
        sources.push_back(
            RowwiseKernel{kind, RowwiseRoute::scale_elements, loader, written}.source());
      }
    }
  }
  return sources;
}

}  // namespace samebits::detail
