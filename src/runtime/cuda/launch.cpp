// Queues work on a stream.
#include "runtime/cuda/kernel.hpp"

namespace samebits {

bool built_with_cuda() { return true; }

namespace detail::cuda {

void enqueue(const Kernel& kernel, const Launch& launch, const void* argument, Stream stream) {
  if (launch.blocks == 0) return;
  const InContext current(kernel.device);
  if (launch.shared_bytes > kMaxSharedBytes || launch.cluster_blocks > kPortableCluster) {
    kernel.allow_large_launches();
  }
  CUlaunchAttribute attributes[2]{};
  unsigned count = 0;
  if (kernel.dependent_launch) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (launch.cluster_blocks > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {static_cast<unsigned>(launch.cluster_blocks), 1, 1};
  }
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(launch.blocks),
                              .gridDimY = static_cast<unsigned>(launch.block_rows),
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(launch.threads_x),
                              .blockDimY = static_cast<unsigned>(launch.threads_y),
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
                              .hStream = stream,
                              .attrs = attributes,
                              .numAttrs = count};
  void* parameters[] = {const_cast<void*>(argument)};
  check(driver().cuLaunchKernelEx(&config, kernel.function(), parameters, nullptr),
        "launch a kernel");
}

void run_now(const Kernel& kernel, const Launch& launch, const void* argument) {
  const OnDevice current(kernel.device);
  const BesideCaptures beside;
  cudaStream_t created = nullptr;
  check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "create a stream");
  const std::shared_ptr<CUstream_st> stream(created, cudaStreamDestroy);
  enqueue(kernel, launch, argument, created);
  check(cudaStreamSynchronize(created), "run a kernel");
}

void copy(void* to, const void* from, std::size_t bytes, int device, Stream stream) {
  const OnDevice current(device);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream), "copy an array");
}

void clear(void* memory, std::size_t bytes, int device, Stream stream) {
  const OnDevice current(device);
  check(cudaMemsetAsync(memory, 0, bytes, stream), "clear an array");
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
