// Loads each kernel once.
#include "runtime/cuda/kernel.hpp"

#include <mutex>

#include "runtime/cuda/cache.hpp"
#include "runtime/cuda/device.hpp"

namespace samebits::detail::cuda {
namespace {

// The kernel for `name`, which `load(kernel)` fills in the first time. Threads that want the same
// kernel wait for one of them, and those that want others go ahead.
template <class Name, class Load>
const Kernel& load_once(const Name& name, int device, Load load) {
  struct Slot {
    std::mutex loading;
    bool loaded = false;
    Kernel kernel;
  };
  static std::mutex mutex;
  // Never destroyed, since other threads may still run when statics are.
  static auto& slots = *new std::map<std::pair<int, Name>, Slot>;
  Slot& slot = (std::lock_guard(mutex), slots[{device, name}]);
  const std::lock_guard lock(slot.loading);
  if (!slot.loaded) {
    gpu_at(device);
    const InContext current(device);
    const BesideCaptures beside;
    slot.kernel.device = device;
    load(slot.kernel);
    slot.loaded = true;
  }
  return slot.kernel;
}

}  // namespace

const Kernel& load_kernel(const KernelSource& source, int device) {
  return load_once(source.name, device, [&](Kernel& kernel) {
    const int architecture = architecture_of(device);
    const Binary binary = cached_or_compiled(source, architecture).binary;
    CUlibrary library = nullptr;
    check(driver().cuLibraryLoadData(&library, binary.cubin.data(), nullptr, nullptr, 0, nullptr,
                                     nullptr, 0),
          "load a kernel (the driver may be older than the NVRTC that compiled it)");
    check(driver().cuLibraryGetKernel(&kernel.handle, library, binary.symbol.c_str()),
          "find a kernel");
    kernel.dependent_launch = architecture >= 90;
  });
}

const Kernel& built_in_kernel(const void* function, int device) {
  return load_once(function, device, [&](Kernel& kernel) {
    cudaFuncAttributes code{};
    check(cudaFuncGetAttributes(&code, function), "load samebits' kernels for this GPU");
    check(cudaGetKernel(&kernel.handle, function), "find a kernel");
    kernel.dependent_launch = code.ptxVersion >= 90;
  });
}

void Kernel::allow_large_launches() const {
  if (is_large) return;
  const Gpu& gpu = gpu_at(device);
  int declared = 0;
  check(
      driver().cuKernelGetAttribute(&declared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle, device),
      "query a kernel");
  check(driver().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      gpu.most_shared_bytes - declared, handle, device),
        "reserve shared memory");
  if (gpu.architecture >= 90) {
    check(driver().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1,
                                        handle, device),
          "allow large clusters");
  }
  is_large = true;
}

}  // namespace samebits::detail::cuda
