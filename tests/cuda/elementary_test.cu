// The shared exp and log on every float32: within 2 ulp of float64, and the same on CPU and GPU.
#include "ops/elementary.hpp"

#include <future>
#include <vector>

#include "harness.cuh"
#include "ops/convert.hpp"

namespace samebits::detail {
namespace {

constexpr int kChunks = 256;
constexpr uint32_t kChunkInputs = 1 << 24;

struct Summary {
  unsigned long long checksum;
  int worst_milliulps;
};

SAMEBITS_SHARED float evaluate(bool is_log, uint32_t bits) {
  const auto x = bit_cast<float>(bits);
  return to_result<float>(is_log ? logarithm(x) : exponential(x));
}

// Odd factors, so that any one wrong result changes the sum.
SAMEBITS_SHARED uint64_t checksum(uint32_t input, float result) {
  return (2 * uint64_t{input} + 1) * bit_cast<uint32_t>(result);
}

__device__ double ulps(float actual, double exact) {
  const auto nearest = static_cast<float>(exact);
  if (!isfinite(nearest) || !isfinite(actual))
    return actual == nearest || (isnan(actual) && isnan(exact)) ? 0 : 1e6;
  return fabs(actual - exact) / ldexp(1.0, max(ilogb(exact), -126) - 23);
}

__global__ void summarise(bool is_log, Summary* chunks) {
  Summary own{};
  for (uint32_t i = threadIdx.x; i < kChunkInputs; i += blockDim.x) {
    const uint32_t bits = blockIdx.x * kChunkInputs + i;
    const double x = bit_cast<float>(bits);
    const float result = evaluate(is_log, bits);
    own.checksum += checksum(bits, result);
    own.worst_milliulps =
        max(own.worst_milliulps, int(ceil(1000 * ulps(result, is_log ? log(x) : exp(x)))));
  }
  atomicAdd(&chunks[blockIdx.x].checksum, own.checksum);
  atomicMax(&chunks[blockIdx.x].worst_milliulps, own.worst_milliulps);
}

using Elementary = harness::Gpu;

TEST_F(Elementary, EveryFloat) {
  for (const bool is_log : {false, true}) {
    Summary* chunks = nullptr;
    ASSERT_EQ(cudaMallocManaged(&chunks, kChunks * sizeof(Summary)), cudaSuccess);
    std::fill_n(chunks, kChunks, Summary{});
    summarise<<<kChunks, 512>>>(is_log, chunks);
    std::vector<std::future<uint64_t>> on_cpu;
    for (uint32_t chunk = 0; chunk < kChunks; ++chunk) {
      on_cpu.push_back(std::async(std::launch::async, [=] {
        uint64_t sum = 0;
        for (uint32_t i = 0, bits = chunk * kChunkInputs; i < kChunkInputs; ++i, ++bits)
          sum += checksum(bits, evaluate(is_log, bits));
        return sum;
      }));
    }
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    int worst = 0;
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      EXPECT_EQ(chunks[chunk].checksum, on_cpu[chunk].get()) << "chunk " << chunk;
      worst = std::max(worst, chunks[chunk].worst_milliulps);
    }
    std::printf("%s: at most %.3f ulp\n", is_log ? "log" : "exp", worst / 1000.0);
    EXPECT_LE(worst, 2000);
    cudaFree(chunks);
  }
}

}  // namespace
}  // namespace samebits::detail
