// The index arithmetic that the kernels use, against plain division.
#include "core/layout.hpp"

#include <gtest/gtest.h>

#include <random>

#include "core/axes.hpp"

namespace samebits::detail {
namespace {

// Spread evenly over magnitudes, and often next to a power of two.
int64_t any_size(std::mt19937_64& random, int max_bits) {
  const int64_t power = int64_t{1} << random() % max_bits;
  const auto offset = static_cast<int64_t>(random() % 2 == 0 ? random() % power : random() % 3 - 1);
  return std::max<int64_t>(power + offset, 1);
}

TEST(Divisor, IsExactNextToEveryMultiple) {
  std::mt19937_64 random(0);
  for (int trial = 0; trial < 200'000; ++trial) {
    const int64_t d = any_size(random, 50);
    const int64_t multiple = any_size(random, 61) / d * d;
    const auto step = static_cast<int>(any_size(random, 20));
    const Divisor divisor(d);
    for (const int64_t n : {multiple, multiple + d - 1, std::max<int64_t>(multiple - step, 0)}) {
      ASSERT_EQ(divisor.quotient(n), n / d) << n << " / " << d;
      uint32_t growth[8];
      divisor.growth(n, step, growth);
      for (int64_t i = 0; i < 8; ++i) {
        ASSERT_EQ(growth[i], (n + i * step) / d - n / d) << n << " / " << d;
      }
    }
  }
}

TEST(Layout, AgreesWithCoordinates) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 50'000; ++trial) {
    const int rank = 1 + static_cast<int>(random() % kMaxMergedAxes);
    const int width = 1 << random() % 4;
    PerAxis<Axis> axes;
    for (int i = 0; i < rank; ++i) {
      axes.push_back(
          {any_size(random, 44 / rank), static_cast<int64_t>(random() % 2001) - 1000, 0});
    }
    const auto first = static_cast<int64_t>(random() % element_count(axes)) / width;
    const int step = 1 << random() % 6;
    const char* base = reinterpret_cast<const char*>(uint64_t{1} << 60);
    const char* addresses[8];
    Layout(axes, &Axis::in_stride, width).addresses(base, first, step, addresses);
    for (int64_t i = 0; i < 8; ++i) {
      int64_t position = first + i * step;
      int64_t expected = 0;
      for (int axis = 0; axis < rank; ++axis) {
        const int pack = axis == 0 ? width : 1;
        const int64_t extent = ceil_div(axes[axis].extent, pack);
        expected += (axis + 1 < rank ? position % extent : position) * pack * axes[axis].in_stride;
        position /= extent;
      }
      ASSERT_EQ(addresses[i] - base, expected);
    }
  }
}

}  // namespace
}  // namespace samebits::detail
