// The kernels of docs/kernels.md. It needs the headers alone: nvcc -Iinclude examples/block_sums.cu
#include <cstdio>
#include <random>
#include <samebits/block.cuh>
#include <vector>

__global__ void row_sums(const float* x, float* sums) {
  __shared__ samebits::BlockScratch<float, 256> scratch;
  const float value = x[blockIdx.x * 256 + threadIdx.x];
  const float sum = samebits::block_reduce<256>(value, samebits::Sum{}, scratch);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void short_row_sums(const float* x, int columns, float* sums) {
  __shared__ samebits::BlockScratch<float, 256> scratch;
  const float value = threadIdx.x < columns ? x[blockIdx.x * columns + threadIdx.x] : 0;
  const float sum = samebits::block_reduce<256>(value, samebits::Sum{}, scratch, columns);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void row_sums_by_consumers(const float* x, float* sums) {
  __shared__ samebits::BlockScratch<float, 256> scratch;
  if (threadIdx.x >= 128) {  // the consumers of a warp-specialised kernel of 384 threads
    const float value = x[blockIdx.x * 256 + threadIdx.x - 128];
    const auto consumers = samebits::block_part(128, 1);
    const float sum = samebits::block_reduce<256>(value, samebits::Sum{}, scratch, consumers);
    if (threadIdx.x == 128) sums[blockIdx.x] = sum;
  }
}

__global__ void row_sums_in_one_block(const float* x, int rows, float* sums) {
  __shared__ samebits::BlockScratch<float, 256> scratch[2];
  for (int row = 0; row < rows; ++row) {
    const float value = x[row * 256 + threadIdx.x];
    const float sum = samebits::block_reduce<256>(value, samebits::Sum{}, scratch[row % 2]);
    if (threadIdx.x == 0) sums[row] = sum;
  }
}

// The contract's order, on the host.
float tree(const float* x, int count) {
  if (count == 1) return *x;
  int left = 1;
  while (2 * left < count) left *= 2;
  return tree(x, left) + tree(x + left, count - left);
}

int main() {
  constexpr int kRows = 100;
  std::mt19937 random(0);
  std::normal_distribution<float> normal;
  std::vector<float> input(kRows * 256);
  for (float& value : input) value = normal(random);

  float* x = nullptr;
  if (const cudaError_t status = cudaMalloc(&x, (input.size() + 4 * kRows) * sizeof(float))) {
    std::fprintf(stderr, "This example needs a GPU: %s\n", cudaGetErrorString(status));
    return 2;
  }
  float* sums = x + input.size();
  cudaMemcpy(x, input.data(), input.size() * sizeof(float), cudaMemcpyDefault);

  const int columns[] = {256, 201, 256, 256};
  row_sums<<<kRows, 256>>>(x, sums);
  short_row_sums<<<kRows, 256>>>(x, columns[1], sums + kRows);
  row_sums_by_consumers<<<kRows, 384>>>(x, sums + 2 * kRows);
  row_sums_in_one_block<<<1, 256>>>(x, kRows, sums + 3 * kRows);

  float results[4][kRows] = {};
  cudaMemcpy(results, sums, sizeof results, cudaMemcpyDefault);
  cudaFree(x);
  int wrong = 0;
  for (int kernel = 0; kernel < 4; ++kernel) {
    for (int row = 0; row < kRows; ++row) {
      wrong += results[kernel][row] != tree(&input[row * columns[kernel]], columns[kernel]);
    }
  }
  std::printf("%d of %d sums differ from the tree.\n", wrong, 4 * kRows);
  return wrong == 0 ? 0 : 1;
}
