// The calls of CUDA's driver that its runtime lacks, in version 12.4. They are found at run time,
// so the library also loads where there is no driver.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include "runtime/cuda/calls.hpp"

namespace samebits::detail::cuda {

inline void check(CUresult status, const char* action) {
  check(static_cast<cudaError_t>(status), action);  // the two share their numbers
}

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member
#define SAMEBITS_DRIVER_CALL(name) \
  decltype(::name)* name = reinterpret_cast<decltype(::name)*>(dlsym(library, #name))
// NOLINTEND(bugprone-macro-parentheses)

struct Driver {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY);
  SAMEBITS_DRIVER_CALL(cuCtxGetCurrent);
  SAMEBITS_DRIVER_CALL(cuCtxGetDevResource);  // null in drivers too old to divide a GPU
  SAMEBITS_DRIVER_CALL(cuCtxGetId);
  SAMEBITS_DRIVER_CALL(cuKernelGetAttribute);
  SAMEBITS_DRIVER_CALL(cuKernelSetAttribute);
  SAMEBITS_DRIVER_CALL(cuLaunchKernelEx);
  SAMEBITS_DRIVER_CALL(cuLibraryGetKernel);
  SAMEBITS_DRIVER_CALL(cuLibraryLoadData);
  SAMEBITS_DRIVER_CALL(cuOccupancyMaxPotentialClusterSize);
  SAMEBITS_DRIVER_CALL(cuStreamGetCtx);
  SAMEBITS_DRIVER_CALL(cuTensorMapEncodeTiled);
};

#undef SAMEBITS_DRIVER_CALL

/// Only for use after a runtime call has succeeded, which shows that there is a driver.
inline const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

/// As OnDevice, for the driver's calls. They need a context, which a new thread does not have yet.
class InContext : OnDevice {
 public:
  explicit InContext(int device) : OnDevice(device) {
    CUcontext context = nullptr;
    driver().cuCtxGetCurrent(&context);
    if (context == nullptr) check(cudaSetDevice(device), "select the device");
  }
};

}  // namespace samebits::detail::cuda
