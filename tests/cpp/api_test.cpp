// The public API on the CPU.
#include <gtest/gtest.h>

#include <cfenv>
#include <limits>
#include <string>

#include "reference.hpp"
#include "samebits/groups.hpp"
#include "samebits/normalize.hpp"
#include "samebits/partial.hpp"
#include "samebits/samebits.hpp"

namespace samebits {
namespace {

constexpr DType kFloat = DType::float32;

TEST(Api, SumsAlongEachAxis) {
  const Dims shape{301, 517};
  const auto x = reference::sample(shape[0] * shape[1]);
  for (const int axis : {0, 1}) {
    std::vector<float> out(shape[1 - axis]);
    sum({x.data(), kFloat, shape}, {axis}, {out.data(), kFloat, {shape[1 - axis]}});
    EXPECT_EQ(reference::bits(out), reference::bits(reference::sums(x, shape[1], axis)));
  }
}

TEST(Api, EachFunctionIsItsReduction) {
  const float x[] = {2, 3, 7, std::numeric_limits<float>::quiet_NaN()};
  const auto result = [&](auto function, std::int64_t count) {
    float out = 0;
    function({x, kFloat, {count}}, Axes::all(), {&out, kFloat, {}}, {});
    return out;
  };
  EXPECT_EQ(result(sum, 3), 12);
  EXPECT_EQ(result(mean, 3), 4);
  EXPECT_EQ(result(prod, 3), 42);
  EXPECT_EQ(result(nansum, 4), 12);
  EXPECT_EQ(result(nanmean, 4), 4);
}

TEST(Api, IgnoresAndKeepsTheCallersRoundingMode) {
  const auto x = reference::sample(1000);
  const auto expected = reference::sums(x, 100, 1);
  std::vector<float> out(10);
  std::fesetround(FE_UPWARD);
  sum({x.data(), kFloat, {10, 100}}, {-1}, {out.data(), kFloat, {10}});
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(reference::bits(out), reference::bits(expected));
}

TEST(Api, DescribesTheResult) {
  EXPECT_EQ(result_shape({2, 3, 4}, {-1, 0}), (Dims{3}));
  EXPECT_EQ(result_shape({2, 3, 4}, {1}, true), (Dims{2, 1, 4}));
  EXPECT_EQ(result_shape({2, 3}, {}), (Dims{2, 3}));
  EXPECT_EQ(result_shape({2, 3}, Axes::all()), Dims{});
  EXPECT_EQ(result_dtype(Reduction::sum, DType::bool8), DType::int64);
  EXPECT_EQ(result_dtype(Reduction::prod, DType::uint8), DType::uint64);
  EXPECT_EQ(result_dtype(Reduction::mean, DType::int8), DType::float64);
  EXPECT_EQ(result_dtype(Reduction::sum, DType::float16, kFloat), kFloat);
}

TEST(Api, RefusesMalformedViewsAndWritesNothing) {
  const float x[4] = {};
  float out = 7;
  const MutableView scalar{&out, kFloat, {}};
  const auto sum_all = [&](const View& input) { sum(input, Axes::all(), scalar); };
  const auto most = std::numeric_limits<std::int64_t>::max();
  const Device cpu = Device::cpu();
  EXPECT_THROW(sum_all({nullptr, kFloat, {4}}), std::invalid_argument);
  EXPECT_THROW(sum_all({x, kFloat, {-1}}), std::invalid_argument);
  EXPECT_THROW(sum_all({x, kFloat, {2, 2}, {4}, cpu}), std::invalid_argument);
  EXPECT_THROW(sum_all({x, kFloat, {most, most}, {0, 0}, cpu}), std::invalid_argument);
  EXPECT_THROW(sum_all({x, kFloat, {4}, {most}, cpu}), std::invalid_argument);
  EXPECT_THROW(sum_all({x, kFloat, {2}, {-most - 1}, cpu}), std::invalid_argument);
  EXPECT_THROW(sum_all({x, kFloat, {2}, {-(most >> 8)}, cpu}), std::invalid_argument);
  EXPECT_THROW(sum_all({x, kFloat, {4}, Device::cuda()}), std::invalid_argument);
  EXPECT_THROW(sum_all({x, DType::float16, {4}}), DTypeError);
  EXPECT_THROW(sum({x, kFloat, {4}}, {1}, scalar), std::out_of_range);
  EXPECT_EQ(out, 7);
}

struct Absurd {
  Dims shape;
  Dims strides;
  const char* cause;
};

template <class Call>
void expect_refusal(const char* name, const char* cause, Call call) {
  try {
    call();
    ADD_FAILURE() << name << " was not refused";
  } catch (const std::invalid_argument& error) {
    EXPECT_NE(std::string(error.what()).find(cause), std::string::npos)
        << name << ": " << error.what();
  }
}

TEST(Api, EveryCallRefusesAbsurdViews) {
  constexpr auto kMost = std::numeric_limits<std::int64_t>::max();
  constexpr auto kSum = GroupReduction::sum;
  const Absurd cases[] = {
      {{kMost}, {0}, "2^48 elements"},
      {{-9}, {8}, "negative extent"},
      {{9}, {kMost}, "2^56 bytes"},
      {{9}, {-kMost - 1}, "2^56 bytes"},
      {{9}, {std::int64_t{1} << 61}, "2^56 bytes"},  // a span that wraps to 0
      {{9}, {-(std::int64_t{1} << 52)}, "address space"},
      {{9}, {}, "but the strides"},
  };
  const std::vector<float> ones(9, 1);
  const std::int64_t zeros[10] = {};
  std::vector<float> written(9, 7);
  const View x(ones.data(), kFloat, {9});
  const View index(zeros, DType::int64, {9});
  const MutableView out(written.data(), kFloat, {9});
  const MutableView scalar(written.data(), kFloat, {});
  for (const Absurd& absurd : cases) {
    SCOPED_TRACE(&absurd - cases);
    std::int64_t memory = 0;
    const MutableView bad(&memory, kFloat, absurd.shape, absurd.strides, Device::cpu());
    const View bad_index(&memory, DType::int64, absurd.shape, absurd.strides, Device::cpu());
    const auto refused = [&](const char* name, auto call) {
      expect_refusal(name, absurd.cause, call);
    };
    refused("sum", [&] { sum(bad, {0}, scalar); });
    refused("softmax", [&] { softmax(bad, 0, out); });
    refused("softmax in place", [&] { log_softmax(bad, 0, bad); });
    refused("weight", [&] { rms_norm(x, bad, 0, out); });
    refused("partial", [&] { partial(Reduction::sum, bad, 0, 0); });
    refused("x", [&] { index_reduce(kSum, bad, 0, index, x, bad); });
    refused("src", [&] { index_reduce(kSum, x, 0, index, bad, out); });
    refused("index", [&] { index_reduce(kSum, x, 0, bad_index, x, out); });
    refused("scattered src", [&] { scatter_reduce(kSum, x, 0, index, bad, out); });
    refused("scattered index", [&] { scatter_reduce(kSum, x, 0, bad_index, x, out); });
    refused("segments", [&] { segment_reduce(kSum, bad, 0, {zeros, DType::int64, {10}}, out); });
    refused("offsets", [&] { segment_reduce(kSum, x, 0, bad_index, out); });
    refused("plan", [&] { return ScatterPlan(bad_index, 9); });
    if (absurd.shape == out.shape) {
      refused("out", [&] { sum(x, {}, bad); });
      refused("softmax's out", [&] { softmax(x, 0, bad); });
      refused("a part's out", [&] {
        partial(Reduction::sum, {ones.data(), kFloat, {1, 9}}, 0, 0).result(bad);
      });
    }
  }
  expect_refusal("shape", "2^48 elements", [&] { return View(zeros, kFloat, {kMost, kMost}); });
  expect_refusal("offset", "2^48", [&] { partial(Reduction::sum, x, 0, kMost); });
  expect_refusal("size", "2^32 - 1", [&] { return ScatterPlan(index, kMost); });
  EXPECT_EQ(written, std::vector<float>(9, 7));
}

TEST(Api, TwoResults) {
  const float x[] = {1, 7, 7, 5};
  const View input(x, DType::float32, {4});
  float value = 0;
  float mean = 0;
  std::int64_t position = -1;
  const MutableView first(&value, DType::float32, {});
  reduce_pair(Reduction::max_with_index, input, {0}, first, {&position, DType::int64, {}});
  EXPECT_EQ(std::pair(value, position), std::pair(7.0F, std::int64_t{1}));
  reduce_pair(Reduction::var_mean, input, {0}, first, {&mean, DType::float32, {}},
              {.correction = 1});
  EXPECT_EQ(std::pair(value, mean), std::pair(8.0F, 5.0F));
  EXPECT_THROW(reduce(Reduction::aminmax, input, {0}, first), std::invalid_argument);
  EXPECT_THROW(reduce_pair(Reduction::amax, input, {0}, first, first), std::invalid_argument);
}

TEST(Api, PartsMergeIntoTheWhole) {
  const auto x = reference::sample(1000);
  const auto part = [&](std::int64_t begin, std::int64_t end) {
    return partial(Reduction::sum, {x.data() + begin, DType::float32, {end - begin}}, 0, begin);
  };
  std::vector<float> total(1);
  const MutableView out(total.data(), DType::float32, {});
  const Partial ends[] = {part(700, 1000), part(0, 33)};
  EXPECT_THROW(merge(ends).result(out), std::invalid_argument);
  const Partial all[] = {merge(ends), part(33, 700)};
  merge(all).result(out);
  EXPECT_EQ(reference::bits(total), reference::bits(reference::sums(x, 1000, 1)));
}

TEST(Api, RowWiseOperationsInPlace) {
  std::vector<float> x{3, -3, 3, 3};
  const std::vector<float> weight{2, -2, 2, 2};
  const MutableView view(x.data(), DType::float32, {4});
  rms_norm(view, View(weight.data(), DType::float32, {4}), 0, view);
  EXPECT_EQ(x, std::vector<float>(4, 2));
  softmax(view, 0, view);
  EXPECT_EQ(x, std::vector<float>(4, 0.25F));
  log_softmax(view, 0, view);
  EXPECT_EQ(x, std::vector<float>(4, -1.3862944F));
}

}  // namespace
}  // namespace samebits
