// Calls with several operands: vecdot, and reductions with a mask.
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "ops/recipes.hpp"
#include "reduce/plan.hpp"
#include "reference.hpp"
#include "samebits/samebits.hpp"

namespace samebits {
namespace {

constexpr DType kFloat = DType::float32;
constexpr std::int64_t kRows = 37;
constexpr std::int64_t kColumns = 1001;

TEST(Map, VecdotSumsRoundedProductsAndBroadcasts) {
  const auto x = reference::sample(kRows * kColumns);
  const auto y = reference::sample(kColumns, 1);
  std::vector<float> products(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) products[i] = x[i] * y[i % kColumns];

  ASSERT_EQ(vecdot_shape({kRows, kColumns}, {kColumns}, -1), Dims{kRows});
  std::vector<float> out(kRows);
  vecdot({x.data(), kFloat, {kRows, kColumns}}, {y.data(), kFloat, {kColumns}}, -1,
         {out.data(), kFloat, {kRows}});
  EXPECT_EQ(reference::bits(out), reference::bits(reference::sums(products, kColumns, 1)));
}

TEST(Map, AMaskedInputIsPaddingInItsPlace) {
  auto x = reference::sample(kRows * kColumns);
  auto zeroed = x;
  std::vector<std::uint8_t> mask(kColumns);
  for (std::size_t i = 0; i < x.size(); ++i) {
    mask[i % kColumns] = i % kColumns % 3 == 0 ? 0 : 1;
    if (mask[i % kColumns] != 0) continue;
    x[i] = std::numeric_limits<float>::quiet_NaN();
    zeroed[i] = 0;
  }
  const View where(mask.data(), DType::bool8, {kColumns});
  std::vector<float> out(kRows);
  sum({x.data(), kFloat, {kRows, kColumns}}, {1}, {out.data(), kFloat, {kRows}}, {.where = &where});
  EXPECT_EQ(reference::bits(out), reference::bits(reference::sums(zeroed, kColumns, 1)));
}

TEST(Map, RefusesOperandsThatDoNotFitAndWritesNothing) {
  const float x[6] = {};
  const bool flags[4] = {};
  float out[2] = {7, 7};
  const View matrix(x, kFloat, {2, 3});
  const MutableView result(out, kFloat, {2});
  const View too_long(flags, DType::bool8, {4});
  const View not_bool(x, kFloat, {3});
  EXPECT_THROW(sum(matrix, {1}, result, {.where = &too_long}), std::invalid_argument);
  EXPECT_THROW(sum(matrix, {1}, result, {.where = &not_bool}), DTypeError);
  EXPECT_THROW(vecdot(matrix, {x, kFloat, {4}}, -1, result), std::invalid_argument);
  EXPECT_THROW(vecdot(matrix, {x, DType::int32, {3}}, -1, result), DTypeError);
  EXPECT_THROW(vecdot(matrix, {out, kFloat, {3}, {0}, Device{}}, -1, result),
               std::invalid_argument);
  EXPECT_EQ(std::ranges::count(out, 7), 2);
}

// Strides of a permuted array, some of whose axes are sliced or broadcast.
Dims random_strides(const Dims& shape, std::int64_t stride, std::mt19937& random) {
  std::vector<int> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (random() % 2 == 0) std::ranges::shuffle(order, random);
  Dims strides = shape;
  for (const int axis : order) {
    if (random() % 8 == 0) stride *= 2;
    strides[axis] = random() % 8 == 0 ? 0 : stride;
    stride *= shape[axis];
  }
  return strides;
}

TEST(Map, EveryPlanTakesARouteThatHasAKernel) {
  using namespace detail;
  std::mt19937 random(0);
  // Planning touches no memory, so the addresses are made up.
  const auto address = [](int bit) { return reinterpret_cast<void*>(std::uint64_t{1} << bit); };
  int planned = 0;
  for (int trial = 0; trial < 30'000 && !HasFailure(); ++trial) {
    Dims shape;
    Dims axes;
    for (int axis = 0, rank = 1 + static_cast<int>(random() % 3); axis < rank; ++axis) {
      const std::int64_t power = std::int64_t{1} << random() % (27 / rank);
      shape.push_back(random() % 2 == 0 ? power : power + static_cast<int>(random() % power));
      if (random() % 2 == 0) axes.push_back(axis);
    }
    const auto dtype = static_cast<DType>(random() % std::size(kDTypes));
    const auto reduction = static_cast<Reduction>(random() % kReductions);
    const Device gpu = Device::cuda();
    const View input(address(50), dtype, shape, random_strides(shape, size_of(dtype), random), gpu);
    const View mask(address(49), DType::bool8, shape, random_strides(shape, 1, random), gpu);
    const Options options{.where = trial % 3 == 0 ? &mask : nullptr};
    try {
      result_dtype(reduction, dtype);
      if (second_dtype(reduction, dtype)) continue;
    } catch (const DTypeError&) {
      continue;
    }
    const MutableView output(address(12), result_dtype(reduction, dtype), result_shape(shape, axes),
                             gpu);
    const Problem problem = make_problem(reduction, input, axes, output, options);
    const Route route = make_plan(problem, 132).passes[0].route;
    EXPECT_TRUE(has_kernel(route, problem.operation, problem.conversion)) << trial;
    EXPECT_TRUE(options.where == nullptr || is_rows(route) || is_columns(route)) << trial;
    ++planned;
  }
  EXPECT_GT(planned, 15'000);
}

}  // namespace
}  // namespace samebits
