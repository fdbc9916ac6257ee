// Walks the route `tiles` on the host, thread by thread.
#include "reduce/strided/tiles.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "reduce/api.hpp"

namespace samebits::detail {
namespace {

int64_t offset_in(const PerAxis<Axis>& axes, int64_t position) {
  int64_t offset = 0;
  for (const Axis& axis : axes) {
    offset += position % axis.extent * axis.in_stride;
    position /= axis.extent;
  }
  return offset;
}

Problem random_problem(std::mt19937& random, double bits_left) {
  constexpr DType kTypes[] = {DType::float16, DType::float32, DType::float64, DType::complex128,
                              DType::int8};
  const DType dtype = kTypes[random() % 5];
  const int rank = 1 + static_cast<int>(random() % 5);
  Dims shape;
  Dims axes;
  for (int axis = 0; axis < rank; ++axis) {
    const double bits = std::uniform_real_distribution<double>(0, bits_left)(random);
    bits_left -= bits;
    shape.push_back(std::llround(std::exp2(random() % 4 == 0 ? std::floor(bits) : bits)));
    if (random() % 4 != 0) axes.push_back(axis);
  }
  std::shuffle(shape.begin(), shape.end(), random);
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  Dims strides = shape;
  int64_t stride = size_of(dtype);
  for (const int axis : order) {
    constexpr int kFactors[] = {1, 1, 1, 1, 1, 1, 1, 2, -1, 0};
    const int factor = kFactors[random() % 10];
    strides[axis] = stride * factor;
    stride *= factor == 0 ? 1 : shape[axis] * std::abs(factor);
  }
  const bool wide = (dtype == DType::float16 || dtype == DType::float64) && random() % 4 == 0;
  const Reduction reduction = wide ? Reduction::var : Reduction::sum;
  const View input(reinterpret_cast<void*>(1ULL << 50), dtype, shape, strides, Device::cuda());
  const MutableView out(reinterpret_cast<void*>(1 << 30), result_dtype(reduction, dtype),
                        result_shape(shape, axes), Device::cuda());
  return make_problem(reduction, input, axes, out, {});
}

// Each input is copied once, to its place in the tile, and each split has one owner.
template <int Items>
void expect_covered(const Problem& problem, const Pass& pass) {
  const KernelArgs& args = pass.args;
  const TileIndexing& indexing = args.tile_indexing;
  const int element = size_of(problem.conversion.stored);
  std::set<int64_t> sinks;
  int64_t copied = 0;
  for (int64_t block = 0; block < pass.blocks; ++block) {
    std::vector<bool> filled(size_t{indexing.teams} * indexing.team_pitch);
    for (int thread = 0; thread < pass.shape.x; ++thread) {
      const ThreadCoords coords = indexing.coords_of(thread);
      const int64_t team = block * indexing.teams + coords.team;
      if (coords.team >= indexing.teams || team >= args.packs) continue;
      const Window window = indexing.window_at(args.reduced.offset(team), args.length);
      ASSERT_LE(window.count, indexing.runs.value() * Items);
      ASSERT_LE(indexing.tile_index(0, ceil_div(window.count, Items) * Items), indexing.team_pitch);
      const uint32_t first = window.origin + coords.lane_start + coords.depth_index;
      const uint32_t count = indexing.copied(window, coords, Items);
      if (count == 0) continue;
      uint32_t offsets[Items];
      indexing.layout.offsets(first, count - 1, offsets);
      ASSERT_EQ(offsets[Items - 1], offsets[count - 1]);
      for (uint32_t i = 0; i < count; ++i) {
        const uint32_t position = first + i * indexing.step.value();
        ASSERT_LT(position, args.length);
        ASSERT_EQ(int64_t{static_cast<int>(offsets[i])} * element,
                  offset_in(problem.geometry.reduced, position));
        const uint32_t index = indexing.tile_index(coords.team, position - window.start);
        ASSERT_EQ(index / indexing.team_pitch, coords.team);
        ASSERT_FALSE(filled[index]);
        filled[index] = true;
        if (position < window.start) continue;
        ++copied;
        if (position % pass.split_length != 0) continue;
        const int64_t split = position / pass.split_length;
        ASSERT_TRUE(
            sinks.insert(args.written.offset(team) + split * args.sink.split_stride).second);
      }
    }
  }
  EXPECT_EQ(copied, problem.geometry.outputs() * args.length);
  EXPECT_EQ(std::ssize(sinks), problem.geometry.outputs() * args.splits);
}

TEST(Tiles, CopyEveryInputOnceToItsPlace) {
  std::mt19937 random(0);
  std::map<std::string, int> seen;
  for (int trial = 0; trial < 1500 && !HasFailure(); ++trial) {
    const Problem problem = random_problem(random, 17);
    const Plan plan = make_plan(problem, 132, {Route::tiles, {}});
    const std::string text = describe(plan);
    SCOPED_TRACE(describe(problem) + text);
    for (const char* way : {"across teams", "in order", "down lines", "over lines"}) {
      seen[way] += text.find(way) != std::string::npos ? 1 : 0;
    }
    const int items = items_per_thread(problem.operation.value_bytes);
    (items == 32   ? expect_covered<32>
     : items == 16 ? expect_covered<16>
                   : expect_covered<8>)(problem, plan.passes[0]);
  }
  for (const auto& [way, count] : seen) EXPECT_GT(count, 10) << way;
}

TEST(Tiles, FitABlockAndKeepTheScratchSmall) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100'000 && !HasFailure(); ++trial) {
    const Problem problem = random_problem(random, 27);
    if (!fits_tiles(problem)) continue;
    const Plan plan = make_plan(problem, 132, {Route::tiles, {}});
    const Pass& pass = plan.passes[0];
    const int items = items_per_thread(problem.operation.value_bytes);
    const auto plans = [&] { return describe(problem) + describe(plan); };
    EXPECT_LE(pass.shape.x, kTileThreads) << plans();
    EXPECT_GE(pass.shape.x, pass.args.tile_indexing.teams) << plans();
    EXPECT_LE(pass.shared_bytes, kMaxSharedBytes) << plans();
    EXPECT_LE(pass.split_length, kWarpSize * items) << plans();
    EXPECT_EQ(int64_t{pass.args.tile_indexing.runs.value()} * items % pass.split_length, 0)
        << plans();

    const int64_t bytes =
        problem.geometry.outputs() * problem.geometry.length() * size_of(problem.input_dtype);
    const Plan chosen = make_plan(problem, 132);
    EXPECT_LE(chosen.scratch_bytes, bytes / 5 + (1 << 20)) << describe(problem) << describe(chosen);
  }
}

TEST(Tiles, DivideEveryNumberBelowTheirLimit) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 100'000; ++trial) {
    const uint32_t divisor = std::max<uint32_t>(1, random() >> (1 + random() % 31));
    const uint32_t last_multiple = 0x7FFFFFFFU / divisor * divisor;
    for (const uint32_t n :
         {0U, divisor - 1, divisor, last_multiple - 1, last_multiple, 0x7FFFFFFFU}) {
      ASSERT_EQ(Divisor32(divisor).quotient(n), n / divisor) << n << " / " << divisor;
    }
  }
}

}  // namespace
}  // namespace samebits::detail
