// What the benchmark compares with, behind a C interface: kernels that only read, and CUB.
#include <cuda_bf16.h>

#include <cstdint>
#include <cub/device/device_reduce.cuh>

namespace {

constexpr int kThreads = 256;

template <int Loads>
__global__ __launch_bounds__(kThreads) void read_only(const uint4* data, int64_t packs,
                                                      unsigned* never) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  unsigned mixed = 0;
  for (int64_t first = int64_t{blockIdx.x} * kThreads * Loads + threadIdx.x; first < packs;
       first += int64_t{gridDim.x} * kThreads * Loads) {
    uint4 loaded[Loads];
    for (int i = 0; i < Loads; ++i) {
      loaded[i] = first + i * kThreads < packs ? data[first + i * kThreads] : uint4{};
    }
    for (const uint4& pack : loaded) mixed ^= pack.x ^ pack.y ^ pack.z ^ pack.w;
  }
  // Keeps the loads alive.
  if (mixed == 0x9E3779B9U) *never = mixed;
}

struct Widen {
  __device__ float operator()(__nv_bfloat16 x) const { return __bfloat162float(x); }
};

}  // namespace

// The floor may overlap its launches as samebits does. `max_blocks` makes the grid persistent.
extern "C" int read_bytes(const void* data, int64_t bytes, int loads, int max_blocks,
                          unsigned* never, cudaStream_t stream) {
  const int64_t packs = bytes / 16;
  const int64_t tiles = (packs + kThreads * loads - 1) / (kThreads * loads);
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{
      dim3(std::min<int64_t>(tiles, max_blocks)), dim3(kThreads), 0, stream, &overlap, 1};
  const auto kernel = loads == 1 ? read_only<1> : loads == 4 ? read_only<4> : read_only<8>;
  return cudaLaunchKernelEx(&config, kernel, static_cast<const uint4*>(data), packs, never);
}

extern "C" int cub_sum(const void* data, int64_t count, bool bfloat16, float* total, void* scratch,
                       size_t scratch_bytes, cudaStream_t stream) {
  if (!bfloat16) {
    return cub::DeviceReduce::Sum(scratch, scratch_bytes, static_cast<const float*>(data), total,
                                  count, stream);
  }
  return cub::DeviceReduce::TransformReduce(scratch, scratch_bytes,
                                            static_cast<const __nv_bfloat16*>(data), total, count,
                                            cuda::std::plus<>{}, Widen{}, 0.0F, stream);
}
