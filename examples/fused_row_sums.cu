// A fused kernel: it writes a ReLU of x * scale and sums each row of that, in one read of x. The
// sums equal samebits::sum of the written rows, bit for bit, which main() checks.
#include <cstdio>
#include <cstring>
#include <random>
#include <samebits/block.cuh>
#include <samebits/samebits.hpp>
#include <vector>

constexpr int kThreads = 256;
constexpr int kItems = 16;

// One block a row, of up to kThreads * kItems columns.
__global__ void relu_and_sum(const float* x, float scale, int columns, float* y, float* sums) {
  __shared__ samebits::BlockScratch<float, kThreads> scratch;
  const size_t row = size_t{blockIdx.x} * columns;
  // A thread holds consecutive items. A loop with a stride of kThreads would be another tree.
  float items[kItems] = {};
  for (int i = 0; i < kItems; ++i) {
    const int column = threadIdx.x * kItems + i;
    if (column < columns) y[row + column] = items[i] = fmaxf(x[row + column] * scale, 0.0F);
  }
  const float sum =
      samebits::block_reduce_items<kThreads>(items, samebits::Sum{}, scratch, columns);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

int main() {
  constexpr int kRows = 1000;
  constexpr int kColumns = 3001;
  constexpr int kCount = kRows * kColumns;
  std::mt19937 random(0);
  std::normal_distribution<float> normal;
  std::vector<float> input(kCount);
  for (float& value : input) value = normal(random);

  float* x = nullptr;
  if (const cudaError_t status = cudaMalloc(&x, 2 * (kCount + kRows) * sizeof(float))) {
    std::fprintf(stderr, "This example needs a GPU: %s\n", cudaGetErrorString(status));
    return 2;
  }
  float* y = x + kCount;
  float* sums = y + kCount;
  cudaMemcpy(x, input.data(), kCount * sizeof(float), cudaMemcpyDefault);

  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  relu_and_sum<<<kRows, kThreads, 0, stream>>>(x, 0.3F, kColumns, y, sums);

  float* totals = sums + kRows;
  const auto gpu = samebits::Device::cuda(0);
  const samebits::View in(y, samebits::DType::float32, {kRows, kColumns}, gpu);
  const samebits::MutableView out(totals, samebits::DType::float32, {kRows}, gpu);
  samebits::sum(in, {1}, out, {.stream = stream});
  cudaStreamSynchronize(stream);
  cudaStreamDestroy(stream);

  float results[2][kRows];
  const bool same = cudaMemcpy(results, sums, sizeof results, cudaMemcpyDefault) == cudaSuccess &&
                    std::memcmp(results[0], results[1], sizeof results[0]) == 0;
  std::printf("The fused row sums %s samebits::sum.\n", same ? "have the bits of" : "DIFFER from");
  cudaFree(x);
  return same ? 0 : 1;
}
