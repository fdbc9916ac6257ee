// Instantiates and launches the kernels of softmax, log_softmax and rms_norm.
#include "cuda/fused_rows.cuh"
#include "cuda/launch.hpp"
#include "cuda/runtime.hpp"

namespace samebits::detail::cuda {
namespace {

using Kernel = void (*)(ScalingArgs);

template <class Scale>
Kernel kernel_of(ScalingRoute route, DType stored, DType written) {
  using Op = typename Scale::Op;
  Kernel kernel = scale_rows<Scale, GeneralLoader<Op>, void>;
  if (route == ScalingRoute::scale_elements) return kernel;
  visit_type(typename Op::Outputs{}, stored, [&]<class In>(In) {
    visit_type(typename Op::Outputs{}, written, [&]<class Out>(Out) {
      if constexpr (is_tuned_scaling(kDTypeOf<In>, kDTypeOf<Out>)) {
        kernel = route == ScalingRoute::fused_rows
                     ? fuse_rows<Scale, In, Out>
                     : scale_rows<Scale, AlignedLoader<Op, In, kPackBytes / sizeof(In)>, Out>;
      }
    });
  });
  return kernel;
}

}  // namespace

void normalize(const Scaling& scaling, Stream stream, Allocator* allocator, const Forced& forced) {
  const int device = scaling.factors.device.index;
  const GpuLimits gpu = limits(device, stream);
  ScalingPlan plan = plan_scaling(scaling, gpu, forced);
  if (plan.blocks == 0) return;
  const OnDevice current(device);
  Kernel kernel = nullptr;
  visit_scaling(scaling.kind, scaling.factors.written, [&]<class Scale>(Scale) {
    kernel = kernel_of<Scale>(plan.route, scaling.factors.conversion.stored, scaling.written);
  });

  std::shared_ptr<void> memory;
  if (plan.route != ScalingRoute::fused_rows) {
    memory = take_scratch(plan.args.rows * scaling.factor_bytes(), device, stream, allocator);
    Problem factors = scaling.factors;
    place_factors(factors, static_cast<char*>(memory.get()));
    launch(factors, make_plan(factors, gpu.multiprocessors, forced), stream, allocator);
    plan.args.factors = factors.output;
  }
  enqueue({reinterpret_cast<const void*>(kernel), plan.blocks, dim3(plan.shape.x, plan.shape.y),
           plan.shared_bytes, plan.shape.steps},
          &plan.args, device, stream);
}

}  // namespace samebits::detail::cuda
