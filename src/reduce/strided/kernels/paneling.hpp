// The index arithmetic of the route `panels`.
//
// An output's inputs are matrices whose rows are contiguous, and its positions run down their
// columns. A block copies a panel to shared memory as it lies, and owns the subtrees that start in
// it. Those may end further on, so it copies some rows and columns more.
#pragma once

#include "core/layout.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

inline constexpr int kPanelSubtree = 32;
/// Steps within a matrix in shared memory are signed 16-bit numbers.
inline constexpr int kLongestJump = (1 << 15) - 1;

/// A block's share: some rows and columns of one matrix, or several whole matrices.
struct Panel {
  uint32_t output;
  uint32_t row;
  uint32_t column;
  uint32_t rows;
  uint32_t columns;
  uint32_t inputs;  // in its matrices
  int64_t origin;   // the position of their first. The panel's own positions count from here.
  bool last;        // of those matrices' panels
};

/// Rows that are copied in whole packs, and keep their places within those.
struct Band {
  const char* first_pack;
  uint32_t slot;  // of that pack. Slots count bytes of shared memory.
  uint32_t skew;  // of the first input in it
  uint32_t row_bytes;
  uint32_t end;  // from `slot`
};

/// Counts the ends of a period that a subtree's inputs have passed, in the third byte of a word.
class Laps {
 public:
  static constexpr uint32_t kFourthByte = 1U << 24;

  Laps() = default;
  explicit Laps(int64_t period);

  SAMEBITS_SHARED uint32_t value() const { return period_.value(); }
  SAMEBITS_SHARED uint32_t quotient(uint32_t n) const { return period_.quotient(n); }
  SAMEBITS_SHARED uint32_t step() const { return step_; }
  /// A period longer than a subtree ends at most once in it, and acts as one of its length.
  SAMEBITS_SHARED uint32_t start(uint32_t position) const {
    const uint32_t room = (quotient(position) + 1) * value() - position;
    return (span_ - lesser(room, span_)) * step_;
  }

 private:
  NearDivisor period_;
  uint32_t span_;
  uint32_t step_;
};

/// `sum`, plus the two upper bytes of `counts` times the signed halves of `weights`.
SAMEBITS_SHARED int add_weighted(int sum, uint32_t counts, uint32_t weights) {
#ifdef __CUDA_ARCH__
  return __dp2a_hi(static_cast<int>(weights), static_cast<int>(counts), sum);
#else
  return sum + static_cast<int>(counts >> 16 & 0xFF) * static_cast<std::int16_t>(weights) +
         static_cast<int>(counts >> 24) * static_cast<std::int16_t>(weights >> 16);
#endif
}

/// A tree of commutative joins is its own mirror image. Half of the lanes read theirs backwards,
/// which parts those that would meet in a bank. This halves lanes that lie any power of two apart.
SAMEBITS_SHARED bool reads_backwards(uint32_t lane) { return (0x96696996U >> lane & 1) != 0; }

struct Paneling {
  uint32_t element;
  Laps rows;  // of a matrix
  uint32_t columns;
  Laps area;
  uint32_t matrices;  // of an output
  int64_t row_stride;

  uint32_t panel_rows;
  uint32_t panel_columns;
  uint32_t panel_matrices;
  uint32_t spare_columns;
  NearDivisor across;  // the panels along each of those axes
  NearDivisor down;
  NearDivisor deep;
  NearDivisor pitch;  // of rows in shared memory: `row_stride`, less whole sectors
  NearDivisor sweep;  // the bytes after which packs and rows line up as before
  int64_t sweep_stride;
  uint32_t state_slot;

  // A panel's positions form runs, and neighbouring lanes take subtrees of neighbouring runs.
  NearDivisor runs;
  NearDivisor run_subtrees;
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

  /// The panel's own rows and those below them, or else the `top` rows that follow the last.
  SAMEBITS_SHARED Band band(const Panel& panel, const char* matrix, bool top) const {
    const uint32_t wanted = panel.rows + kPanelSubtree - 1;
    const uint32_t own = has_whole_columns() ? area.quotient(panel.inputs) * rows.value()
                                             : lesser(wanted, rows.value() - panel.row);
    const uint32_t count = !top ? own : has_whole_columns() ? 0 : wanted - own;
    const char* first =
        matrix + (top ? 0 : panel.row * row_stride) + int64_t{panel.column} * element;
    const auto skew = static_cast<uint32_t>(reinterpret_cast<std::uintptr_t>(first) % kPackBytes);
    const uint32_t row_bytes =
        lesser(panel.columns + spare_columns, columns - panel.column) * element;
    // A copy whose two addresses differ within a sector fetches each sector twice.
    const uint32_t slot = (top ? (own * pitch.value() / kSectorBytes + 3) * kSectorBytes : 0) +
                          reinterpret_cast<std::uintptr_t>(first - skew) % kSectorBytes;
    return {first - skew, slot, skew, row_bytes,
            count == 0 ? 0 : skew + (count - 1) * pitch.value() + row_bytes};
  }

  /// Calls `copy(address)` unless the pack that lies `at` bytes into a band is between rows.
  template <class Copy>
  SAMEBITS_SHARED void find_pack(const Band& band, uint32_t at, Copy copy) const {
    const uint32_t row = pitch.quotient(at + kPackBytes - 1 - band.skew);
    if (row_stride == pitch.value() || at < band.skew + band.row_bytes + row * pitch.value()) {
      copy(band.first_pack + at + row * (row_stride - pitch.value()));
    }
  }

  /// Calls `visit(position)` if the panel holds such a subtree, and its matrices hold all of that.
  template <class Visit>
  SAMEBITS_SHARED void find_subtree(const Panel& panel, uint32_t run, uint32_t subtree,
                                    Visit visit) const {
    const uint32_t start = panel.column * rows.value() + panel.row + run * run_pitch;
    const uint32_t lead =
        -(static_cast<uint32_t>(panel.origin) + start) % kPanelSubtree + subtree * kPanelSubtree;
    const uint32_t end =
        panel_matrices > 1 ? panel.inputs : (panel.column + panel.columns) * rows.value();
    const uint32_t position = start + lead;
    if ((has_whole_columns() || lead < panel.rows) && position < end &&
        position + kPanelSubtree <= panel.inputs) {
      visit(position);
    }
  }

  /// How many inputs the panel's matrices hold of a subtree that starts in them and ends later.
  SAMEBITS_SHARED static uint32_t leftover(const Panel& panel) {
    const auto rest = static_cast<uint32_t>(panel.origin + panel.inputs) % kPanelSubtree;
    return panel.last && rest <= panel.inputs ? rest : 0;
  }

  SAMEBITS_SHARED uint32_t slot_of(const Panel& panel, const Band& own, uint32_t position) const {
    const uint32_t matrix = area.quotient(position);
    const uint32_t line = rows.quotient(position);
    const uint32_t row = position - (line - matrix) * rows.value() - panel.row;
    return own.slot + own.skew + row * pitch.value() +
           (line - matrix * columns - panel.column) * element;
  }

  /// The slots of a subtree's inputs, from the first or from the last.
  SAMEBITS_SHARED void slots(const Panel& panel, const Band& own, const Band& top,
                             uint32_t position, bool backwards,
                             int (&result)[kPanelSubtree]) const {
    const uint32_t first_row = has_whole_columns() ? own.slot + own.skew : top.slot + top.skew;
    const uint32_t past_last_row = own.slot + own.skew + (rows.value() - panel.row) * pitch.value();

    const auto add_laps = [&](uint32_t start, uint32_t step, uint32_t weights) {
      start += backwards ? (kPanelSubtree - 1) * step : 0;
      step = backwards ? -step : step;

#ifdef __CUDA_ARCH__
#pragma unroll
#endif
      for (int i = 0; i < kPanelSubtree; ++i) {
        result[i] = add_weighted(result[i], start + i * step, weights);
      }
    };
    const auto first = static_cast<int>(slot_of(panel, own, position));
    for (int i = 0; i < kPanelSubtree; ++i) result[i] = first;
    add_laps(rows.start(position), rows.step() + Laps::kFourthByte,
             pitch.value() << 16 | ((first_row + element - past_last_row) & 0xFFFF));
    if (panel_matrices == 1) return;
    add_laps(area.start(position), area.step(), rows.value() * pitch.value() - columns * element);
  }
};

}  // namespace samebits::detail
