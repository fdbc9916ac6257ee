// The public embedding bag API on the CPU.
#include "samebits/embedding.hpp"

#include <gtest/gtest.h>

#include "reference.hpp"

namespace samebits {
namespace {

constexpr DType kFloat = DType::float32;

TEST(EmbeddingBag, WeightedSumsAndTheirGradientsAreTreesOfProducts) {
  // Every bag names every row in order, so each output is a dense sum of products.
  constexpr int kBags = 11;
  constexpr int kRows = 37;
  constexpr int kColumns = 21;
  constexpr std::size_t kEntries = std::size_t{kBags} * kRows;
  const auto table = reference::sample(std::size_t{kRows} * kColumns, 1);
  const auto grad = reference::sample(std::size_t{kBags} * kColumns, 2);
  const auto weights = reference::sample(kEntries, 3);
  std::vector<std::int32_t> rows(kEntries);
  std::vector<float> terms(kEntries * kColumns);
  std::vector<float> shares(terms.size());
  std::vector<float> products(terms.size());
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const std::size_t entry = i / kColumns;
    const std::size_t in_grad = entry / kRows * kColumns + i % kColumns;
    const float value = table[i % table.size()];
    rows[entry] = static_cast<std::int32_t>(entry % kRows);
    terms[entry % kRows * grad.size() + in_grad] = value * weights[entry];
    shares[i] = grad[in_grad] * weights[entry];
    products[i] = value * grad[in_grad];
  }
  const View table_view(table.data(), kFloat, {kRows, kColumns});
  const View grad_view(grad.data(), kFloat, {kBags, kColumns});
  const Bags bags{.indices = {rows.data(), DType::int32, {kBags, kRows}},
                  .weights = View(weights.data(), kFloat, {kBags, kRows}),
                  .mode = BagMode::sum};

  std::vector<float> result(grad.size());
  const MutableView out(result.data(), kFloat, embedding_bag_shape(table_view.shape, bags));
  embedding_bag(table_view, bags, out);
  const auto sums = reference::bits(reference::sums(terms, std::ssize(grad), 0));
  EXPECT_EQ(reference::bits(result), sums);

  std::vector<float> for_table(table.size());
  embedding_bag_table_gradient(grad_view, bags, {for_table.data(), kFloat, table_view.shape});
  EXPECT_EQ(reference::bits(for_table),
            reference::bits(reference::sums(shares, std::ssize(table), 0)));

  std::vector<float> for_weights(kEntries);
  embedding_bag_weights_gradient(grad_view, table_view, bags,
                                 {for_weights.data(), kFloat, bags.indices.shape});
  EXPECT_EQ(reference::bits(for_weights), reference::bits(reference::sums(products, kColumns, 1)));

  rows.back() = kRows;
  EXPECT_THROW(embedding_bag(table_view, bags, out), std::out_of_range);
  EXPECT_EQ(reference::bits(result), sums);
}

}  // namespace
}  // namespace samebits
