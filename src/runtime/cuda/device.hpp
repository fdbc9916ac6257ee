// What does not change about a GPU.
#pragma once

namespace samebits::detail::cuda {

struct Gpu {
  int architecture;  // 90 for sm_90
  int multiprocessors;
  int shared_bytes, most_shared_bytes;  // as in GpuLimits
};

/// Throws if there is no such device.
const Gpu& gpu_at(int device);

}  // namespace samebits::detail::cuda
