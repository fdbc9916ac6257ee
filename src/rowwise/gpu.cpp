#include "rowwise/gpu.hpp"

#include "core/type_names.hpp"
#include "rowwise/api.hpp"

namespace samebits::detail {
namespace {

struct RowwiseKernel {
  Normalization kind;
  ScalingRoute route;
  DType stored;
  DType written;

  auto operator<=>(const RowwiseKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  cuda::KernelSource source() const {
    using cuda::instance;
    std::string_view epilogue;
    std::string_view op;
    visit_scaling(kind, accumulator_of(written), [&]<class Scale>(Scale) {
      epilogue = type_name<Scale>();
      op = type_name<typename Scale::Op>();
    });
    if (route == ScalingRoute::fused_rows) {
      return {{"rowwise/kernels/fused_rows.cuh"},
              instance("fuse_rows", epilogue, type_name(stored), type_name(written))};
    }
    const bool packs = route == ScalingRoute::scale_packs;
    const std::string loader =
        packs ? instance("AlignedLoader", op, type_name(stored), kPackBytes / size_of(stored))
              : instance("GeneralLoader", op);
    return {{"rowwise/kernels/scale.cuh"},
            instance("scale_rows", epilogue, loader, packs ? type_name(written) : "void")};
  }
};

}  // namespace

void cuda::normalize(const Scaling& scaling, Stream stream, Allocator* allocator,
                     const Forced& forced) {
  const int device = scaling.factors.device.index;
  ScalingPlan plan = plan_scaling(scaling, limits(device, stream), forced);
  if (plan.blocks == 0) return;
  std::shared_ptr<void> memory;
  if (plan.route != ScalingRoute::fused_rows) {
    memory = take_scratch(plan.args.rows * scaling.factor_bytes(), device, stream, allocator);
    Problem factors = scaling.factors;
    place_factors(factors, static_cast<char*>(memory.get()));
    run(factors, stream, allocator, forced);
    plan.args.factors = factors.output;
  }
  const RowwiseKernel kernel{scaling.kind, plan.route, scaling.factors.conversion.stored,
                             scaling.written};
  enqueue(kernel_for(kernel, device),
          {plan.blocks, plan.shape.x, plan.shape.y, plan.shared_bytes, plan.shape.steps},
          &plan.args, stream);
}

std::vector<cuda::KernelSource> rowwise_kernels(DType input) {
  if (!is_real(input)) return {};
  std::vector sources{cuda::probe_source()};
  for (const auto kind :
       {Normalization::softmax, Normalization::log_softmax, Normalization::rms_norm}) {
    for (const auto route :
         {ScalingRoute::fused_rows, ScalingRoute::scale_packs, ScalingRoute::scale_elements}) {
      for (const DType written : {input, accumulator_of(input)}) {
        sources.push_back(RowwiseKernel{kind, route, input, written}.source());
      }
    }
  }
  return sources;
}

}  // namespace samebits::detail
