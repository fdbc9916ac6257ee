// The C++ API of the norms and losses, and the routes that their sweeps take on a GPU.
#include <gtest/gtest.h>

#include <algorithm>

#include "reference.hpp"
#include "samebits/loss.hpp"
#include "samebits/normalize.hpp"
#include "sweep/api.hpp"

namespace samebits {
namespace {

using Floats = std::vector<float>;
using Names = std::vector<std::string>;
using reference::bits;

constexpr DType kFloat = DType::float32;
constexpr std::int64_t kRows = 37;
constexpr std::int64_t kColumns = 301;

MutableView matrix(Floats& values) { return {values.data(), kFloat, {kRows, kColumns}}; }
MutableView line(Floats& values) { return {values.data(), kFloat, {std::ssize(values)}}; }

TEST(Layers, LayerNormAndItsGradientsFollowTheManual) {
  Floats x = reference::sample(kRows * kColumns), grad = reference::sample(x.size(), 1);
  Floats weight = reference::sample(kColumns, 2), bias = reference::sample(kColumns, 3);
  Floats expected(x.size()), products(x.size()), means(kRows);
  for (std::int64_t row = 0; row < kRows; ++row) {
    const float* first = &x[row * kColumns];
    std::vector<double> distances(kColumns), squares(kColumns);
    for (std::int64_t i = 0; i < kColumns; ++i) {
      distances[i] = static_cast<double>(first[i]) - *first;
      squares[i] = distances[i] * distances[i];
    }
    const double shift = reference::tree<double>(distances, std::plus<>{}) / kColumns;
    const double variance =
        reference::tree<double>(squares, std::plus<>{}) / kColumns - shift * shift;
    means[row] = static_cast<float>(*first + shift);
    for (std::int64_t i = 0; i < kColumns; ++i) {
      const float unit =
          (first[i] - means[row]) * static_cast<float>(1 / std::sqrt(variance + 1e-5));
      expected[row * kColumns + i] = std::fma(unit, weight[i], bias[i]);
      products[row * kColumns + i] = grad[row * kColumns + i] * unit;
    }
  }

  Floats y(x.size()), mean(kRows), rstd(kRows);
  const NormOptions saving{.mean = line(mean), .rstd = line(rstd)};
  layer_norm(matrix(x), line(weight), line(bias), matrix(y), saving);
  EXPECT_EQ(bits(y), bits(expected));
  EXPECT_EQ(bits(mean), bits(means));

  Floats of_x(x.size()), of_weight(kColumns), of_bias(kColumns), recomputed(x.size());
  layer_norm_backward(matrix(grad), matrix(x), line(weight),
                      {matrix(of_x), line(of_weight), line(of_bias)}, saving);
  EXPECT_EQ(bits(of_weight), bits(reference::sums(products, kColumns, 0)));
  EXPECT_EQ(bits(of_bias), bits(reference::sums(grad, kColumns, 0)));
  layer_norm_backward(matrix(grad), matrix(x), line(weight), {.x = matrix(recomputed)});
  EXPECT_EQ(bits(recomputed), bits(of_x));
}

TEST(Layers, CrossEntropyIsMadeOfLogSoftmaxAndSoftmax) {
  Floats x = reference::sample(kRows * kColumns), logs(x.size()), expected(x.size()), losses(kRows);
  std::vector<std::int64_t> targets(kRows);
  log_softmax(matrix(x), 1, matrix(logs));
  softmax(matrix(x), 1, matrix(expected));
  for (std::int64_t row = 0; row < kRows; ++row) {
    targets[row] = row * 8;
    losses[row] = -logs[row * kColumns + targets[row]];
    expected[row * kColumns + targets[row]] -= 1;
  }
  const View target(targets.data(), DType::int64, {kRows});
  const ClassLossOptions options{.reduction = LossReduction::sum};
  float loss = 0;
  cross_entropy(matrix(x), target, {&loss, kFloat, {}}, options);
  EXPECT_EQ(bits({loss}), bits(reference::sums(losses, kRows, 1)));

  const float one = 1;
  Floats gradient(x.size());
  cross_entropy_backward({&one, kFloat, {}}, matrix(x), target, matrix(gradient), options);
  EXPECT_EQ(bits(gradient), bits(expected));

  targets.back() = kColumns;
  loss = 7;
  EXPECT_THROW(cross_entropy(matrix(x), target, {&loss, kFloat, {}}), std::out_of_range);
  EXPECT_EQ(loss, 7);
}

TEST(Layers, AnElementLossSumsItsRoundedTerms) {
  Floats x = reference::sample(kRows * kColumns), target = reference::sample(kColumns, 1),
         squares(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    const float error = x[i] - target[i % kColumns];
    squares[i] = error * error;
  }
  float loss = 0;
  element_loss(ElementLoss::mse, matrix(x), line(target), {&loss, kFloat, {}});
  EXPECT_EQ(bits({loss}),
            bits({reference::sums(squares, kRows * kColumns, 1)[0] / (kRows * kColumns)}));
}

// The routes of a norm's forward and backward call on a large GPU. Axis 1 has the parameters.
template <class Forward, class Backward>
Names routes(const Dims& shape, Forward forward, Backward backward) {
  Names names;
  detail::kernels_of([&](const detail::Placeholder& array) {
    const auto full = [&] { return array(shape, DType::bfloat16); };
    const auto each = [&] { return array({shape[1]}, kFloat); };
    forward(full(), each(), each(), full(), {});
    detail::sweep_log->routes.emplace_back("then");
    backward(full(), full(), each(), {full(), each(), each()}, {});
    names = detail::sweep_log->routes;
  });
  return names;
}

TEST(Layers, AGpuReadsEachLayoutByItsOwnRoute) {
  EXPECT_EQ(routes({65536, 768}, layer_norm, layer_norm_backward),
            (Names{"sweep_fused_rows", "then", "sweep_rows", "sweep_fused_rows", "sweep_columns",
                   "sweep_combine"}));
  EXPECT_EQ(routes({64, 256, 3136}, batch_norm, batch_norm_backward),
            (Names{"sweep_fused_rows", "then", "sweep_rows", "sweep_combine", "sweep_fused_rows"}));
  // One block for a single long row would leave the GPU idle.
  const Names long_row = routes({1, 1 << 24}, layer_norm, layer_norm_backward);
  EXPECT_EQ(Names(long_row.begin(), long_row.begin() + 3),
            (Names{"sweep_rows", "sweep_combine", "sweep_elements"}));
  const Names columns = routes({200704, 64}, batch_norm, batch_norm_backward);
  EXPECT_EQ(Names(columns.begin(), columns.begin() + 3),
            (Names{"sweep_columns", "sweep_combine", "sweep_elements"}));
}

}  // namespace
}  // namespace samebits
