// A kernel that is loaded for one device.
#pragma once

#include <atomic>

#include "runtime/cuda/driver.hpp"

namespace samebits::detail::cuda {

/// A kernel needs leave for clusters of more blocks than this.
inline constexpr int kPortableCluster = 8;

struct Kernel {
  CUkernel handle = nullptr;
  int device = 0;
  /// Whether its code waits for the kernel before it, and so may be launched early. Code that was
  /// built for an older GPU also runs on a newer one, but does not wait.
  bool dependent_launch = false;
  mutable std::atomic<bool> is_large = false;

  /// The driver takes a kernel for a function, in the context of the stream.
  CUfunction function() const { return reinterpret_cast<CUfunction>(handle); }
  /// Allows more shared memory and larger clusters than every kernel may have.
  void allow_large_launches() const;
};

}  // namespace samebits::detail::cuda
