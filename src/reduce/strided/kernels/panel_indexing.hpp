// The index arithmetic of the route `panels`. The planner, the kernel and tests share it.
//
// The route serves transposed matrices of 2-byte elements, which are slow to load one at a time. An
// output's inputs are matrices whose rows are contiguous, while its positions (the contract's
// order) run down their columns. A block copies a panel, a rectangle of a matrix, to shared memory
// in whole packs and without reordering it. Each thread then picks the 32 inputs of a split from
// there.
//
// A block folds the splits that start in its panel. Those may end outside it, so it also copies a
// halo: up to 31 more rows, and the columns that they wrap into. In a matrix of 1000 rows, the
// split of positions 992 to 1023 is the last 8 rows of column 0 and the first 24 rows of column 1.
#pragma once

#include "core/layout.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

inline constexpr int kPanelSplit = 32;
/// The most bytes in shared memory between neighbouring positions, since `add_weighted` takes such
/// steps as signed 16-bit numbers.
inline constexpr int kLongestJump = (1 << 15) - 1;

/// A block's share: some rows and columns of one matrix, or several whole matrices.
struct Panel {
  uint32_t output;
  uint32_t row;
  uint32_t column;
  uint32_t rows;
  uint32_t columns;
  uint32_t inputs;  // of the whole matrices that it lies in
  int64_t origin;   // the position of their first input, from which the panel's positions count
  bool last;        // whether it is the last panel of those matrices
};

/// Consecutive rows of a panel. They are copied in aligned packs, so a row is as misaligned in
/// shared memory as it is in global memory.
struct Band {
  const char* first_pack;
  uint32_t shared_offset;  // of that pack, in bytes
  uint32_t misalignment;   // the bytes in that pack before the first input
  uint32_t row_bytes;
  uint32_t end;  // the bytes from `shared_offset` to the end of the last row
};

/// Counts how often a split's positions have wrapped round a period (a column or a matrix), without
/// a division for each. The counter `start(position) + i * step()` has 16 fractional bits, so its
/// third byte is the number of wraps before the split's input `i`.
///
/// With columns of 5 rows and a split that starts in row 3, the counter starts at 3/5 and grows by
/// 1/5. It reads 0 for inputs 0 and 1, then 1 for inputs 2 to 6, and so on.
class WrapCounter {
 public:
  /// Added to the step, this makes the counter's fourth byte count the inputs.
  static constexpr uint32_t kFourthByte = 1U << 24;

  WrapCounter() = default;
  explicit WrapCounter(int64_t period);

  SAMEBITS_SHARED uint32_t value() const { return period_.value(); }
  SAMEBITS_SHARED uint32_t quotient(uint32_t n) const { return period_.quotient(n); }
  SAMEBITS_SHARED uint32_t step() const { return step_; }
  /// A period longer than a split wraps at most once in it, so it is treated as one split long.
  SAMEBITS_SHARED uint32_t start(uint32_t position) const {
    const uint32_t room = (quotient(position) + 1) * value() - position;
    return (span_ - lesser(room, span_)) * step_;
  }

 private:
  Divisor32 period_;
  uint32_t span_;
  uint32_t step_;
};

/// `sum`, plus the third byte of `counts` times the low half of `weights`, plus the fourth byte
/// times the high half. The halves are signed. On a GPU this is one instruction.
SAMEBITS_SHARED int add_weighted(int sum, uint32_t counts, uint32_t weights) {
#ifdef __CUDA_ARCH__
  return __dp2a_hi(static_cast<int>(weights), static_cast<int>(counts), sum);
#else
  return sum + static_cast<int>(counts >> 16 & 0xFF) * static_cast<std::int16_t>(weights) +
         static_cast<int>(counts >> 24) * static_cast<std::int16_t>(weights >> 16);
#endif
}

/// Whether a lane reads its split from last to first. With a commutative join that gives the same
/// bits, and it separates lanes that would otherwise hit one bank at every load. The constant holds
/// each lane's parity, so half of the lanes at any power-of-two spacing read backwards.
SAMEBITS_SHARED bool reads_backwards(uint32_t lane) { return (0x96696996U >> lane & 1) != 0; }

struct PanelIndexing {
  uint32_t element;  // its size in bytes
  WrapCounter rows;  // of a matrix
  uint32_t columns;
  WrapCounter area;   // rows times columns
  uint32_t matrices;  // of an output
  int64_t row_stride;

  uint32_t panel_rows;
  uint32_t panel_columns;
  uint32_t panel_matrices;
  uint32_t halo_columns;
  Divisor32 across;  // how many panels cover a matrix's columns,
  Divisor32 down;    // its rows,
  Divisor32 deep;    // and an output's matrices
  Divisor32 pitch;   // of rows in shared memory: `row_stride`, less whole sectors
  // A thread copies packs that lie `sweep` bytes apart in shared memory and `sweep_stride` apart in
  // the input. All have the same place in their rows, so it locates only the first.
  Divisor32 sweep;
  int64_t sweep_stride;
  uint32_t states_offset;  // where the splits' states lie in shared memory, after the bands

  // A panel's positions form `runs` runs of `run_splits` splits, and runs start `run_pitch`
  // positions apart. Neighbouring lanes take splits of neighbouring runs.
  Divisor32 runs;
  Divisor32 run_splits;
  uint32_t run_pitch;

  SAMEBITS_SHARED bool has_whole_columns() const { return down.value() == 1; }

  SAMEBITS_SHARED Panel panel_at(uint32_t block) const {
    const uint32_t column = across.divide(block) * panel_columns;
    const uint32_t row = down.divide(block) * panel_rows;
    const uint32_t matrix = deep.divide(block) * panel_matrices;
    return {.output = block,
            .row = row,
            .column = column,
            .rows = lesser(panel_rows, rows.value() - row),
            .columns = lesser(panel_columns, columns - column),
            .inputs = lesser(panel_matrices, matrices - matrix) * area.value(),
            .origin = int64_t{matrix} * area.value(),
            .last = row + panel_rows >= rows.value() && column + panel_columns >= columns};
  }

  /// The band of the panel's own rows and the halo below them. With `wrapped`, the band of the
  /// matrix's first rows, where splits continue that run off the bottom of a column.
  SAMEBITS_SHARED Band band(const Panel& panel, const char* matrix, bool wrapped) const {
    const uint32_t wanted = panel.rows + kPanelSplit - 1;
    const uint32_t own = has_whole_columns() ? area.quotient(panel.inputs) * rows.value()
                                             : lesser(wanted, rows.value() - panel.row);
    const uint32_t count = !wrapped ? own : has_whole_columns() ? 0 : wanted - own;
    const char* first =
        matrix + (wrapped ? 0 : panel.row * row_stride) + int64_t{panel.column} * element;
    const auto misalignment =
        static_cast<uint32_t>(reinterpret_cast<std::uintptr_t>(first) % kPackBytes);
    const uint32_t row_bytes =
        lesser(panel.columns + halo_columns, columns - panel.column) * element;
    // Keep the source's offset within a sector, or the copy would fetch each sector twice.
    const uint32_t shared_offset =
        (wrapped ? (own * pitch.value() / kSectorBytes + 3) * kSectorBytes : 0) +
        reinterpret_cast<std::uintptr_t>(first - misalignment) % kSectorBytes;
    return {first - misalignment, shared_offset, misalignment, row_bytes,
            count == 0 ? 0 : misalignment + (count - 1) * pitch.value() + row_bytes};
  }

  /// Calls `copy` with the source of the pack that lies `at` bytes into a band in shared memory,
  /// unless that pack is only padding between rows.
  template <class Copy>
  SAMEBITS_SHARED void find_pack(const Band& band, uint32_t at, Copy copy) const {
    const uint32_t row = pitch.quotient(at + kPackBytes - 1 - band.misalignment);
    if (row_stride == pitch.value() ||
        at < band.misalignment + band.row_bytes + row * pitch.value()) {
      copy(band.first_pack + at + row * (row_stride - pitch.value()));
    }
  }

  /// Calls `visit` with the first position of a run's split number `split`, if that starts in the
  /// panel and ends within the panel's matrices.
  template <class Visit>
  SAMEBITS_SHARED void find_split(const Panel& panel, uint32_t run, uint32_t split,
                                  Visit visit) const {
    const uint32_t start = panel.column * rows.value() + panel.row + run * run_pitch;
    const uint32_t lead =
        -(static_cast<uint32_t>(panel.origin) + start) % kPanelSplit + split * kPanelSplit;
    const uint32_t end =
        panel_matrices > 1 ? panel.inputs : (panel.column + panel.columns) * rows.value();
    const uint32_t position = start + lead;
    if ((has_whole_columns() || lead < panel.rows) && position < end &&
        position + kPanelSplit <= panel.inputs) {
      visit(position);
    }
  }

  /// A split may start in the panel's matrices and end after them. For their last panel, returns
  /// how many of its inputs they hold; otherwise 0.
  SAMEBITS_SHARED static uint32_t leftover(const Panel& panel) {
    const auto rest = static_cast<uint32_t>(panel.origin + panel.inputs) % kPanelSplit;
    return panel.last && rest <= panel.inputs ? rest : 0;
  }

  /// The byte offset in shared memory of a position that lies in the band `own`.
  SAMEBITS_SHARED uint32_t offset_of(const Panel& panel, const Band& own, uint32_t position) const {
    const uint32_t matrix = area.quotient(position);
    const uint32_t line = rows.quotient(position);
    const uint32_t row = position - (line - matrix) * rows.value() - panel.row;
    return own.shared_offset + own.misalignment + row * pitch.value() +
           (line - matrix * columns - panel.column) * element;
  }

  /// The byte offsets in shared memory of the split that starts at `position`, in order or
  /// backwards. Each input lies one row below the one before. To that, add a jump to the top of the
  /// next column for each column that has ended, and another for each matrix.
  SAMEBITS_SHARED void input_offsets(const Panel& panel, const Band& own, const Band& wrapped,
                                     uint32_t position, bool backwards,
                                     int (&result)[kPanelSplit]) const {
    const uint32_t first_row = has_whole_columns() ? own.shared_offset + own.misalignment
                                                   : wrapped.shared_offset + wrapped.misalignment;
    const uint32_t past_last_row =
        own.shared_offset + own.misalignment + (rows.value() - panel.row) * pitch.value();

    const auto add_wraps = [&](uint32_t start, uint32_t step, uint32_t weights) {
      start += backwards ? (kPanelSplit - 1) * step : 0;
      step = backwards ? -step : step;

#ifdef __CUDA_ARCH__
#pragma unroll
#endif
      for (int i = 0; i < kPanelSplit; ++i) {
        result[i] = add_weighted(result[i], start + i * step, weights);
      }
    };
    const auto first = static_cast<int>(offset_of(panel, own, position));
    for (int i = 0; i < kPanelSplit; ++i) result[i] = first;
    add_wraps(rows.start(position), rows.step() + WrapCounter::kFourthByte,
              pitch.value() << 16 | ((first_row + element - past_last_row) & 0xFFFF));
    if (panel_matrices == 1) return;
    add_wraps(area.start(position), area.step(), rows.value() * pitch.value() - columns * element);
  }
};

}  // namespace samebits::detail
