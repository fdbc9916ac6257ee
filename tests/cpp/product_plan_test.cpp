// The plans of matrix products for GPUs, which need no GPU.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "product/gpu_plan.hpp"

namespace samebits::detail {
namespace {

constexpr GpuLimits kHopper{132, 16, 96 << 10, 227 << 10, 90};
constexpr GpuLimits kGpus[] = {kHopper,
                               {40, 1, 48 << 10, 64 << 10, 75},
                               {108, 1, 96 << 10, 163 << 10, 80},
                               {170, 8, 96 << 10, 99 << 10, 120},
                               {1, 1, 96 << 10, 227 << 10, 90}};

struct Call {
  int64_t m, k, n;
  DType dtype = DType::bfloat16;
  int64_t leaf = kDefaultLeaf;
  bool a_along_k = true, b_along_k = true;
  int64_t batch = 1;

  ProductProblem problem() const {
    const int64_t size = size_of(dtype);
    const auto matrices = [&](int64_t number, int64_t rows, int64_t columns, bool is_row_major) {
      const Dims strides{rows * columns * size, is_row_major ? columns * size : size,
                         is_row_major ? size : rows * size};
      return MutableView(static_cast<char*>(placeholder_address()) + (number << 56), dtype,
                         {batch, rows, columns}, strides, Device::cuda());
    };
    return make_product(matrices(0, m, k, a_along_k), matrices(1, k, n, !b_along_k),
                        matrices(2, m, n, true), {.leaf = leaf});
  }
  GpuProductPlan plan(const GpuLimits& gpu = kHopper,
                      StepUnit unit = StepUnit::tensor_cores) const {
    return plan_gpu_product(problem(), gpu, unit);
  }
};

TEST(ProductPlan, ChoosesTheRouteByLayoutAndGpu) {
  using enum GpuProductRoute;
  const Call aligned{512, 4096, 1001}, odd{512, 4099, 1001}, wide{8, 64, 64, DType::float32};
  EXPECT_EQ(aligned.plan().kernel.route, wgmma);
  EXPECT_EQ(aligned.plan().kernel.result_boxes, 0);
  EXPECT_EQ(odd.plan().kernel.route, mma);
  EXPECT_EQ(odd.plan().kernel.b.read_bytes, 2);
  EXPECT_EQ(aligned.plan(kGpus[3]).kernel.route, mma);
  EXPECT_EQ(aligned.plan(kGpus[2], StepUnit::portable).kernel.route, portable);
  EXPECT_TRUE(aligned.plan(kGpus[1], StepUnit::tensor_cores_in_halves).kernel.in_halves);
  EXPECT_EQ(wide.plan().kernel.route, fma);
}

TEST(ProductPlan, SharesLongSumsAmongBlocks) {
  const GpuProductPlan plan = Call{64, 1 << 22, 64}.plan();
  EXPECT_GT(plan.splits, 8);
  EXPECT_GT(plan.launch.blocks, kHopper.multiprocessors / 2);
  EXPECT_EQ((Call{8192, 1 << 16, 8192}.plan().splits), 1);
  EXPECT_EQ((Call{64, kDefaultLeaf, 64}.plan().scratch_bytes()), 0);
}

TEST(ProductPlan, FitsEveryGpuWithBoundedScratch) {
  std::mt19937 random(0);
  const auto extent = [&](int most_bits) {
    const int64_t n = 1 + static_cast<int64_t>(random() % (1U << random() % most_bits));
    return random() % 4 == 0 ? n : round_up(n, 8);
  };
  for (int i = 0; i < 20000; ++i) {
    const DType dtypes[] = {DType::float16, DType::float32, DType::float64};
    const Call call{extent(15),      extent(23),        extent(15),        dtypes[random() % 3],
                    16 * extent(14), random() % 2 == 0, random() % 2 == 0, i % 4 == 0 ? 5 : 1};
    const GpuLimits& gpu = kGpus[i % std::size(kGpus)];
    const GpuProductPlan plan = call.plan(gpu, static_cast<StepUnit>(random() % 3));
    ASSERT_LE(plan.launch.shared_bytes, gpu.most_shared_bytes);
    ASSERT_LE(plan.launch.threads_x, kMaxThreads);
    ASSERT_LE(plan.launch.cluster_blocks, gpu.cluster_blocks);
    ASSERT_TRUE(plan.splits == 1 || std::has_single_bit<uint64_t>(plan.leaves_in_split));
    ASSERT_EQ(plan.splits, ceil_div(plan.problem.leaves(), plan.leaves_in_split));
    ASSERT_LE(plan.scratch_bytes(), int64_t{plan.levels() + 1} * gpu.multiprocessors * (150 << 10));
  }
}

TEST(ProductPlan, TasksCoverEachTileOnce) {
  for (const Call& call : {Call{5000, 64, 700, DType::float32, 16, true, true, 3},
                           Call{4096, 64, 4096}, Call{40, 4096, 24, DType::bfloat16, 256}}) {
    const GpuProductPlan plan = call.plan();
    const TaskOrder order = task_order(plan);
    std::set<std::array<int64_t, 4>> seen;
    for (uint32_t task = 0; task < order.tasks; ++task) {
      const auto [split, batch, down, across] = order.place_of(task);
      ASSERT_TRUE(split < plan.splits && batch < call.batch && down < plan.tiles_down() &&
                  across < plan.tiles_across());
      seen.insert({split, batch, down, across});
    }
    EXPECT_EQ(std::ssize(seen), plan.tasks());
  }
}

TEST(ProductPlan, TheListHasTheKernelsOfALinearLayer) {
  for (const DType dtype : {DType::bfloat16, DType::float32}) {
    std::set<std::string> listed;
    for (const ProductKernel& kernel : linear_layer_kernels(dtype, 90))
      listed.insert(kernel.source().name);
    for (const int64_t m : {1, 8, 24, 64, 200, 512, 4096}) {
      for (const Call& call :
           {Call{m, 768, 3072, dtype}, Call{m, 3072, 768, dtype, kDefaultLeaf, true, false},
            Call{3072, m + 1, 768, dtype, kDefaultLeaf, false, false}})
        EXPECT_TRUE(listed.contains(call.plan().kernel.source().name)) << m;
    }
  }
}

}  // namespace
}  // namespace samebits::detail
