#include "runtime/cuda/device.hpp"

#include <bit>
#include <vector>

#include "runtime/cuda/kernel.hpp"

namespace samebits::detail::cuda {
namespace {

// Asks on behalf of the most demanding block that a planner makes.
int largest_cluster(int device, Stream stream) {
  const Gpu& gpu = gpu_at(device);
  if (gpu.architecture < 90) return 1;
  const Kernel& probe = load_kernel(probe_source(), device);
  probe.allow_large_launches();
  constexpr unsigned kMost = 2 * kPortableCluster;
  const CUlaunchConfig config{
      kMost, 1, 1, kMaxThreads, 1, 1, static_cast<unsigned>(gpu.shared_bytes), stream, nullptr, 0};
  const InContext context(device);
  int blocks = 1;
  check(driver().cuOccupancyMaxPotentialClusterSize(&blocks, probe.function(), &config),
        "query the size of clusters");
  return static_cast<int>(std::bit_floor(std::clamp<unsigned>(blocks, 1, kMost)));
}

// The limits of the stream's context. Its clusters are 0 until someone asks for them.
GpuLimits& known_limits(int device, Stream stream) {
  const Gpu& gpu = gpu_at(device);
  const InContext current(device);
  CUcontext context = nullptr;
  unsigned long long id = 0;  // a new context may get an old one's address, but not its id
  check(driver().cuStreamGetCtx(stream, &context), "find the stream's context");
  check(driver().cuCtxGetId(context, &id), "identify the stream's context");

  thread_local std::map<std::pair<CUcontext, unsigned long long>, GpuLimits> known;
  if (const auto found = known.find({context, id}); found != known.end()) return found->second;
  GpuLimits limits{gpu.multiprocessors, 0, gpu.shared_bytes, gpu.most_shared_bytes,
                   gpu.architecture};
  if (driver().cuCtxGetDevResource != nullptr) {
    CUdevResource share{};
    check(driver().cuCtxGetDevResource(context, &share, CU_DEV_RESOURCE_TYPE_SM),
          "count the multiprocessors");
    limits.multiprocessors = static_cast<int>(share.sm.smCount);
  }
  return known[{context, id}] = limits;
}

std::vector<Gpu> find_gpus() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a GPU");
  std::vector<Gpu> gpus;
  for (int device = 0; device < count; ++device) {
    const auto attribute = [&](cudaDeviceAttr which) {
      int value = 0;
      check(cudaDeviceGetAttribute(&value, which, device), "query the device");
      return value;
    };
    const int architecture = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                             attribute(cudaDevAttrComputeCapabilityMinor);
    gpus.push_back({architecture, attribute(cudaDevAttrMultiProcessorCount),
                    architecture >= 80 ? 96 << 10 : kMaxSharedBytes,
                    attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)});
  }
  return gpus;
}

}  // namespace

const Gpu& gpu_at(int device) {
  // Never destroyed, since other threads may still run when statics are.
  static const auto& gpus = *new std::vector(find_gpus());
  if (device < 0 || device >= std::ssize(gpus)) {
    throw std::invalid_argument("there is no device cuda:" + std::to_string(device));
  }
  return gpus[device];
}

int architecture_of(int device) { return gpu_at(device).architecture; }

int multiprocessors(int device, Stream stream) {
  return known_limits(device, stream).multiprocessors;
}

GpuLimits limits(int device, Stream stream) {
  GpuLimits& known = known_limits(device, stream);
  if (known.cluster_blocks == 0) known.cluster_blocks = largest_cluster(device, stream);
  return known;
}

}  // namespace samebits::detail::cuda
