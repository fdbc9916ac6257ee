#include "cuda/launch.hpp"

#include <array>
#include <memory>
#include <utility>

#include "cuda/gpu.hpp"
#include "cuda/kernels.hpp"
#include "cuda/runtime.hpp"

namespace samebits {

bool built_with_cuda() { return true; }

namespace detail::cuda {
namespace {

const void* kernel_for(int operation, Route route, DType stored) {
  static constexpr auto kFinders = []<int... Shard>(std::integer_sequence<int, Shard...>) {
    return std::array{&find_kernel<Shard>...};
  }
  (std::make_integer_sequence<int, kShards>{});
  return kFinders[operation % kShards](operation, route, stored);
}

void launch_pass(const Problem& problem, const Pass& pass, char* scratch, Stream stream) {
  KernelArgs args = pass.args;
  if (reads_states(pass.route)) args.source.data = scratch + pass.scratch_read;
  if (args.sink.partial) args.sink.data = scratch + pass.scratch_written;
  args.sink.partial |= problem.keeps_states;

  if (pass.followed) args.followed = scratch;

  enqueue({kernel_for(problem.operation.index, pass.route, problem.conversion.stored), pass.blocks,
           dim3(pass.shape.x, pass.shape.y), pass.shared_bytes},
          &args, problem.device.index, stream);
}

}  // namespace

const void* sample_kernel() { return kernel_for(0, Route::combine, DType{}); }

void enqueue(const Launch& launch, const void* argument, int device, Stream stream) {
  const Gpu& gpu = gpu_at(device);
  if (launch.shared_bytes > kMaxSharedBytes) {
    check(cudaFuncSetAttribute(launch.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               gpu.shared_bytes),
          "reserve shared memory");
  }
  if (launch.cluster_blocks > kPortableCluster) {
    check(cudaFuncSetAttribute(launch.kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
          "allow large clusters");
  }
  cudaLaunchAttribute attributes[2]{};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {static_cast<unsigned>(launch.cluster_blocks), 1, 1};
  const cudaLaunchConfig_t config{
      .gridDim = dim3(static_cast<unsigned>(launch.blocks), launch.block_rows),
      .blockDim = launch.threads,
      .dynamicSmemBytes = static_cast<std::size_t>(launch.shared_bytes),
      .stream = stream,
      .attrs = attributes,
      .numAttrs = launch.cluster_blocks > 1 ? 2U
                  : gpu.dependent_launch    ? 1U
                                            : 0U};
  void* parameters[] = {const_cast<void*>(argument)};
  check(cudaLaunchKernelExC(&config, launch.kernel, parameters), "launch a kernel");
}

void launch(const Problem& problem, const Plan& plan, Stream stream, Allocator* allocator) {
  const int device = problem.device.index;

  const OnDevice current(device);

  const auto scratch = take_scratch(plan.scratch_bytes, device, stream, allocator);
  auto* address = static_cast<char*>(scratch.get());
  for (const Pass& pass : plan.passes) launch_pass(problem, pass, address, stream);
}

bool is_capturing(Stream stream) {
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(stream, &capture), "query the stream");
  return capture != cudaStreamCaptureStatusNone;
}

void synchronize(int device, Stream stream) {
  const OnDevice current(device);
  const BesideCaptures beside;
  check(cudaStreamSynchronize(stream), "finish a reduction");
}

}  // namespace detail::cuda
}  // namespace samebits
