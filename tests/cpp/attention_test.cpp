// Attention in C++, and its plans for GPUs, which need no GPU.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "attention/api.hpp"
#include "reference.hpp"

namespace samebits {
namespace {

constexpr DType kFloat = DType::float32;

TEST(Attention, DecodingEqualsPrefill) {
  constexpr std::int64_t length = 300, size = 8;
  const auto q = reference::sample(length * size), k = reference::sample(length * size, 1);
  std::vector<float> whole(length * size), last(size);
  const View keys(k.data(), kFloat, {1, length, size});
  attention({q.data(), kFloat, {1, length, size}}, keys, keys,
            {whole.data(), kFloat, {1, length, size}}, {.causal = true, .window = 270});
  const View kept(&k[(length - 270) * size], kFloat, {1, 270, size});
  attention({&q[(length - 1) * size], kFloat, {1, 1, size}}, kept, kept,
            {last.data(), kFloat, {1, 1, size}});
  EXPECT_EQ(reference::bits(last), reference::bits(std::vector(whole.end() - size, whole.end())));
}

TEST(Attention, TwoEqualScoresShareTheGradient) {
  const float q = 0, grad = 1, k[] = {1, -1}, v[] = {4, 2};
  float out = 0, statistics[2], of_q = 0, of_k[2], of_v[2];
  const Dims one{1, 1, 1}, two{1, 2, 1};
  AttentionOptions options{.statistics = MutableView(statistics, kFloat, {2})};
  attention({&q, kFloat, one}, {k, kFloat, two}, {v, kFloat, two}, {&out, kFloat, one}, options);
  EXPECT_FLOAT_EQ(out, 3);
  const auto backward = [&] {
    attention_backward({&grad, kFloat, one}, {&q, kFloat, one}, {k, kFloat, two}, {v, kFloat, two},
                       {&out, kFloat, one},
                       {{&of_q, kFloat, one}, {of_k, kFloat, two}, {of_v, kFloat, two}}, options);
  };
  backward();
  EXPECT_FLOAT_EQ(of_q, 1);
  EXPECT_FLOAT_EQ(of_v[1], 0.5F);
  EXPECT_EQ(of_k[0], 0);
  options.statistics.reset();
  EXPECT_THROW(backward(), std::invalid_argument);
}

namespace plans = detail::attention;
using detail::GpuLimits;
using detail::StepUnit;

constexpr GpuLimits kHopper{132, 16, 96 << 10, 227 << 10, 90};

plans::Problem problem_of(DType dtype, std::int64_t batch, std::int64_t queries, std::int64_t keys,
                          std::int64_t size) {
  char* nowhere = static_cast<char*>(detail::placeholder_address());
  const View key(nowhere, dtype, {batch, 2, keys, size}),
      query(nowhere, dtype, {batch, 8, queries, size});
  return plans::make_problem(query, key, key,
                             {nowhere + (std::int64_t{1} << 60), dtype, query.shape}, {});
}

TEST(AttentionPlan, SpreadsDecodingOverTheGpu) {
  const auto plan = [](std::int64_t queries) {
    return plan_forward(problem_of(DType::bfloat16, 1, queries, 1 << 17, 128), kHopper,
                        StepUnit::tensor_cores);
  };
  EXPECT_GE(plan(1).passes[0].launch().blocks, kHopper.multiprocessors);
  EXPECT_EQ(plan(1 << 17).scratch_bytes, 0);
}

TEST(AttentionPlan, FitsEveryGpu) {
  const GpuLimits gpus[] = {kHopper,
                            {108, 1, 96 << 10, 163 << 10, 80},
                            {170, 8, 96 << 10, 99 << 10, 120},
                            {40, 1, 48 << 10, 64 << 10, 75}};
  std::mt19937 random(0);
  const auto extent = [&](int most_bits) {
    return 1 + static_cast<std::int64_t>(random() % (1U << random() % most_bits));
  };
  for (int i = 0; i < 8000; ++i) {
    const GpuLimits& gpu = gpus[i % std::size(gpus)];
    const auto problem = problem_of(i % 3 == 0 ? kFloat : DType::float16, extent(8), extent(15),
                                    extent(18), 1 + i / 4 % 256);
    const auto unit = static_cast<StepUnit>(random() % 3);
    auto passes = plan_forward(problem, gpu, unit).passes;
    if (gpu.architecture == 75 && problem.dtype == kFloat && problem.head_size > 224) {
      EXPECT_THROW(plan_backward(problem, gpu, unit), std::invalid_argument);
    } else {
      std::ranges::copy(plan_backward(problem, gpu, unit).passes, std::back_inserter(passes));
    }
    for (const plans::PassPlan& pass : passes) {
      ASSERT_LE(pass.launch().shared_bytes, gpu.most_shared_bytes);
      ASSERT_LE(pass.launch().threads_x, detail::kMaxThreads);
      ASSERT_GE(pass.kernel.tile.slots, 2);
    }
  }
}

TEST(AttentionPlan, BlocksCoverEachTileOnce) {
  for (const std::int64_t queries : {1, 70, 3000}) {
    const auto pass = plan_forward(problem_of(DType::float16, 7, queries, 9000, 128), kHopper,
                                   StepUnit::tensor_cores)
                          .passes[0];
    std::set<std::array<std::uint32_t, 3>> seen;
    for (std::uint32_t block = 0; block < pass.order.count(); ++block) {
      const auto [matrix, tile, chunk] = pass.order.task(block);
      ASSERT_TRUE(matrix < 14 && tile < pass.order.tiles && chunk < pass.order.chunks.value());
      seen.insert({matrix, tile, chunk});
    }
    EXPECT_EQ(std::ssize(seen), pass.order.count());
  }
}

}  // namespace
}  // namespace samebits
