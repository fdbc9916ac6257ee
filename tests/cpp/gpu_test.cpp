// The public API on a GPU: streams, graphs, scratch and errors.
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <thread>

#include "batched_scatter.hpp"
#include "reference.hpp"
#include "samebits/partial.hpp"
#include "samebits/product.hpp"
#include "samebits/scan.hpp"

namespace samebits {
namespace {

bool has_gpu() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
}

// The column sums of a matrix so tall that they need scratch.
class TallSum {
 public:
  static constexpr std::int64_t kRows = 40'000;
  static constexpr std::int64_t kColumns = 24;

  TallSum() {
    EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    EXPECT_EQ(cudaMalloc(&input_, kRows * kColumns * sizeof(float)), cudaSuccess);
    EXPECT_EQ(cudaMalloc(&output_, kColumns * sizeof(float)), cudaSuccess);
  }
  TallSum(const TallSum&) = delete;
  ~TallSum() {
    cudaFree(input_);
    cudaFree(output_);
    cudaStreamDestroy(stream);
  }

  void upload(unsigned seed) {
    values_ = reference::sample(kRows * kColumns, seed);
    cudaMemcpyAsync(input_, values_.data(), values_.size() * sizeof(float), cudaMemcpyDefault,
                    stream);
  }
  void queue(Allocator* allocator = nullptr, int device = 0) const {
    sum({input_, DType::float32, {kRows, kColumns}, Device::cuda(device)}, {0},
        {output_, DType::float32, {kColumns}, Device::cuda(device)},
        {.stream = stream, .allocator = allocator});
  }
  void expect_reference_bits() const {
    std::vector<float> out(kColumns);
    cudaMemcpyAsync(out.data(), output_, kColumns * sizeof(float), cudaMemcpyDefault, stream);
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    EXPECT_EQ(reference::bits(out), reference::bits(reference::sums(values_, kColumns, 0)));
  }

  cudaStream_t stream = nullptr;

 private:
  void* input_ = nullptr;
  void* output_ = nullptr;
  std::vector<float> values_;
};

struct Counting : Allocator {
  void* allocate(std::size_t bytes, Stream stream) override {
    void* memory = nullptr;
    if (!exhausted && cudaMallocAsync(&memory, bytes, stream) == cudaSuccess) allocated += bytes;
    return memory;
  }
  void deallocate(void* memory, std::size_t bytes, Stream stream) noexcept override {
    freed += bytes;
    cudaFreeAsync(memory, stream);
  }
  bool exhausted = true;
  std::size_t allocated = 0;
  std::size_t freed = 0;
};

void* mapped_memory(std::size_t bytes) {
  void* memory = nullptr;
  EXPECT_EQ(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), cudaSuccess);
  return std::memset(memory, 0, bytes);
}

class Gpu : public testing::Test {
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "no CUDA GPU";
  }
};

// This test stands first, so that the library sets itself up inside the capture.
TEST_F(Gpu, AGraphReplaysWithNewData) {
  TallSum call;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(call.stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  call.queue();
  call.queue();
  ASSERT_EQ(cudaStreamEndCapture(call.stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
  for (const unsigned seed : {1, 2}) {
    call.upload(seed);
    ASSERT_EQ(cudaGraphLaunch(executable, call.stream), cudaSuccess);
    call.expect_reference_bits();
  }
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

TEST_F(Gpu, AScanAndAnExactSumHaveTheCpusBitsAndTakeTheCallersScratch) {
  constexpr std::int64_t kLength = 100'000;
  auto* values = static_cast<float*>(mapped_memory((2 * kLength + 1) * sizeof(float)));
  std::ranges::copy(reference::sample(kLength), values);
  float* out = values + kLength;
  Counting allocator;
  Options options{.stream = cudaStreamPerThread, .allocator = &allocator};
  const auto results = [&](Device device) {
    std::fill_n(out, kLength + 1, 0.0F);
    const View x(values, DType::float32, {kLength}, device);
    options.order = Order::tree;
    scan(Scan::cumsum, x, 0, {out, DType::float32, {kLength}, device}, options);
    options.order = Order::exact;
    sum(x, {0}, {out + kLength, DType::float32, {}, device}, options);
    EXPECT_EQ(cudaStreamSynchronize(cudaStreamPerThread), cudaSuccess);
    return reference::bits(std::vector(out, out + kLength + 1));
  };
  EXPECT_THROW(results(Device::cuda()), std::bad_alloc);
  allocator.exhausted = false;
  EXPECT_EQ(results(Device::cuda()), results(Device::cpu()));
  EXPECT_EQ(allocator.freed, allocator.allocated);
  cudaFreeHost(values);
}

TEST_F(Gpu, AProductHasTheCpusBitsAndTakesTheCallersScratch) {
  constexpr std::int64_t m = 15, k = 304, n = 41;
  const auto values = reference::sample((m + n) * k);
  auto* arrays = static_cast<float*>(mapped_memory((values.size() + m * n) * sizeof(float)));
  std::ranges::copy(values, arrays);
  float* out = arrays + values.size();
  Counting allocator;
  const auto product = [&](Device device) {
    std::fill_n(out, m * n, 0.0F);
    matmul({arrays, DType::float32, {m, k}, device},
           {arrays + m * k, DType::float32, {k, n}, device}, {out, DType::float32, {m, n}, device},
           {.leaf = 64, .stream = cudaStreamPerThread, .allocator = &allocator});
    EXPECT_EQ(cudaStreamSynchronize(cudaStreamPerThread), cudaSuccess);
    return reference::bits(std::vector(out, out + m * n));
  };
  EXPECT_THROW(product(Device::cuda()), std::bad_alloc);
  allocator.exhausted = false;
  EXPECT_EQ(product(Device::cuda()), product(Device::cpu()));
  EXPECT_GT(allocator.allocated, 0U);
  EXPECT_EQ(allocator.freed, allocator.allocated);
  cudaFreeHost(arrays);
}

TEST_F(Gpu, ManyThreadsShareThePool) {
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (unsigned seed = 0; seed < 8; ++seed) {
    threads.emplace_back([seed] {
      TallSum call;
      call.upload(seed);
      for (int repeat = 0; repeat < 50; ++repeat) call.queue();
      call.expect_reference_bits();
    });
  }
}

TEST_F(Gpu, ScratchComesFromTheCallersAllocator) {
  Counting allocator;
  TallSum call;
  call.upload(0);
  EXPECT_THROW(call.queue(&allocator), std::bad_alloc);
  allocator.exhausted = false;
  call.queue(&allocator);
  call.expect_reference_bits();
  EXPECT_GT(allocator.allocated, 0);
  EXPECT_EQ(allocator.freed, allocator.allocated);
}

TEST_F(Gpu, APlanLivesInTheCallersMemory) {
  const std::shared_ptr<void> zeros(mapped_memory(4000), cudaFreeHost);
  Counting allocator;
  allocator.exhausted = false;
  {
    const ScatterPlan plan({zeros.get(), DType::int32, {1000}, Device::cuda()}, 5, nullptr,
                           &allocator);
    EXPECT_GE(allocator.allocated - allocator.freed, 8000);
  }
  EXPECT_EQ(allocator.freed, allocator.allocated);
}

TEST_F(Gpu, PlansAndPartsMayOutliveTheirStreamAndEndDuringACapture) {
  const std::shared_ptr<void> memory(mapped_memory(8004), cudaFreeHost);
  auto* values = static_cast<float*>(memory.get());
  std::fill_n(values, 1000, 1.0F);
  const View src(values, DType::float32, {1000}, Device::cuda());
  const View index(values + 1000, DType::int32, {1000}, Device::cuda());
  const MutableView x(values + 2000, DType::float32, {1}, Device::cuda());
  TallSum call;
  std::optional<ScatterPlan> plan(std::in_place, index, 1, TallSum().stream);
  std::optional part(partial(Reduction::sum, src, 0, 0, {.stream = call.stream}));
  index_reduce(GroupReduction::sum, x, 0, plan.value(), src, x, {.stream = call.stream});

  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(call.stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  plan.reset();
  part.reset();
  call.queue();
  ASSERT_EQ(cudaStreamEndCapture(call.stream, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(values[2000], 1000);
}

TEST_F(Gpu, BatchesOfLinesGiveTheBitsOfOneSort) {
  expect_batches_to_match(Device::cuda(), mapped_memory, cudaFreeHost, cudaDeviceSynchronize);
}

TEST_F(Gpu, ACudaErrorBecomesAnExceptionAndTheLibraryStillWorks) {
  TallSum call;
  EXPECT_THROW(call.queue(nullptr, 1000), std::invalid_argument);
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(call.stream, cudaStreamCaptureModeThreadLocal), cudaSuccess);
  ASSERT_NE(cudaStreamQuery(call.stream), cudaSuccess);  // which invalidates the capture
  EXPECT_THROW(call.queue(), CudaError);
  cudaStreamEndCapture(call.stream, &graph);
  cudaGetLastError();
  call.upload(0);
  call.queue();
  call.expect_reference_bits();
}

TEST_F(Gpu, ScratchBeyondTheGpusMemoryIsAnExceptionAndTheLibraryStillWorks) {
  // Overlapping strides make 2^43 inputs of a few megabytes, whose states fit no GPU.
  constexpr std::int64_t kSide = 1 << 21;
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, 6 * kSide * sizeof(float)), cudaSuccess);
  const View input(memory, DType::float32, {2 * kSide, kSide}, {8, 4}, Device::cuda());
  const MutableView out(static_cast<float*>(memory) + 5 * kSide, DType::float32, {kSide},
                        Device::cuda());
  try {
    reduce(Reduction::var, input, {0}, out);
    ADD_FAILURE() << "the call was accepted";
  } catch (const CudaError& error) {
    EXPECT_NE(std::string(error.what()).find("out of memory"), std::string::npos) << error.what();
  }
  cudaFree(memory);
  TallSum call;
  call.upload(0);
  call.queue();
  call.expect_reference_bits();
}

TEST(WithoutGpu, ADeviceViewIsAnError) {
  if (has_gpu()) GTEST_SKIP() << "this machine has a GPU";
  float values[2] = {1, 7};
  const View input(values, DType::float32, {1}, Device::cuda());
  EXPECT_THROW(sum(input, {0}, {values + 1, DType::float32, {}, Device::cuda()}), CudaError);
  EXPECT_EQ(values[1], 7);
}

}  // namespace
}  // namespace samebits
