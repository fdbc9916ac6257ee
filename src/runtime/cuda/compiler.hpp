// Compiles kernels with NVRTC. None of this needs a GPU.
#pragma once

#include "runtime/cuda/source.hpp"

namespace samebits::detail::cuda {

struct Binary {
  std::string symbol;
  std::string cubin;
};

/// All that decides a kernel's binary: its name, the sources, the flags, the compiler and the
/// architecture. It holds no path, and does not load the compiler.
std::string compilation_key(const KernelSource& source, int architecture);

Binary compile(const KernelSource& source, int architecture);

}  // namespace samebits::detail::cuda
