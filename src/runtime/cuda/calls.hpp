// Thin wrappers of CUDA's runtime calls, for the few files that include its headers.
#pragma once

#include <cuda_runtime_api.h>

#include "runtime/cuda/api.hpp"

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

/// A kernel that nvcc compiled with the library, as `enqueue` takes it.
const Kernel& built_in_kernel(const void* function, int device);

}  // namespace samebits::detail::cuda
