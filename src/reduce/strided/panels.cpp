// Chooses the size of panels. A panel should fit shared memory, have rows long enough to read whole
// sectors, and need little halo. So 20 x 30 matrices go several to a panel, a 100 x 3000 matrix is
// cut into panels of whole columns, and a 3002 x 3002 matrix is cut both ways.
#include "reduce/strided/panels.hpp"

#include <array>
#include <numeric>

#include "reduce/routes.hpp"

namespace samebits::detail {
namespace {

// These sizes were chosen by timing transposed sums.
constexpr int kPanelThreads = 128;
constexpr int kPanelBytes = 28'000;
// A wide panel has a large halo, so it is made larger to keep the halo's share small.
constexpr int kWidePanelBytes = 42'000;
constexpr int kPanelWidthBytes = 208;
constexpr int kNarrowestBytes = 96;
constexpr int64_t kLargest = int64_t{1} << 30;
constexpr int kHalo = kPanelSplit - 1;

// Cuts `extent` into the fewest ranges of at most `most`, as evenly as whole units allow, and
// returns their length.
int64_t even_extent(int64_t extent, int64_t most, int64_t unit = 1) {
  return round_up(ceil_div(extent, ceil_div(extent, most / unit * unit)), unit);
}

class PanelPlanner {
 public:
  explicit PanelPlanner(const Problem& problem)
      : reduced_(problem.geometry.reduced),
        element_(reduced_[1].in_stride),
        rows_(reduced_[0].extent),
        columns_(reduced_[1].extent),
        stride_(reduced_[0].in_stride),
        matrices_(problem.geometry.length() / (rows_ * columns_)),
        halo_columns_(ceil_div<int64_t>(kHalo, rows_)) {}

  // A panel of whole columns may have runs of any length, so search for one with few bank
  // conflicts.
  PanelIndexing choose() const {
    constexpr int kLongestRun = 12;
    PanelIndexing best = size_panels();
    int least = bank_conflicts(best);
    for (int run = 2; best.has_whole_columns() && run <= kLongestRun && least > 2; ++run) {
      const PanelIndexing other = with_runs(best, run);
      if (const int conflicts = bank_conflicts(other); conflicts < least) {
        least = conflicts;
        best = other;
      }
    }
    return best;
  }

 private:
  // The bytes between rows in shared memory: the least that keeps two rows out of one pack and
  // differs from the input's stride by whole sectors. Rows that lie closer than that keep their
  // stride.
  int64_t pitch_for(int64_t columns) const {
    const int64_t bytes = (std::min(columns + halo_columns_, columns_) - 1) * element_ + kPackBytes;
    return stride_ <= bytes ? stride_ : bytes + (stride_ - bytes) % kSectorBytes;
  }

  PanelIndexing size_panels() const {
    const int64_t matrix_bytes = rows_ * pitch_for(columns_);
    if (matrix_bytes <= kLongestJump) {
      const bool stacked = reduced_.size() == 3 && reduced_[2].in_stride == rows_ * stride_;
      const int64_t most = stacked ? std::max<int64_t>(1, kPanelBytes / matrix_bytes) : 1;
      return make(rows_, columns_, even_extent(matrices_, most));
    }
    const int64_t room = kLongestJump / rows_ - kPackBytes - kSectorBytes;
    if (room >= kNarrowestBytes) {
      return make(rows_, even_extent(columns_, room / element_ - halo_columns_), 1);
    }
    const bool whole_rows = pitch_for(columns_) <= kPanelWidthBytes * 3 / 2;
    const int64_t columns =
        whole_rows ? columns_ : even_extent(columns_, kPanelWidthBytes / element_);
    const int64_t pitch = pitch_for(columns);
    const int64_t most = (pitch < kNarrowestBytes ? kPanelBytes : kWidePanelBytes) / pitch - kHalo;
    return make(even_extent(rows_, std::min(most, rows_ - 1), kPanelSplit), columns, 1);
  }

  PanelIndexing make(int64_t rows, int64_t columns, int64_t matrices) const {
    const int64_t pitch = pitch_for(columns);
    const int64_t period = kPackBytes / std::gcd<int64_t>(pitch, kPackBytes);
    const int64_t block_bytes = kPanelThreads * kPackBytes;
    const int64_t sweep_rows = period * std::max<int64_t>(1, block_bytes / (period * pitch));
    const int64_t staged_rows = rows == rows_ ? rows * matrices : rows + kHalo;
    PanelIndexing indexing{};
    indexing.element = element_;
    indexing.rows = WrapCounter(rows_);
    indexing.columns = columns_;
    indexing.area = WrapCounter(rows_ * columns_);
    indexing.matrices = matrices_;
    indexing.row_stride = stride_;
    indexing.panel_rows = rows;
    indexing.panel_columns = columns;
    indexing.panel_matrices = matrices;
    indexing.halo_columns = halo_columns_;
    indexing.across = Divisor32(ceil_div(columns_, columns));
    indexing.down = Divisor32(ceil_div(rows_, rows));
    indexing.deep = Divisor32(ceil_div(matrices_, matrices));
    indexing.pitch = Divisor32(pitch);
    indexing.sweep = Divisor32(pitch == stride_ ? block_bytes : sweep_rows * pitch);
    indexing.sweep_stride = pitch == stride_ ? block_bytes : sweep_rows * stride_;
    // Each of the two bands may start and end within a sector.
    indexing.states_offset = round_up(staged_rows * pitch, kSectorBytes) + 4 * kSectorBytes;
    return with_runs(indexing, 1);
  }

  // With whole columns, a run has `splits` splits. Otherwise it is the panel's rows of one column.
  PanelIndexing with_runs(PanelIndexing indexing, int64_t splits) const {
    const bool whole = indexing.has_whole_columns();
    const int64_t positions = rows_ * indexing.panel_columns * indexing.panel_matrices;
    indexing.run_pitch = whole ? splits * kPanelSplit : rows_;
    indexing.runs = Divisor32(ceil_div(positions, indexing.run_pitch));
    indexing.run_splits = Divisor32(whole ? splits : indexing.panel_rows / kPanelSplit);
    return indexing;
  }

  const PerAxis<Axis>& reduced_;
  int64_t element_;
  int64_t rows_;
  int64_t columns_;
  int64_t stride_;
  int64_t matrices_;
  int64_t halo_columns_;
};

}  // namespace

WrapCounter::WrapCounter(int64_t period)
    : period_(period),
      span_(static_cast<uint32_t>(std::min<int64_t>(period, kPanelSplit))),
      step_(ceil_div(1U << 16, span_)) {}

bool fits_panels(const Problem& problem) {
  const auto& reduced = problem.geometry.reduced;
  const int element = size_of(problem.conversion.stored);
  if (reduced.size() < 2 || reduced[1].in_stride != element ||
      reduced[0].in_stride < reduced[1].extent * element) {
    return false;
  }
  const int64_t area = reduced[0].extent * reduced[1].extent;
  return problem.geometry.length() > kPanelSplit && area < kLargest &&
         problem.geometry.length() / area < kLargest;
}

PanelIndexing choose_panel_indexing(const Problem& problem) {
  return PanelPlanner(problem).choose();
}

int bank_conflicts(const PanelIndexing& indexing) {
  const Panel panel = indexing.panel_at(0);
  // Lanes that read in opposite directions seldom meet.
  std::array<int, 2 * kWarpSize> loads{};
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    uint32_t split = lane;
    const uint32_t run = indexing.runs.divide(split);
    indexing.find_split(panel, run, split, [&](uint32_t position) {
      const uint32_t word = indexing.offset_of(panel, {}, position) / 4;
      ++loads[word % kWarpSize * 2 + (reads_backwards(lane) ? 1 : 0)];
    });
  }
  return *std::max_element(loads.begin(), loads.end());
}

void lay_out_panels(const Problem& problem, Pass& pass) {
  const PanelIndexing& indexing = pass.args.panel_indexing;
  const uint32_t splits = indexing.runs.value() * indexing.run_splits.value();
  pass.shape = {kPanelThreads, 1, 1};
  pass.blocks = checked_blocks(problem.geometry.outputs() * indexing.deep.value() *
                               indexing.down.value() * indexing.across.value());
  pass.shared_bytes =
      static_cast<int>(indexing.states_offset + splits * problem.operation.state_bytes);
}

}  // namespace samebits::detail
