#include "samebits/scan.hpp"

#include <gtest/gtest.h>

#include "reference.hpp"

namespace samebits {
namespace {

TEST(Scan, EachElementIsTheTreeOverItsPrefix) {
  constexpr std::int64_t kLength = 3500;
  std::vector<float> values = reference::sample(kLength), expected(kLength);
  for (std::size_t i = 0; i < values.size(); ++i)
    expected[i] = reference::tree<float>(std::span(values).first(i + 1), std::plus<>{});
  const MutableView in_place(values.data(), DType::float32, {kLength});
  scan(Scan::cumsum, in_place, 0, in_place);
  EXPECT_EQ(reference::bits(values), reference::bits(expected));
}

TEST(Scan, RefusesMixedDevicesAndUnknownScans) {
  float values[] = {1, 2};
  const MutableView on_gpu(values, DType::float32, {2}, Device::cuda());
  const MutableView on_cpu(values, DType::float32, {2});
  EXPECT_THROW(scan(Scan::cumsum, on_gpu, 0, on_cpu), std::invalid_argument);
  EXPECT_THROW(scan(static_cast<Scan>(5), on_cpu, 0, on_cpu), std::invalid_argument);
  EXPECT_EQ(values[1], 2);
}

}  // namespace
}  // namespace samebits
