// Times warp and block sums beside CUB, cooperative groups and a shared-memory butterfly, and
// prints a CSV. Every thread gets the result, and each sum feeds the next.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <samebits/block.cuh>

namespace {

constexpr int kRounds = 2000;

// Each peer sums N values in place. `turn` alternates, for those that take scratch in turns.
struct Samebits {
  static constexpr const char* kName = "samebits";
  template <int Threads, class T, int N>
  static __device__ void sum(T (&values)[N], int turn) {
    __shared__ samebits::BlockScratch<T, Threads, N> scratch[2];
    if constexpr (N == 1) {
      values[0] = samebits::block_reduce<Threads>(values[0], samebits::Sum{}, scratch[turn]);
    } else {
      samebits::block_reduce_batch<Threads>(values, samebits::Sum{}, scratch[turn]);
    }
  }
};

struct Cub {
  static constexpr const char* kName = "cub";
  template <int Threads, class T, int N>
  static __device__ void sum(T (&values)[N], int /*turn*/) {
    using Reduce =
        std::conditional_t<Threads == 32, cub::WarpReduce<T>, cub::BlockReduce<T, Threads>>;
    __shared__ typename Reduce::TempStorage scratch;
    __shared__ T result;
    for (T& value : values) {
      const T total = Reduce(scratch).Sum(value);
      if constexpr (Threads == 32) {
        value = __shfl_sync(0xFFFFFFFFU, total, 0);
      } else {
        if (threadIdx.x == 0) result = total;
        __syncthreads();  // which also frees the scratch
        value = result;
      }
    }
  }
};

struct CooperativeGroups {
  static constexpr const char* kName = "cooperative_groups";
  template <int Threads, class T>
  static __device__ void sum(T (&values)[1], int /*turn*/) {
    namespace cg = cooperative_groups;
#if __CUDA_ARCH__ >= 800
    const auto block = cg::this_thread_block();
#else
    __shared__ cg::block_tile_memory<Threads> memory;
    const auto block = cg::this_thread_block(memory);
#endif
    values[0] = cg::reduce(cg::tiled_partition<Threads>(block), values[0], cg::plus<T>{});
  }
};

struct Butterfly {
  static constexpr const char* kName = "butterfly";
  template <int Threads, class T>
  static __device__ void sum(T (&values)[1], int turn) {
    __shared__ T slots[2][Threads];
    constexpr int kLevels = cub::Log2<Threads>::VALUE;
    for (int level = 0; level < kLevels; ++level) {
      T* slot = slots[(turn * kLevels + level) % 2];
      slot[threadIdx.x] = values[0];
      __syncthreads();
      values[0] = values[0] + slot[threadIdx.x ^ 1 << level];
    }
  }
};

template <class Peer, class T, int Threads, int N>
__global__ __launch_bounds__(Threads) void repeat(T* data) {
  T own[N];
  T values[N];
  for (int i = 0; i < N; ++i) values[i] = own[i] = data[threadIdx.x * N + i];
#pragma unroll 2
  for (int round = 0; round < kRounds; ++round) {
    Peer::template sum<Threads>(values, round % 2);
    for (int i = 0; i < N; ++i) values[i] = own[i] - values[i];
  }
  for (int i = 0; i < N; ++i) data[(1024 + threadIdx.x) * N + i] = values[i];
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(1);
}

// The median time of one round of the whole grid.
template <class Peer, class T, int Threads, int N>
double nanoseconds(void* data, int blocks) {
  cudaEvent_t marks[7];
  for (cudaEvent_t& mark : marks) {
    repeat<Peer, T, Threads, N><<<blocks, Threads>>>(static_cast<T*>(data));
    check(cudaEventCreate(&mark));
    check(cudaEventRecord(mark));
  }
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  float times[5];
  for (int i = 0; i < 5; ++i) check(cudaEventElapsedTime(&times[i], marks[i + 1], marks[i + 2]));
  for (cudaEvent_t mark : marks) cudaEventDestroy(mark);
  std::sort(times, times + 5);
  return times[2] * 1e6 / kRounds;
}

// Latency is one block alone. Throughput fills the GPU, and is given for each multiprocessor.
template <class Peer, class T, int Threads, int N>
void measure(const char* type, void* data, int multiprocessors) {
  constexpr int kBlocks = 4096 / Threads;
  std::printf("%s,%d,%d,%s,%.1f,%.2f\n", type, Threads, N, Peer::kName,
              nanoseconds<Peer, T, Threads, N>(data, 1),
              nanoseconds<Peer, T, Threads, N>(data, multiprocessors * kBlocks) / kBlocks);
}

template <class T, int Threads = 32>
void measure_type(const char* type, void* data, int multiprocessors) {
  measure<Samebits, T, Threads, 1>(type, data, multiprocessors);
  measure<Samebits, T, Threads, 8>(type, data, multiprocessors);

  measure<Cub, T, Threads, 1>(type, data, multiprocessors);
  measure<Cub, T, Threads, 8>(type, data, multiprocessors);
  measure<CooperativeGroups, T, Threads, 1>(type, data, multiprocessors);
  measure<Butterfly, T, Threads, 1>(type, data, multiprocessors);
  if constexpr (Threads < 1024) measure_type<T, Threads * 2>(type, data, multiprocessors);
}

}  // namespace

int main() {
  constexpr int kBytes = 2048 * 8 * sizeof(double);
  int multiprocessors = 0;
  void* data = nullptr;
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  check(cudaMalloc(&data, kBytes));
  check(cudaMemset(data, 0x31, kBytes));
  std::printf("dtype,threads,values,peer,latency_ns,throughput_ns\n");
  measure_type<int>("int32", data, multiprocessors);
  measure_type<long long>("int64", data, multiprocessors);
  measure_type<__half>("float16", data, multiprocessors);
  measure_type<float>("float32", data, multiprocessors);
  measure_type<double>("float64", data, multiprocessors);
}
