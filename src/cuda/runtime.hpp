// Errors, devices, events and captures, for the host code that launches kernels.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/launch.hpp"

namespace samebits::detail::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // reported here, so it must not surface again in the caller's own checks
  throw CudaError(std::string("CUDA failed to ") + action + ": " + cudaGetErrorString(status) +
                  " (" + cudaGetErrorName(status) + ")");
}

class OnDevice {
 public:
  explicit OnDevice(int device) : device_(device) {
    check(cudaGetDevice(&previous_), "find the current device");
    if (previous_ != device_) check(cudaSetDevice(device_), "select the device");
  }
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }

 private:
  int device_;
  int previous_ = 0;
};

/// By default, a graph capture in any thread forbids all threads to allocate or to wait, and is
/// lost if one tries. This lifts that for calls that touch no captured stream.
class BesideCaptures {
 public:
  BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  ~BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

using Event = std::shared_ptr<CUevent_st>;

inline Event record_event(Stream stream) {
  cudaEvent_t created = nullptr;
  check(cudaEventCreateWithFlags(&created, cudaEventDisableTiming), "create an event");
  Event event(created, cudaEventDestroy);
  check(cudaEventRecord(created, stream), "record an event");
  return event;
}

struct Launch {
  const void* kernel;
  int64_t blocks;
  dim3 threads;
  int shared_bytes = 0;
  int cluster_blocks = 1;
  int block_rows = 1;
};

/// Queues a kernel that takes one argument and starts with `begin_pass`, on the current device.
void enqueue(const Launch& launch, const void* argument, int device, Stream stream);

template <class Args>
void enqueue(void (*kernel)(Args), int64_t blocks, dim3 threads, const Args& args, int device,
             Stream stream) {
  if (blocks > 0)
    enqueue({reinterpret_cast<const void*>(kernel), blocks, threads}, &args, device, stream);
}

}  // namespace samebits::detail::cuda
