// An index that is too large for one sort goes in batches. This makes a small one do so.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "reference.hpp"
#include "scatter/api.hpp"

namespace samebits {

/// `allocate` gives memory that both the host and `device` can use, once `wait` has returned.
template <class Allocate, class Free, class Wait>
void expect_batches_to_match(Device device, Allocate allocate, Free release, Wait wait) {
  constexpr int kEntries = 7 * 60 * 5;
  constexpr int kSlots = 7 * 4 * 5;
  const std::unique_ptr<void, Free> memory(allocate(4 * (2 * kEntries + 3 * kSlots)), release);
  auto* sources = static_cast<float*>(memory.get());
  auto* olds = sources + kEntries;
  auto* whole = olds + kSlots;
  auto* batched = whole + kSlots;
  auto* entries = reinterpret_cast<std::int32_t*>(batched + kSlots);
  std::ranges::copy(reference::sample(kEntries + kSlots), sources);
  std::generate_n(entries, kEntries, [random = std::mt19937()]() mutable { return random() % 4; });

  const View src(sources, DType::float32, {7, 60, 5}, device);
  const View index(entries, DType::int32, src.shape, device);
  const View x(olds, DType::float32, {7, 4, 5}, device);
  const auto run_batches = [&](int most_entries) {
    const MutableView out(batched, x.dtype, x.shape, device);
    const auto mean = GroupReduction::mean;
    std::fill_n(batched, kSlots, 0.0F);
    detail::scatter_in_batches(
        detail::make_scatter(mean, x, 1, &index, nullptr, true, src, out, {}), mean, 1, index, src,
        out, {}, most_entries);
    wait();
  };
  scatter_reduce(GroupReduction::mean, x, 1, index, src, {whole, x.dtype, x.shape, device});
  wait();
  for (const int most_entries : {1, 130, 700}) {
    run_batches(most_entries);
    EXPECT_EQ(reference::bits({batched, batched + kSlots}),
              reference::bits({whole, whole + kSlots}));
  }
  entries[kEntries - 1] = 4;
  EXPECT_THROW(run_batches(130), std::out_of_range);
  wait();
  EXPECT_EQ(std::count(batched, batched + kSlots, 0.0F), kSlots);
}

}  // namespace samebits
