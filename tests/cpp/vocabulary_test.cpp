// The C++ forms of initial values, averages, float8, and grouped calls with steps.
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "samebits/groups.hpp"

namespace samebits {
namespace {

constexpr DType kFloat = DType::float32;

TEST(Vocabulary, SkipsNanAndJoinsInitialLast) {
  const float x[] = {NAN, 2, 5};
  float result = 0;
  reduce(Reduction::nanprod, {x, kFloat, {3}}, {0}, {&result, kFloat, {}}, {.initial = 0.5});
  EXPECT_EQ(result, 5);
  EXPECT_THROW(mean({x, kFloat, {3}}, {0}, {&result, kFloat, {}}, {.initial = 0.5}),
               std::invalid_argument);
  EXPECT_EQ(result, 5);
}

TEST(Vocabulary, AveragesFloat8) {
  const std::uint8_t x[] = {0x38, 0x7E};  // 1 and 448
  const std::int32_t weights[] = {3, 1};
  float result = 0;
  average({x, DType::float8_e4m3fn, {2}}, {weights, DType::int32, {2}}, {0}, {&result, kFloat, {}});
  EXPECT_EQ(result, 112.75);
}

TEST(Vocabulary, GathersAndFindsPositions) {
  const float table[] = {4, 9, 1};
  const std::int64_t offsets[] = {0, 3, 3}, rows[] = {2, 1, 1};
  std::array<float, 2> maxima{};
  std::array<std::int64_t, 2> found{};
  const View gather(rows, DType::int64, {3});
  const auto run = [&](const MutableView& positions) {
    segment_reduce(GroupReduction::amax, {table, kFloat, {3}}, 0, {offsets, DType::int64, {3}},
                   {maxima.data(), kFloat, {2}}, {.gather = &gather, .positions = &positions});
  };
  EXPECT_THROW(run({found.data() + 1, DType::int64, {2}, {-8}, Device{}}), std::invalid_argument);
  run({found.data(), DType::int64, {2}});
  EXPECT_EQ(maxima, (std::array<float, 2>{9, 0}));
  EXPECT_EQ(found, (std::array<std::int64_t, 2>{1, -1}));
}

TEST(Vocabulary, TakesTheSoftmaxOfGroupsInPlace) {
  std::array<float, 3> x{7, -3, 7};
  const std::int32_t index[] = {1, 0, 1};
  const MutableView view(x.data(), kFloat, {3});
  index_softmax(view, 0, ScatterPlan({index, DType::int32, {3}}, 2), view);
  EXPECT_EQ(x, (std::array<float, 3>{0.5, 1, 0.5}));
}

}  // namespace
}  // namespace samebits
