#include <gtest/gtest.h>

#include "samebits/groups.hpp"
#include "samebits/partial.hpp"

namespace samebits {
namespace {

constexpr double kValues[] = {1e308, 1e308, 1, -1e308, 0x1p-53, -1e308, 5e-324};
// The last value breaks a tie.
constexpr double kSum = 1 + 0x1p-52;

TEST(Exact, DenseGroupedAndShardedSumsAgree) {
  const View x(kValues, DType::float64, {7});
  double results[3] = {};
  sum(x, {0}, {results, DType::float64, {}}, {.order = Order::exact});
  const std::int64_t offsets[] = {0, 7};
  segment_reduce(GroupReduction::sum, x, 0, {offsets, DType::int64, {2}},
                 {results + 1, DType::float64, {1}}, {.order = Order::exact});
  const Partial parts[] = {
      partial(Reduction::sum, {kValues + 2, DType::float64, {5}}, 0, 0, {.order = Order::exact}),
      partial(Reduction::sum, {kValues, DType::float64, {2}}, 0, 0, {.order = Order::exact})};
  merge(parts).result({results + 2, DType::float64, {}});
  for (const double result : results) EXPECT_EQ(result, kSum);
}

}  // namespace
}  // namespace samebits
