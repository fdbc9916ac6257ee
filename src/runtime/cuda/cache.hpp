// Keeps compiled kernels on disk, one file each.
#pragma once

#include "runtime/cuda/compiler.hpp"

namespace samebits::detail::cuda {

struct CachedBinary {
  Binary binary;
  bool is_on_disk;  // false where the cache cannot be written
};

/// A file that is missing or damaged is compiled again.
CachedBinary cached_or_compiled(const KernelSource& source, int architecture);

}  // namespace samebits::detail::cuda
