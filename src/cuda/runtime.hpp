// Errors, devices and scratch, for the host code that launches kernels.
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
