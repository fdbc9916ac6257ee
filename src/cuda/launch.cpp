#include "cuda/launch.hpp"

#include <array>
#include <memory>
#include <mutex>
#include <utility>

#include "cuda/kernels.hpp"
#include "cuda/runtime.hpp"

namespace samebits {

bool built_with_cuda() { return true; }

namespace detail::cuda {
namespace {

constexpr int kPortableCluster = 8;

const void* kernel_for(int operation, Route route, DType stored) {
  static constexpr auto kFinders = []<int... Shard>(std::integer_sequence<int, Shard...>) {
    return std::array{&find_kernel<Shard>...};
  }
  (std::make_integer_sequence<int, kShards>{});
  return kFinders[operation % kShards](operation, route, stored);
}

// The default pool gives its memory back at every synchronisation; this one keeps some.
class Pool final : public Allocator {
 public:
  explicit Pool(int device) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    uint64_t kept_bytes = 64 << 20;
    // The first call may come during a graph capture, which would otherwise forbid this.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    cudaError_t status = cudaMemPoolCreate(&pool_, &properties);
    if (status == cudaSuccess) {
      status = cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
    }
    cudaThreadExchangeStreamCaptureMode(&mode);
    check(status, "create a memory pool");
  }

  void* allocate(std::size_t bytes, Stream stream) override {
    void* memory = nullptr;
    check(cudaMallocFromPoolAsync(&memory, bytes, pool_, stream), "allocate scratch");
    return memory;
  }
  void deallocate(void* memory, std::size_t /*bytes*/, Stream stream) noexcept override {
    cudaFreeAsync(memory, stream);
  }

 private:
  cudaMemPool_t pool_ = nullptr;
};

struct Gpu {
  std::once_flag probed;
  GpuLimits limits{};
  bool dependent_launch = false;
  std::once_flag pooled;
  std::optional<Pool> pool;
};

// Asks on behalf of the most demanding block that the planner makes.
int largest_cluster(const GpuLimits& limits) {
  const void* kernel = kernel_for(0, Route::combine, DType{});
  const cudaLaunchConfig_t config{.gridDim = dim3(2 * kPortableCluster),
                                  .blockDim = dim3(kMaxThreads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(limits.shared_bytes),
                                  .stream = nullptr,
                                  .attrs = nullptr,
                                  .numAttrs = 0};
  int blocks = 1;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             limits.shared_bytes),
        "reserve shared memory");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
        "allow large clusters");
  check(cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config),
        "query the size of clusters");
  return floor_pow2(blocks, 2 * kPortableCluster);
}

Gpu& gpu_at(int device) {
  static std::vector<Gpu> gpus([] {
    int count = 0;
    check(cudaGetDeviceCount(&count), "find a GPU");
    return static_cast<std::size_t>(count);
  }());
  if (device < 0 || device >= std::ssize(gpus)) {
    throw std::invalid_argument("there is no device cuda:" + std::to_string(device));
  }
  Gpu& gpu = gpus[device];
  std::call_once(gpu.probed, [&] {
    const OnDevice current(device);
    check(
        cudaDeviceGetAttribute(&gpu.limits.multiprocessors, cudaDevAttrMultiProcessorCount, device),
        "query the device");
    // Code built for an older GPU runs on a newer one too, but does not wait for its predecessor.
    cudaFuncAttributes code{};
    check(cudaFuncGetAttributes(&code, kernel_for(0, Route::combine, DType{})),
          "load samebits' kernels for this GPU");
    gpu.dependent_launch = code.ptxVersion >= 90;
    gpu.limits.shared_bytes = code.ptxVersion >= 80 ? 96 << 10 : kMaxSharedBytes;
    gpu.limits.cluster_blocks = code.ptxVersion >= 90 ? largest_cluster(gpu.limits) : 1;
  });
  return gpu;
}

Allocator& pool_of(int device) {
  Gpu& gpu = gpu_at(device);
  std::call_once(gpu.pooled, [&] { gpu.pool.emplace(device); });
  return *gpu.pool;
}

void launch_pass(const Problem& problem, const Pass& pass, char* scratch, Stream stream) {
  KernelArgs args = pass.args;
  if (reads_states(pass.route)) args.source.data = scratch + pass.scratch_read;
  if (args.sink.partial) args.sink.data = scratch + pass.scratch_written;
  args.sink.partial |= problem.keeps_states;

  if (pass.followed) args.followed = scratch;

  enqueue({kernel_for(problem.operation.index, pass.route, problem.conversion.stored), pass.blocks,
           dim3(pass.shape.x, pass.shape.y), pass.shared_bytes},
          &args, problem.device.index, stream);
}

}  // namespace

GpuLimits limits(int device) { return gpu_at(device).limits; }

void enqueue(const Launch& launch, const void* argument, int device, Stream stream) {
  const Gpu& gpu = gpu_at(device);
  if (launch.shared_bytes > kMaxSharedBytes) {
    check(cudaFuncSetAttribute(launch.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               gpu.limits.shared_bytes),
          "reserve shared memory");
  }
  if (launch.cluster_blocks > kPortableCluster) {
    check(cudaFuncSetAttribute(launch.kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
          "allow large clusters");
  }
  cudaLaunchAttribute attributes[2]{};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {static_cast<unsigned>(launch.cluster_blocks), 1, 1};
  const cudaLaunchConfig_t config{
      .gridDim = dim3(static_cast<unsigned>(launch.blocks), launch.block_rows),
      .blockDim = launch.threads,
      .dynamicSmemBytes = static_cast<std::size_t>(launch.shared_bytes),
      .stream = stream,
      .attrs = attributes,
      .numAttrs = launch.cluster_blocks > 1 ? 2U
                  : gpu.dependent_launch    ? 1U
                                            : 0U};
  void* parameters[] = {const_cast<void*>(argument)};
  check(cudaLaunchKernelExC(&config, launch.kernel, parameters), "launch a kernel");
}

std::shared_ptr<void> take_scratch(std::size_t bytes, int device, Stream stream,
                                   Allocator* allocator) {
  if (bytes == 0) return nullptr;
  if (allocator == nullptr) allocator = &pool_of(device);
  void* memory = allocator->allocate(bytes, stream);
  if (memory == nullptr) throw std::bad_alloc();
  std::shared_ptr<void> scratch(memory,
                                [=](void* at) { allocator->deallocate(at, bytes, stream); });
  if (reinterpret_cast<std::uintptr_t>(memory) % kPackBytes != 0) {
    throw std::invalid_argument("the allocator returned memory that is not aligned to 16 bytes");
  }
  return scratch;
}

void launch(const Problem& problem, const Plan& plan, Stream stream, Allocator* allocator) {
  const int device = problem.device.index;

  const OnDevice current(device);

  const auto scratch = take_scratch(plan.scratch_bytes, device, stream, allocator);
  auto* address = static_cast<char*>(scratch.get());
  for (const Pass& pass : plan.passes) launch_pass(problem, pass, address, stream);
}

void synchronize(int device, Stream stream) {
  const OnDevice current(device);
  check(cudaStreamSynchronize(stream), "finish a reduction");
}

}  // namespace detail::cuda
}  // namespace samebits
