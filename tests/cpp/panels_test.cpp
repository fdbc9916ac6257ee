// Walks the route `panels` on the host, with addresses in place of the inputs.
#include "reduce/strided/panels.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

#include "reduce/api.hpp"

namespace samebits::detail {
namespace {

// Transposed matrices at any address, some with gaps between rows or matrices, in several outputs.
// The operation has the widest states that the route takes.
Problem random_problem(std::mt19937& random, double bits_left) {
  Dims shape;
  for (int axis = 0; axis < 4; ++axis) {
    const double bits = std::uniform_real_distribution<double>(0, bits_left)(random);
    bits_left -= bits;
    shape.push_back(std::llround(std::exp2(bits)) + (axis < 2 ? 5 : 0));
  }
  if (random() % 4 == 0) shape[random() % 2] = 2;
  std::shuffle(shape.begin(), shape.begin() + 2 + random() % 2, random);
  const int64_t columns = std::max<int64_t>(shape[0], 2);
  const auto rows = std::max<int64_t>({shape[1], 2, kPanelSplit / columns + 1});
  const auto gap = [&] { return random() % 4 == 0 ? 2 * static_cast<int64_t>(random() % 40) : 0; };
  const int64_t row_stride = 2 * columns + gap();
  const int64_t matrix_stride = rows * row_stride + gap();
  const View input(reinterpret_cast<void*>((1ULL << 40) + random() % 8 * 2), DType::float16,
                   {shape[3], shape[2], columns, rows},
                   {shape[2] * matrix_stride, matrix_stride, 2, row_stride}, Device::cuda());
  const MutableView out(reinterpret_cast<void*>(1 << 30), DType::float16, {shape[3]},
                        Device::cuda());
  return make_problem(Reduction::logsumexp, input, {1, 2, 3}, out, {});
}

void stage(const Problem& problem, const PanelIndexing& indexing, const Band& band,
           std::vector<const char*>& shared) {
  const auto copy = [&](uint32_t at, const char* pack) {
    for (uint32_t byte = 0; byte < kPackBytes && at + byte < band.end; byte += 2) {
      ASSERT_LT(reinterpret_cast<std::uintptr_t>(pack + byte), problem.input_range.end);
      ASSERT_EQ(std::exchange(shared.at((band.shared_offset + at + byte) / 2), pack + byte),
                nullptr);
    }
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(pack) % kPackBytes, 0);
    ASSERT_GT(reinterpret_cast<std::uintptr_t>(pack) + kPackBytes, problem.input_range.begin);
  };
  const uint32_t whole = band.end - band.end % kPackBytes;
  for (uint32_t first = 0; first < std::min(whole, indexing.sweep.value()); first += kPackBytes) {
    indexing.find_pack(band, first, [&](const char* pack) {
      for (uint32_t at = first; at < whole; at += indexing.sweep.value()) {
        copy(at, std::exchange(pack, pack + indexing.sweep_stride));
      }
    });
  }
  if (whole < band.end)
    indexing.find_pack(band, whole, [&](const char* pack) { copy(whole, pack); });
}

// Each split has one owner, which finds its inputs at the computed offsets in shared memory.
void expect_covered(const Problem& problem, const Pass& pass) {
  const KernelArgs& args = pass.args;
  const PanelIndexing& indexing = args.panel_indexing;
  std::vector<int> owners(problem.geometry.outputs() * args.splits);
  for (uint32_t block = 0; block < pass.blocks && !testing::Test::HasFailure(); ++block) {
    const Panel panel = indexing.panel_at(block);
    const char* inputs = problem.input + args.kept.offset(panel.output);
    const Band own = indexing.band(panel, inputs + args.reduced.offset(panel.origin), false);
    const Band wrapped = indexing.band(panel, inputs + args.reduced.offset(panel.origin), true);
    std::vector<const char*> shared(indexing.states_offset / 2);
    stage(problem, indexing, own, shared);
    stage(problem, indexing, wrapped, shared);

    const auto own_split = [&](uint32_t position) {
      ASSERT_EQ((panel.origin + position) % kPanelSplit, 0);
      ++owners.at(panel.output * args.splits + (panel.origin + position) / kPanelSplit);
    };
    if (const uint32_t rest = PanelIndexing::leftover(panel)) own_split(panel.inputs - rest);
    for (uint32_t run = 0; run < indexing.runs.value(); ++run) {
      for (uint32_t split = 0; split < indexing.run_splits.value(); ++split) {
        indexing.find_split(panel, run, split, [&](uint32_t position) {
          own_split(position);
          int offsets[kPanelSplit];
          const bool backwards = reads_backwards(run % kWarpSize);
          indexing.input_offsets(panel, own, wrapped, position, backwards, offsets);
          if (backwards) std::reverse(offsets, offsets + kPanelSplit);
          for (int i = 0; i < kPanelSplit; ++i) {
            ASSERT_EQ(shared.at(offsets[i] / 2) - inputs,
                      args.reduced.offset(panel.origin + position + i));
          }
        });
      }
    }
  }
  EXPECT_EQ(std::count(owners.begin(), owners.end(), 1), std::ssize(owners));
}

TEST(Panels, HoldEverySplitOnce) {
  std::mt19937 random(0);
  std::map<std::string, int> seen;
  for (int trial = 0; trial < 400 && !HasFailure(); ++trial) {
    const Problem problem = random_problem(random, 18);
    const Plan plan = make_plan(problem, 132, {Route::panels, {}});
    SCOPED_TRACE(describe(problem) + describe(plan));
    const PanelIndexing& indexing = plan.passes[0].args.panel_indexing;
    seen["several matrices"] += indexing.panel_matrices > 1 ? 1 : 0;
    seen["whole columns"] += indexing.across.value() > 1 && indexing.has_whole_columns() ? 1 : 0;
    seen["whole rows"] += indexing.across.value() == 1 && !indexing.has_whole_columns() ? 1 : 0;
    seen["neither"] += indexing.across.value() > 1 && !indexing.has_whole_columns() ? 1 : 0;
    expect_covered(problem, plan.passes[0]);
  }
  for (const auto& [kind, count] : seen) EXPECT_GT(count, 3) << kind;
}

TEST(Panels, FitABlockAndTheirJumpsFit16Bits) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000 && !HasFailure(); ++trial) {
    const Problem problem = random_problem(random, 26);
    const Plan plan = make_plan(problem, 132, {Route::panels, {}});
    const PanelIndexing& indexing = plan.passes[0].args.panel_indexing;
    const auto plans = [&] { return describe(problem) + describe(plan); };
    EXPECT_LE(plan.passes[0].shared_bytes, kMaxSharedBytes) << plans();
    const uint32_t rows_jumped = indexing.has_whole_columns() ? indexing.rows.value() : 1;
    EXPECT_LE(rows_jumped * indexing.pitch.value(), kLongestJump) << plans();
  }
}

}  // namespace
}  // namespace samebits::detail
