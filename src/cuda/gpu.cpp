#include "cuda/gpu.hpp"

#include <cuda.h>
#include <dlfcn.h>

#include <map>
#include <mutex>

#include "cuda/runtime.hpp"

namespace samebits::detail::cuda {
namespace {

// The runtime has no calls for contexts. It has loaded the driver by the time these are needed.
struct Driver {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY);
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library, name));
  }

  decltype(cuStreamGetCtx)* context_of = find<decltype(cuStreamGetCtx)>("cuStreamGetCtx");
  decltype(cuCtxGetId)* id_of = find<decltype(cuCtxGetId)>("cuCtxGetId");
  // Null in drivers that are too old to divide a GPU.
  decltype(cuCtxGetDevResource)* share_of =
      find<decltype(cuCtxGetDevResource)>("cuCtxGetDevResource");
};

void check(CUresult status, const char* action) {
  cuda::check(static_cast<cudaError_t>(status), action);
}
using cuda::check;

// Asks on behalf of the most demanding block that the planner makes.
int largest_cluster(int shared_bytes, Stream stream) {
  const void* kernel = sample_kernel();
  const cudaLaunchConfig_t config{.gridDim = dim3(2 * kPortableCluster),
                                  .blockDim = dim3(kMaxThreads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(shared_bytes),
                                  .stream = stream,
                                  .attrs = nullptr,
                                  .numAttrs = 0};
  int blocks = 1;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
        "reserve shared memory");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
        "allow large clusters");
  check(cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config),
        "query the size of clusters");
  return floor_pow2(blocks, 2 * kPortableCluster);
}

}  // namespace

const Gpu& gpu_at(int device) {
  struct Probed : Gpu {
    std::once_flag once;
  };
  // Never destroyed, since other threads may still run when statics are.
  static auto& gpus = *new std::vector<Probed>([] {
    int count = 0;
    check(cudaGetDeviceCount(&count), "find a GPU");
    return static_cast<std::size_t>(count);
  }());
  if (device < 0 || device >= std::ssize(gpus)) {
    throw std::invalid_argument("there is no device cuda:" + std::to_string(device));
  }
  Probed& gpu = gpus[device];
  std::call_once(gpu.once, [&] {
    const OnDevice current(device);
    check(cudaDeviceGetAttribute(&gpu.multiprocessors, cudaDevAttrMultiProcessorCount, device),
          "query the device");
    // Code built for an older GPU runs on a newer one too, but does not wait for its predecessor.
    cudaFuncAttributes code{};
    check(cudaFuncGetAttributes(&code, sample_kernel()), "load samebits' kernels for this GPU");
    gpu.dependent_launch = gpu.clusters = code.ptxVersion >= 90;
    gpu.shared_bytes = code.ptxVersion >= 80 ? 96 << 10 : kMaxSharedBytes;
  });
  return gpu;
}

GpuLimits limits(int device, Stream stream) {
  const Gpu& gpu = gpu_at(device);
  static const Driver driver;
  const OnDevice current(device);
  CUcontext context = nullptr;
  if (driver.context_of(stream, &context) != CUDA_SUCCESS) {
    // A new thread has no context until the runtime gives it one.
    check(cudaSetDevice(device), "select the device");
    check(driver.context_of(stream, &context), "find the stream's context");
  }
  unsigned long long id = 0;
  check(driver.id_of(context, &id), "identify the stream's context");

  thread_local std::map<std::pair<CUcontext, unsigned long long>, GpuLimits> known;
  if (const auto found = known.find({context, id}); found != known.end()) return found->second;
  GpuLimits limits{gpu.multiprocessors,
                   gpu.clusters ? largest_cluster(gpu.shared_bytes, stream) : 1, gpu.shared_bytes};
  if (driver.share_of != nullptr) {
    CUdevResource share{};
    check(driver.share_of(context, &share, CU_DEV_RESOURCE_TYPE_SM), "count the multiprocessors");
    limits.multiprocessors = static_cast<int>(share.sm.smCount);
  }
  return known[{context, id}] = limits;
}

}  // namespace samebits::detail::cuda
