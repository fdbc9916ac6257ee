#include "reduce/strided/panels.hpp"

#include <array>
#include <numeric>

#include "reduce/routes.hpp"

namespace samebits::detail {
namespace {

// These figures are the best for 240 transposed sums on an H100.
constexpr int kPanelThreads = 128;
constexpr int kPanelBytes = 28'000;
// Wide rows are read with much that lies beside and below them, so their panels are larger.
constexpr int kWidePanelBytes = 42'000;
constexpr int kPanelWidthBytes = 208;
constexpr int kNarrowestBytes = 96;
constexpr int64_t kLargest = int64_t{1} << 30;
constexpr int kOverlap = kPanelSubtree - 1;

// At most `most`, in whole units, and as few as cut `extent` into as many pieces.
int64_t even_piece(int64_t extent, int64_t most, int64_t unit = 1) {
  return round_up(ceil_div(extent, ceil_div(extent, most / unit * unit)), unit);
}

class Paneler {
 public:
  explicit Paneler(const Problem& problem)
      : reduced_(problem.geometry.reduced),
        element_(reduced_[1].in_stride),
        rows_(reduced_[0].extent),
        columns_(reduced_[1].extent),
        stride_(reduced_[0].in_stride),
        matrices_(problem.geometry.length() / (rows_ * columns_)),
        spare_columns_(ceil_div<int64_t>(kOverlap, rows_)) {}

  // Whole columns leave the length of runs free. It decides how lanes fall on the banks.
  Paneling choose() const {
    constexpr int kLongestRun = 12;
    Paneling best = cut();
    int least = bank_conflicts(best);
    for (int run = 2; best.has_whole_columns() && run <= kLongestRun && least > 2; ++run) {
      const Paneling other = with_runs(best, run);
      if (const int conflicts = bank_conflicts(other); conflicts < least) {
        least = conflicts;
        best = other;
      }
    }
    return best;
  }

 private:
  // The least pitch that gives each row packs of its own, unless the memory's is less.
  int64_t pitch_for(int64_t columns) const {
    const int64_t bytes =
        (std::min(columns + spare_columns_, columns_) - 1) * element_ + kPackBytes;
    return stride_ <= bytes ? stride_ : bytes + (stride_ - bytes) % kSectorBytes;
  }

  Paneling cut() const {
    const int64_t matrix_bytes = rows_ * pitch_for(columns_);
    if (matrix_bytes <= kLongestJump) {
      const bool stacked = reduced_.size() == 3 && reduced_[2].in_stride == rows_ * stride_;
      const int64_t most = stacked ? std::max<int64_t>(1, kPanelBytes / matrix_bytes) : 1;
      return make(rows_, columns_, even_piece(matrices_, most));
    }
    const int64_t room = kLongestJump / rows_ - kPackBytes - kSectorBytes;
    if (room >= kNarrowestBytes) {
      return make(rows_, even_piece(columns_, room / element_ - spare_columns_), 1);
    }
    const bool whole_rows = pitch_for(columns_) <= kPanelWidthBytes * 3 / 2;
    const int64_t columns =
        whole_rows ? columns_ : even_piece(columns_, kPanelWidthBytes / element_);
    const int64_t pitch = pitch_for(columns);
    const int64_t most =
        (pitch < kNarrowestBytes ? kPanelBytes : kWidePanelBytes) / pitch - kOverlap;
    return make(even_piece(rows_, std::min(most, rows_ - 1), kPanelSubtree), columns, 1);
  }

  Paneling make(int64_t rows, int64_t columns, int64_t matrices) const {
    const int64_t pitch = pitch_for(columns);
    const int64_t period = kPackBytes / std::gcd<int64_t>(pitch, kPackBytes);
    const int64_t block_bytes = kPanelThreads * kPackBytes;
    const int64_t sweep_rows = period * std::max<int64_t>(1, block_bytes / (period * pitch));
    const int64_t staged_rows = rows == rows_ ? rows * matrices : rows + kOverlap;
    Paneling paneling{};
    paneling.element = element_;
    paneling.rows = Laps(rows_);
    paneling.columns = columns_;
    paneling.area = Laps(rows_ * columns_);
    paneling.matrices = matrices_;
    paneling.row_stride = stride_;
    paneling.panel_rows = rows;
    paneling.panel_columns = columns;
    paneling.panel_matrices = matrices;
    paneling.spare_columns = spare_columns_;
    paneling.across = NearDivisor(ceil_div(columns_, columns));
    paneling.down = NearDivisor(ceil_div(rows_, rows));
    paneling.deep = NearDivisor(ceil_div(matrices_, matrices));
    paneling.pitch = NearDivisor(pitch);
    paneling.sweep = NearDivisor(pitch == stride_ ? block_bytes : sweep_rows * pitch);
    paneling.sweep_stride = pitch == stride_ ? block_bytes : sweep_rows * stride_;
    // Each of the two bands may start and end within a sector.
    paneling.state_slot = round_up(staged_rows * pitch, kSectorBytes) + 4 * kSectorBytes;
    return with_runs(paneling, 1);
  }

  // Runs of so many subtrees, unless each is a piece of a column.
  Paneling with_runs(Paneling paneling, int64_t subtrees) const {
    const bool whole = paneling.has_whole_columns();
    const int64_t positions = rows_ * paneling.panel_columns * paneling.panel_matrices;
    paneling.run_pitch = whole ? subtrees * kPanelSubtree : rows_;
    paneling.runs = NearDivisor(ceil_div(positions, paneling.run_pitch));
    paneling.run_subtrees = NearDivisor(whole ? subtrees : paneling.panel_rows / kPanelSubtree);
    return paneling;
  }

  const PerAxis<Axis>& reduced_;
  int64_t element_;
  int64_t rows_;
  int64_t columns_;
  int64_t stride_;
  int64_t matrices_;
  int64_t spare_columns_;
};

}  // namespace

Laps::Laps(int64_t period)
    : period_(period),
      span_(static_cast<uint32_t>(std::min<int64_t>(period, kPanelSubtree))),
      step_(ceil_div(1U << 16, span_)) {}

bool fits_panels(const Problem& problem) {
  const auto& reduced = problem.geometry.reduced;
  const int element = size_of(problem.conversion.stored);
  if (reduced.size() < 2 || reduced[1].in_stride != element ||
      reduced[0].in_stride < reduced[1].extent * element) {
    return false;
  }
  const int64_t area = reduced[0].extent * reduced[1].extent;
  return problem.geometry.length() > kPanelSubtree && area < kLargest &&
         problem.geometry.length() / area < kLargest;
}

Paneling choose_paneling(const Problem& problem) { return Paneler(problem).choose(); }

int bank_conflicts(const Paneling& paneling) {
  const Panel panel = paneling.panel_at(0);
  // Lanes that read in opposite directions seldom meet.
  std::array<int, 2 * kWarpSize> loads{};
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    uint32_t subtree = lane;
    const uint32_t run = paneling.runs.divide(subtree);
    paneling.find_subtree(panel, run, subtree, [&](uint32_t position) {
      const uint32_t word = paneling.slot_of(panel, {}, position) / 4;
      ++loads[word % kWarpSize * 2 + (reads_backwards(lane) ? 1 : 0)];
    });
  }
  return *std::max_element(loads.begin(), loads.end());
}

void lay_out_panels(const Problem& problem, Pass& pass) {
  const Paneling& paneling = pass.args.paneling;
  const uint32_t subtrees = paneling.runs.value() * paneling.run_subtrees.value();
  pass.shape = {kPanelThreads, 1, 1};
  pass.blocks = checked_blocks(problem.geometry.outputs() * paneling.deep.value() *
                               paneling.down.value() * paneling.across.value());
  pass.shared_bytes =
      static_cast<int>(paneling.state_slot + subtrees * problem.operation.state_bytes);
}

}  // namespace samebits::detail
