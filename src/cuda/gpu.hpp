// What a GPU can do with this build's kernels.
#pragma once

namespace samebits::detail::cuda {

/// A kernel needs leave for clusters of more blocks than this.
inline constexpr int kPortableCluster = 8;

struct Gpu {
  int multiprocessors;
  int shared_bytes;  // for one block
  bool dependent_launch;
  bool clusters;
};

/// Throws if there is no such device.
const Gpu& gpu_at(int device);

/// Any kernel, for questions whose answer is the same for all.
const void* sample_kernel();

}  // namespace samebits::detail::cuda
