// The GPU planner, without a GPU.
#include "reduce/plan.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "reduce/api.hpp"

namespace samebits::detail {
namespace {

// Planning touches no memory, so the addresses are made up.
Problem problem_for(const Dims& shape, const Axes& axes, DType dtype = DType::float32,
                    int offset = 0, Reduction reduction = Reduction::sum,
                    Order order = Order::tree) {
  const View input(reinterpret_cast<void*>((uint64_t{1} << 50) + offset), dtype, shape,
                   Device::cuda());
  const MutableView output(reinterpret_cast<void*>(4096), result_dtype(reduction, dtype),
                           result_shape(shape, axes), Device::cuda());
  return make_problem(reduction, input, axes, output, {.order = order});
}

Route first_route(const Problem& problem) { return make_plan(problem, 132).passes[0].route; }

TEST(Planner, MergesNeighbouringAxes) {
  const Geometry geometry = problem_for({5, 6, 1, 7, 8, 9}, {4, 0, 5}).geometry;
  ASSERT_EQ(geometry.kept.size(), 1);
  EXPECT_EQ(geometry.kept[0].extent, 42);
  ASSERT_EQ(geometry.reduced.size(), 2);
  EXPECT_EQ(geometry.reduced[0].extent, 72);
  EXPECT_EQ(geometry.reduced[1].extent, 5);
}

TEST(Planner, ChoosesTheRouteMadeForTheShape) {
  EXPECT_EQ(first_route(problem_for({4096, 4096}, {1})), Route::rows);
  EXPECT_EQ(first_route(problem_for({64, 64, 32, 32}, {0, 2, 3})), Route::rows);
  EXPECT_EQ(first_route(problem_for({4096, 4097}, {1})), Route::misaligned_rows);
  EXPECT_EQ(first_route(problem_for({4096, 4096}, {1}, DType::float32, 4)), Route::misaligned_rows);
  EXPECT_EQ(first_route(problem_for({4096, 4096}, {1}, DType::float32, 1)), Route::general_rows);
  EXPECT_EQ(first_route(problem_for({4096, 4096}, {0})), Route::columns);
  EXPECT_EQ(first_route(problem_for({4096, 4097}, {0}, DType::float16)), Route::misaligned_columns);
  EXPECT_EQ(first_route(problem_for({65536, 250}, {0}, DType::float16)), Route::word_columns);
  EXPECT_EQ(first_route(problem_for({4096, 4097}, {0}, DType::float64)), Route::general_columns);
  EXPECT_EQ(first_route(problem_for({1 << 20, 3}, {0})), Route::slabs);
  EXPECT_EQ(first_route(problem_for({1 << 20, 3}, {1})), Route::slabs);
}

TEST(Planner, ReadsATransposedMatrixAsColumnsOfSplits) {
  const auto plan_for = [](int64_t rows) {
    const View input(reinterpret_cast<void*>(1 << 20), DType::float32, {1000, rows}, {4, 4000},
                     Device::cuda());
    const MutableView output(reinterpret_cast<void*>(4096), DType::float32, {}, Device::cuda());
    return make_plan(make_problem(Reduction::sum, input, Axes::all(), output, {}), 132);
  };
  const Plan plan = plan_for(3 * 64);
  ASSERT_EQ(plan.passes.size(), 2);
  EXPECT_EQ(plan.passes[0].route, Route::columns);
  EXPECT_EQ(plan.passes[0].args.length, 64);
  EXPECT_EQ(plan.passes[1].args.length, 3000);
  EXPECT_EQ(plan.scratch_bytes, 3000 * 4);
  EXPECT_EQ(plan_for(191).passes[0].route, Route::general_rows);
}

Plan strided_plan(DType dtype, const Dims& shape, const Dims& strides, const Axes& axes) {
  const View input(placeholder_address(), dtype, shape, strides, Device::cuda());
  const MutableView output(reinterpret_cast<void*>(4096), dtype, result_shape(shape, axes),
                           Device::cuda());
  return make_plan(make_problem(Reduction::sum, input, axes, output, {}), 132);
}

TEST(Planner, GivesLargeStridedInputsRoutesOfTheirOwn) {
  const auto plan_for = [](const Dims& shape, const Dims& strides, const Axes& axes) {
    return strided_plan(DType::float32, shape, strides, axes).passes;
  };
  EXPECT_EQ(plan_for({1001, 1001}, {4, 4004}, Axes::all())[0].route, Route::tiles);
  EXPECT_EQ(plan_for({1001, 1001}, {8000, 4}, Axes::all())[0].route, Route::tiles);
  EXPECT_EQ(plan_for({1 << 20, 3}, {32, 8}, {1})[0].route, Route::few_inputs);
  EXPECT_EQ(plan_for({1 << 30, 3}, {0, 4}, {0})[0].route, Route::few_inputs);
  // Overlapping windows, for whose splits tiles would need more scratch than they have memory.
  EXPECT_EQ(plan_for({100'000, 1023, 1023}, {4092, 4, 4092}, {1, 2})[0].route, Route::general_rows);
  const auto repeated = plan_for({1000, 7, 1024}, {0, 4096, 4}, {2});
  EXPECT_EQ(repeated[0].args.packs, 7);
  EXPECT_EQ(repeated[1].args.packs, 7000);
}

TEST(Planner, GivesPanelsToTransposedHalvesThatFillThem) {
  const auto route = [](const Dims& shape, const Dims& strides, const Axes& axes) {
    return strided_plan(DType::float16, shape, strides, axes).passes[0].route;
  };
  EXPECT_EQ(route({3002, 3002}, {2, 6004}, Axes::all()), Route::panels);
  EXPECT_EQ(route({100'000, 20, 30}, {1200, 2, 40}, Axes::all()), Route::panels);
  EXPECT_EQ(route({100'000, 20, 30}, {1200, 2, 40}, {1, 2}), Route::tiles);
  // Every split of this one starts in the same bank.
  EXPECT_EQ(route({1000, 65, 6657}, {865'410, 2, 130}, Axes::all()), Route::tiles);
}

TEST(Planner, FoldsOneRoundOfRepeatedSplits) {
  const Plan plan = strided_plan(DType::float64, {10'003, 1000}, {0, 8}, Axes::all());
  EXPECT_EQ(plan.passes[0].args.length, (8 + 3) * 1000);
  EXPECT_EQ(plan.passes[1].args.length, ceil_div(10'003'000, 64));
  // A round's states would take more memory than this input has.
  const Plan large = strided_plan(DType::float64, {300, 10'000'001}, {0, 8}, Axes::all());
  EXPECT_EQ(large.passes[0].args.length, 3'000'000'300);
}

TEST(Planner, InterleavesTheOutputsOfAShortTransposedSum) {
  const Pass pass = strided_plan(DType::float32, {2, 1000, 200}, {800'000, 4, 4000}, {0}).passes[0];
  ASSERT_EQ(pass.route, Route::few_inputs);
  EXPECT_EQ(pass.args.written.offset(7), 7 * 4);
  EXPECT_EQ(pass.args.kept.offset(8), 4);
}

TEST(Planner, FoldsThenSpreadsPermutedOutputsIfThereIsRoom) {
  const Dims shape{40, 100'000, 2, 8};
  const Plan plan = strided_plan(DType::float32, shape, {6'400'000, 64, 4, 8}, {0});
  EXPECT_EQ(plan.passes[0].route, Route::columns);
  EXPECT_EQ(plan.scratch_bytes, 1'600'000 * 4);
  EXPECT_EQ(strided_plan(DType::float32, shape, {64, 64, 4, 8}, {0}).scratch_bytes, 0);
}

TEST(Planner, GivesEachOfManyStridedColumnsOneThread) {
  EXPECT_EQ(strided_plan(DType::float16, {40, 500'000}, {2'000'000, 4}, {0}).passes[0].shape.y, 1);
  EXPECT_EQ(strided_plan(DType::float16, {40, 5'000}, {20'000, 4}, {0}).passes[0].shape.y, 8);
}

TEST(Planner, RefusesAForcedChoiceThatCannotServe) {
  const Problem problem = problem_for({64, 4097}, {1});
  EXPECT_THROW(make_plan(problem, 132, {Route::rows, {}}), std::invalid_argument);
  EXPECT_THROW(make_plan(problem, 132, {Route::combine, {}}), std::invalid_argument);
  EXPECT_THROW(make_plan(problem, 132, {{}, Shape{96, 1, 1}}), std::invalid_argument);
}

TEST(Planner, GivesAForcedShapeARouteThatTakesOne) {
  const Problem problem = problem_for({5000, 8, 49}, {0, 2});
  EXPECT_EQ(first_route(problem), Route::tiles);
  EXPECT_EQ(make_plan(problem, 132, {{}, Shape{32, 4, 1}}).passes[0].route, Route::general_rows);
}

// Every split is a subtree, the splits cover the input, and the last pass alone writes results.
void expect_sound(const Problem& problem, const Plan& plan) {
  int64_t length = problem.geometry.length();
  int64_t covered = 1;
  for (const Pass& pass : plan.passes) {
    if (pass.route == Route::mark_pending) continue;
    const KernelArgs& args = pass.args;
    EXPECT_EQ(args.sink.takes_states, &pass != &plan.passes.back());
    EXPECT_LE(pass.shape.x * pass.shape.y, kMaxThreads);
    EXPECT_LE(pass.shared_bytes, kMaxSharedBytes);
    EXPECT_TRUE(!is_rows(pass.route) || pass.shape.x * pass.shape.y % kWarpSize == 0);
    EXPECT_TRUE(args.splits == 1 || std::has_single_bit<uint64_t>(pass.split_length));
    EXPECT_EQ(args.length, length);
    EXPECT_EQ(args.splits, ceil_div(length, pass.split_length));
    length = args.splits;
    if (pass.route != Route::chain) covered *= pass.split_length;
  }
  const Pass& last = plan.passes.back();
  EXPECT_EQ(last.route == Route::chain || last.followed, problem.chained);
  EXPECT_TRUE(problem.chained ? covered == kInnerTreeBlock : length == 1);
}

TEST(Planner, MakesBlocksOfInnerTreeFromAnyShape) {
  const Problem problem =
      problem_for({100'000, 9}, {0}, DType::float32, 0, Reduction::sum, Order::inner_tree);
  for (int y = 1; y <= kMaxThreads; y *= 2) {
    for (int steps = 1; steps <= 16; steps *= 2) {
      expect_sound(problem,
                   make_plan(problem, 132, {Route::misaligned_columns, Shape{1, y, steps}}));
    }
  }
}

TEST(Planner, MakesASoundPlanForAnyShape) {
  std::mt19937 random(0);
  std::uniform_real_distribution<double> uniform;
  for (int trial = 0; trial < 100'000 && !HasFailure(); ++trial) {
    Dims shape;
    Dims axes;
    double bits_left = 33;
    for (int axis = 0, rank = 1 + static_cast<int>(random() % 4); axis < rank; ++axis) {
      const double bits = uniform(random) * bits_left;
      bits_left -= bits;
      shape.push_back(std::llround(std::exp2(random() % 2 == 0 ? bits : std::floor(bits))));
      if (random() % 2 == 0) axes.push_back(axis);
    }
    std::shuffle(shape.begin(), shape.end(), random);
    const auto dtype = static_cast<DType>(random() % 15);
    const int offset = random() % 4 == 0 ? size_of(dtype) : 0;
    const auto reduction = static_cast<Reduction>(random() % 5);
    const auto order = static_cast<Order>(random() % 2);
    const Problem problem = problem_for(shape, axes, dtype, offset, reduction, order);
    SCOPED_TRACE(describe(problem));
    const Plan plan = make_plan(problem, trial % 2 == 0 ? 132 : 20);
    expect_sound(problem, plan);
    if (plan.passes[0].route != Route::slabs && order == Order::tree) {
      const int64_t bytes = problem.geometry.outputs() * problem.settings.count * size_of(dtype);
      const int64_t states =
          plan.passes.size() > 2 ? plan.passes[2].scratch_read : plan.scratch_bytes;
      EXPECT_LE(states, bytes / 100 + (1 << 20) + kPackBytes) << describe(plan);
    }
  }
}

}  // namespace
}  // namespace samebits::detail
