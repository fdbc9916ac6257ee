#include "samebits/product.hpp"

#include <gtest/gtest.h>

#include "reference.hpp"

namespace samebits {
namespace {

TEST(Matmul, IsATreeOfChainsWithTheBiasLast) {
  constexpr std::int64_t m = 15, k = 300, n = 41, leaf = 64;
  const auto a = reference::sample(m * k), weight = reference::sample(n * k, 1);
  const auto bias = reference::sample(n, 2);
  std::vector<float> expected, actual(m * n);
  for (std::int64_t i = 0; i < m * n; ++i) {
    std::vector<float> leaves((k + leaf - 1) / leaf);
    for (std::int64_t p = 0; p < k; ++p)
      leaves[p / leaf] = std::fma(a[i / n * k + p], weight[i % n * k + p], leaves[p / leaf]);
    expected.push_back(reference::tree<float>(leaves, std::plus<>{}) + bias[i % n]);
  }
  const View transposed(weight.data(), DType::float32, {k, n}, {4, 4 * k}, Device::cpu());
  matmul({a.data(), DType::float32, {m, k}}, transposed, {actual.data(), DType::float32, {m, n}},
         {.bias = View(bias.data(), DType::float32, {n}), .leaf = leaf});
  EXPECT_EQ(reference::bits(actual), reference::bits(expected));
}

TEST(Matmul, AStepOfHalvesCutsEachTerm) {
  // The bfloat16 values 1, 1.5 * 2^-25 and 2^-26. Each small term loses what is below 2^-25.
  std::vector<std::uint16_t> a(16, 0x3340), ones(16, 0x3F80);
  a[0] = 0x3F80;
  a[15] = 0x3280;
  float total = 0;
  matmul({a.data(), DType::bfloat16, {16}}, {ones.data(), DType::bfloat16, {16}},
         {&total, DType::float32, {}});
  EXPECT_EQ(total, 1 + 12 * 0x1p-25F);  // 14 units, cut to a float
}

TEST(Matmul, HasNumpysShapes) {
  EXPECT_TRUE(matmul_shape({5, 1, 2, 3}, {4, 3, 6}) == (Dims{5, 4, 2, 6}));
  EXPECT_TRUE(matmul_shape({3}, {4, 3, 6}) == (Dims{4, 6}));
  EXPECT_TRUE(matmul_shape({3}, {3}).empty());
  EXPECT_THROW(matmul_shape({2, 3}, {2, 3}), std::invalid_argument);
}

}  // namespace
}  // namespace samebits
