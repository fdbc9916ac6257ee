// The public scatter, index and segment API on the CPU, and how a call is laid out.
#include "scatter/problem.hpp"

#include <gtest/gtest.h>

#include "batched_scatter.hpp"
#include "reference.hpp"
#include "scatter/plan.hpp"

namespace samebits {
namespace {

constexpr DType kFloat = DType::float32;

TEST(Groups, APlanAnIndexAndSegmentsGiveTheDenseBits) {
  constexpr int kSlots = 5;
  constexpr int kEach = 300;
  const auto src = reference::sample(kSlots * kEach);
  const View source(src.data(), kFloat, {kSlots * kEach});
  std::vector<std::int32_t> slots(src.size());
  for (std::size_t i = 0; i < slots.size(); ++i) slots[i] = i % kSlots;
  const View index(slots.data(), DType::int32, source.shape);
  std::vector<float> values(kSlots);
  const MutableView x(values.data(), kFloat, {kSlots});
  const auto columns = reference::bits(reference::sums(src, kSlots, 0));

  scatter_reduce(GroupReduction::sum, x, 0, index, source, x);
  EXPECT_EQ(reference::bits(values), columns);
  index_reduce(GroupReduction::sum, x, 0, ScatterPlan(index, kSlots), source, x,
               {.include_self = false});
  EXPECT_EQ(reference::bits(values), columns);

  const std::int64_t offsets[] = {0, 300, 600, 900, 1200, 1500};
  segment_reduce(GroupReduction::sum, source, 0, {offsets, DType::int64, {kSlots + 1}}, x);
  EXPECT_EQ(reference::bits(values), reference::bits(reference::sums(src, kEach, 1)));
  EXPECT_THROW(ScatterPlan(index, kSlots - 1), std::out_of_range);
}

TEST(Groups, AnExpandedIndexIsSortedOnceForWholeRows) {
  // Validation touches no memory, so the addresses are made up.
  const auto at = [](int place) { return reinterpret_cast<void*>(std::uintptr_t{1} << place); };
  const View x(at(30), kFloat, {128, 24});
  const View src(at(31), kFloat, {1280, 24});
  const auto problem_for = [&](const Dims& strides) {
    const View index(at(32), DType::int64, src.shape, strides, Device::cpu());
    return detail::make_scatter(GroupReduction::sum, x, 0, &index, nullptr, true, src, x, {});
  };
  EXPECT_EQ(problem_for({8, 0}).index.count, 1280);
  EXPECT_EQ(problem_for({8, 0}).columns[0].extent, 24);
  EXPECT_EQ(problem_for({24 * 8, 8}).index.count, 1280 * 24);
}

TEST(Groups, BatchesOfLinesGiveTheBitsOfOneSort) {
  expect_batches_to_match(
      Device::cpu(), [](std::size_t bytes) { return std::malloc(bytes); }, std::free, [] {});
}

TEST(Groups, TheLimitsApplyToALine) {
  const auto at = [](int place) { return reinterpret_cast<void*>(std::uintptr_t{1} << place); };
  const View x(at(40), kFloat, {1 << 23, 1000});
  const View src(at(41), kFloat, {1 << 23, 512});
  const View index(at(42), DType::int16, src.shape);
  const auto whole =
      detail::make_scatter(GroupReduction::sum, x, 1, &index, nullptr, true, src, x, {});
  std::int64_t entries = 0;
  detail::for_each_batch(whole, GroupReduction::sum, 1, index, src, x, detail::kBatchEntries,
                         [&](const detail::GroupProblem& batch) {
                           EXPECT_LE(batch.index.count, detail::kBatchEntries);
                           EXPECT_TRUE(batch.index.fits_one_sort());
                           entries += batch.index.count;
                         });
  EXPECT_EQ(entries, std::int64_t{1} << 32);
}

TEST(Groups, EntriesAreCountedLineAfterLine) {
  const auto at = [](int place) { return reinterpret_cast<void*>(std::uintptr_t{1} << place); };
  const View x(at(30), kFloat, {3, 7, 4});
  const View src(at(31), kFloat, {3, 5, 4});
  const View entries(at(32), DType::int32, src.shape);
  const detail::Index index =
      detail::make_scatter(GroupReduction::sum, x, 1, &entries, nullptr, true, src, x, {}).index;
  for (int entry = 0; entry < index.count; ++entry) {
    const int line = entry / 5;
    EXPECT_EQ(index.position_of(entry), line / 4 * 20 + entry % 5 * 4 + line % 4);
    EXPECT_EQ(index.slot(index.position_of(entry), 6), line * 7 + 6);
  }
}

TEST(Groups, RoutesAndScratchFollowTheIndexAndNotTheWidth) {
  const auto at = [](int place) { return reinterpret_cast<void*>(std::uintptr_t{1} << place); };
  constexpr std::int64_t kCount = 1 << 23;
  for (const std::int64_t width : {1, 3, 4, 5, 128, 2048}) {
    const View x(at(40), kFloat, {100, width});
    const View src(at(41), kFloat, {kCount, width});
    const View index(at(42), DType::int32, {kCount});
    const auto problem =
        detail::make_scatter(GroupReduction::sum, x, 0, &index, nullptr, false, src, x, {});
    detail::Groups groups{{nullptr, nullptr, nullptr, 100}, {}, kCount, 100, kCount, nullptr};
    groups.tile_order = static_cast<const std::uint16_t*>(at(43));
    const detail::GroupPlan plan = detail::plan_groups(problem, groups);
    EXPECT_EQ(plan.width > 0, width % 4 == 0);
    EXPECT_EQ(detail::sorts_sources(problem), width == 1);
    EXPECT_EQ(detail::stages_sources(problem, groups), width <= 4);
    EXPECT_LE(kCount >> (plan.levels + 1) * plan.args.chunk_bits, 0);
    EXPECT_LE(plan.scratch_bytes(), 17 << 20);
  }
}

}  // namespace
}  // namespace samebits
