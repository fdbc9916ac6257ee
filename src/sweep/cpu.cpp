// A sweep on the CPU works in tiles. Where rows are many, a thread writes the elements of some
// rows right after it has folded them, while they are in its cache.
#include "sweep/cpu.hpp"

#include "ops/cpu/fold.hpp"
#include "runtime/cpu/threads.hpp"
#include "sweep/cpu_tiles.hpp"

namespace samebits::detail::cpu {
namespace {

constexpr int kMostColumns = kSweepTile / 2;
// Fewer lanes would leave most of a vector empty.
constexpr int kFewestLanes = 8;
constexpr int kShortestLine = 64;
constexpr int kTasksForAThread = 4;
constexpr int64_t kShortestSplit = 8 * kSweepTile;  // in elements
constexpr Range kOneLine{0, 1};

// Some consecutive operands, each with a buffer.
class Tiles {
 public:
  Tiles(const SweepProblem& problem, OperandRange range, const SweepAxes& outer,
        const SweepAxes& inner)
      : buffers_(range.end - range.first, (kSweepTile + kGranule) * size_of(problem.accumulator)) {
    operands_.reserve(range.end - range.first);
    for (int operand = range.first; operand < range.end; ++operand)
      operands_.emplace_back(problem, operand, outer, inner, buffers_[operand - range.first]);
  }

  const Lines* read(Range outer, Range inner) {
    std::ranges::transform(operands_, lines_,
                           [&](TileOperand& operand) { return operand.read(outer, inner); });
    return lines_;
  }
  /// Has `loop(lines)` fill the tile of each.
  template <class Loop>
  void write(Range outer, Range inner, Loop loop) {
    std::ranges::transform(operands_, lines_,
                           [&](TileOperand& operand) { return operand.destination(outer, inner); });
    loop(lines_);
    for (const TileOperand& operand : operands_) operand.store(outer, inner);
  }

 private:
  Buffers buffers_;
  std::vector<TileOperand> operands_;
  Lines lines_[kMaxSweepOperands];
};

// How the rows of a problem are cut into tasks.
struct FoldShape {
  SweepAxes kept, along;
  bool columns;   // the lanes of a tile are rows, and not positions
  int rows;       // in a tile
  int positions;  // in a tile: a power of two

  explicit FoldShape(const SweepProblem& problem)
      : kept(merged(problem.kept, problem.fold_operands())),
        along(merged(problem.along, problem.fold_operands())) {
    const bool across =
        problem.row_step() < problem.position_step() || problem.length < kFewestLanes;
    columns = across && problem.rows >= kFewestLanes;
    if (columns) {
      int64_t line = 1;
      for (const SweepAxis& axis : kept) line *= line < kShortestLine ? axis.extent : 1;
      rows = at_most(line, kMostColumns);
      positions = floor_pow2<int>(kSweepTile / whole_granules(rows));
    } else {
      positions = ceil_pow2(problem.length, kSweepTile);
      rows = std::min(kSweepTile / positions, kMostColumns);
    }
  }
};

// Folds and finishes rows for one thread.
class alignas(kFalseSharingBytes) Folder {
 public:
  Folder(const SweepProblem& problem, const FoldShape& shape)
      : shape_(shape),
        constants_(problem.constants),
        loops_(row_loops_for(problem.row_formula, problem.accumulator)),
        inputs_(problem, problem.inputs, shape.columns ? shape.along : shape.kept,
                shape.columns ? shape.kept : shape.along),
        row_inputs_(problem, problem.row_inputs, {}, shape.kept),
        results_(problem, problem.results, {}, shape.kept),
        states_(problem.operands[kStatesOperand].data),
        state_walk_(shape.kept, kStatesOperand),
        level_capacity_(whole_granules(shape.rows)),
        work_memory_(1, kCapacity * state_bytes()),
        levels_(std::bit_width<uint64_t>(problem.length / shape.positions) + 2,
                level_capacity_ * state_bytes()),
        work_{work_memory_[0], kCapacity} {
    loops_.pad(work_, kCapacity);  // the loops read whole granules
  }

  /// The states of `rows`, over the positions from `first` up to `end`.
  Planes fold(Range rows, int64_t first, int64_t end) {
    return join_tiles(rows.count, end - first, shape_.positions, [&](int64_t done, int count) {
      shape_.columns ? fold_columns(rows, {first + done, count})
                     : fold_rows(rows, {first + done, count});
    });
  }

  void keep(Range rows, int64_t split, const Planes& states) const {
    for (int row = 0; row < rows.count; ++row) {
      char* to = states_ + state_walk_.offset(rows.first + row) + split * state_bytes();
      for (int field = 0; field < loops_.fields; ++field)
        copy_number(to + field * loops_.field_bytes, number(states, field, row));
    }
  }

  /// The state of one row, from those that `keep` has stored.
  Planes combine(int64_t row, int64_t splits) {
    return join_tiles(1, splits, kSweepTile, [&](int64_t done, int count) {
      const char* from = states_ + state_walk_.offset(row) + done * state_bytes();
      for (int split = 0; split < count; ++split) {
        for (int field = 0; field < loops_.fields; ++field, from += loops_.field_bytes)
          copy_number(number(work_, field, split), from);
      }
      loops_.pad(work_ + count, ceil_pow2<int>(count) - count);
      halve(1, ceil_pow2<int>(count));
    });
  }

  void finish(Range rows, const Planes& states) {
    const Lines* inputs = row_inputs_.read(kOneLine, rows);
    results_.write(kOneLine, rows, [&](const Lines* results) {
      loops_.finish(states, inputs, rows.count, constants_, results);
    });
  }

 private:
  // An odd number of granules keeps the planes out of each other's cache sets.
  static constexpr int kCapacity = kSweepTile + 3 * kGranule;

  int state_bytes() const { return loops_.fields * loops_.field_bytes; }
  char* number(const Planes& planes, int field, int lane) const {
    return planes.base + (field * planes.capacity + planes.first + lane) * loops_.field_bytes;
  }
  void copy_number(char* to, const char* from) const {
    loops_.field_bytes == 4 ? std::memcpy(to, from, 4) : std::memcpy(to, from, 8);
  }
  Planes level(int depth) const { return {levels_[depth], level_capacity_}; }

  // The tree over tiles of `step` positions, each of which `fold_tile` leaves in `work_`. The
  // levels work like a binary counter, with a finished subtree for each set bit of the tiles done.
  template <class FoldTile>
  Planes join_tiles(int lanes, int64_t length, int step, FoldTile fold_tile) {
    if (length <= step) {
      length == 0 ? loops_.pad(work_, lanes) : fold_tile(0, static_cast<int>(length));
      return work_;
    }
    int depth = 0;
    for (int64_t tile = 0; tile * step < length; ++tile) {
      fold_tile(tile * step, at_most(length - tile * step, step));
      if (tile % 2 == 0) {
        for (int field = 0; field < loops_.fields; ++field) {
          std::memcpy(number(level(depth), field, 0), number(work_, field, 0),
                      whole_granules(lanes) * loops_.field_bytes);
        }
        ++depth;
        continue;
      }
      loops_.join(level(depth - 1), work_, lanes);
      for (int carries = std::countr_one<uint64_t>(tile) - 1; carries > 0; --carries, --depth)
        loops_.join(level(depth - 2), level(depth - 1), lanes);
    }
    for (; depth > 1; --depth) loops_.join(level(depth - 2), level(depth - 1), lanes);
    return level(0);
  }

  void halve(int lines, int pitch) const {
    for (int count = pitch / 2; count >= 1; count /= 2) loops_.halve(work_, lines * count);
  }

  void fold_rows(Range rows, Range positions) {
    const int pitch = ceil_pow2<int>(positions.count);
    const bool by_quads = loops_.load_quads != nullptr && positions.count % kQuadStep == 0;
    (by_quads ? loops_.load_quads : loops_.load)(inputs_.read(rows, positions), rows.count,
                                                 positions.count, pitch, work_);
    halve(rows.count, by_quads ? pitch / 4 : pitch);
  }

  void fold_columns(Range rows, Range positions) {
    const auto pitch = static_cast<int>(whole_granules(rows.count));
    loops_.load(inputs_.read(positions, rows), positions.count, rows.count, pitch, work_);
    for (int gap = 1; gap < positions.count; gap *= 2) {
      for (int line = 0; line + gap < positions.count; line += 2 * gap)
        loops_.join(work_ + line * pitch, work_ + (line + gap) * pitch, pitch);
    }
  }

  const FoldShape& shape_;
  RowConstants constants_;
  RowLoops loops_;
  Tiles inputs_, row_inputs_, results_;
  char* states_;
  Walk state_walk_;
  int64_t level_capacity_;
  Buffers work_memory_, levels_;
  Planes work_;
};

// Applies the element formula for one thread.
class alignas(kFalseSharingBytes) Writer {
 public:
  Writer(const SweepProblem& problem, const SweepAxes& outer, const SweepAxes& inner)
      : loop_(element_loop_for(problem.element_formula, problem.accumulator)),
        inputs_(problem, problem.element_inputs, outer, inner),
        output_(problem, {problem.output, problem.output + 1}, outer, inner) {}

  /// The inner indices from `first` up to `end`. There may be more than a tile in a single line.
  void write(Range outer, int64_t first, int64_t end) {
    for (; first < end; first += kSweepTile) {
      const Range inner{first, at_most(end - first, kSweepTile)};
      const Lines* inputs = inputs_.read(outer, inner);
      output_.write(outer, inner,
                    [&](const Lines* out) { loop_(inputs, outer.count, inner.count, *out); });
    }
  }

 private:
  ElementLoop loop_;
  Tiles inputs_, output_;
};

template <class Worker, class... Arguments>
std::vector<Worker> one_for_each(int threads, const Arguments&... arguments) {
  std::vector<Worker> workers;
  workers.reserve(threads);
  while (std::ssize(workers) < threads) workers.emplace_back(arguments...);
  return workers;
}

Range nth_range(int64_t number, int each, int64_t total) {
  return {number * each, at_most(total - number * each, each)};
}

// Folds splits of `split_length` positions, and keeps their states.
void fold_splits(const SweepProblem& problem, const FoldShape& shape, int64_t split_length,
                 int threads) {
  auto folders = one_for_each<Folder>(threads, problem, shape);
  const int64_t side_by_side = ceil_div(problem.rows, shape.rows);
  share_out(side_by_side * ceil_div(problem.length, split_length), threads,
            [&](int thread, int64_t task, int64_t end) {
              for (Folder& folder = folders[thread]; task < end; ++task) {
                const Range rows = nth_range(task % side_by_side, shape.rows, problem.rows);
                const int64_t split = task / side_by_side;
                const int64_t last = std::min(problem.length, (split + 1) * split_length);
                folder.keep(rows, split, folder.fold(rows, split * split_length, last));
              }
            });
}

void combine(const SweepProblem& problem, int64_t splits) {
  const FoldShape shape(problem);
  const int threads = threads_for(problem.rows * (splits + kShortestLine));
  auto folders = one_for_each<Folder>(threads, problem, shape);
  share_out(problem.rows, threads, [&](int thread, int64_t row, int64_t end) {
    for (; row < end; ++row) folders[thread].finish({row, 1}, folders[thread].combine(row, splits));
  });
}

// The length of the splits that give every thread work. It may be the whole row's or more.
int64_t split_length_for(const SweepProblem& problem, const FoldShape& shape, int threads) {
  const int64_t wanted = ceil_div(threads * kTasksForAThread, ceil_div(problem.rows, shape.rows));
  if (threads == 1 || wanted == 1) return problem.length;
  return floor_pow2(
      std::max({problem.length / wanted, kShortestSplit / shape.rows, int64_t{shape.positions}}));
}

// Returns whether it has written the elements too.
bool fold(SweepProblem& problem, Workspace& workspace, int threads) {
  const FoldShape shape(problem);
  const int64_t run = problem.run_length();
  const int64_t split_length = run != 0 ? run : split_length_for(problem, shape, threads);
  log_route(shape.columns || run != 0 ? "cpu_sweep_columns" : "cpu_sweep_rows");
  if (split_length < problem.length) {
    const int64_t splits = ceil_div(problem.length, split_length);
    const int bytes = state_bytes(problem);
    problem.place_per_row(kStatesOperand, workspace.bytes(problem.rows * splits * bytes),
                          splits * bytes);
    const SweepProblem cut = run != 0 ? problem.runs(bytes) : problem;
    fold_splits(cut, FoldShape(cut), split_length, threads);
    combine(problem, splits);
    return false;
  }
  const bool fused = problem.writes() && !shape.columns;
  auto folders = one_for_each<Folder>(threads, problem, shape);
  auto writers = one_for_each<Writer>(fused ? threads : 0, problem, problem.kept, problem.along);
  share_out(ceil_div(problem.rows, shape.rows), threads,
            [&](int thread, int64_t task, int64_t end) {
              for (Folder& folder = folders[thread]; task < end; ++task) {
                const Range rows = nth_range(task, shape.rows, problem.rows);
                folder.finish(rows, folder.fold(rows, 0, problem.length));
                if (fused) writers[thread].write(rows, 0, problem.length);
              }
            });
  return fused;
}

void write_elements(const SweepProblem& problem, int threads) {
  log_route("cpu_sweep_elements");
  SweepAxes inner;
  SweepAxes outer;
  for (const SweepAxis& axis : problem.element_axes())
    (outer.empty() && element_count(inner) < kShortestLine ? inner : outer).push_back(axis);
  const int64_t line = element_count(inner);
  const int64_t lines = element_count(outer);
  const int tile_lines = static_cast<int>(std::max<int64_t>(1, kSweepTile / line));
  const int64_t pieces = ceil_div(line, kShortestSplit);
  auto writers = one_for_each<Writer>(threads, problem, outer, inner);
  share_out(ceil_div(lines, tile_lines) * pieces, threads,
            [&](int thread, int64_t task, int64_t end) {
              for (; task < end; ++task) {
                const int64_t first = task % pieces * kShortestSplit;
                writers[thread].write(nth_range(task / pieces, tile_lines, lines), first,
                                      std::min(line, first + kShortestSplit));
              }
            });
}

}  // namespace

void sweep(SweepProblem& problem, Workspace& workspace) {
  const int threads = threads_for(problem.rows * problem.length);
  if (problem.writes()) problem.store_results(workspace.bytes(problem.result_bytes()));
  const bool written = problem.folds() && fold(problem, workspace, threads);
  if (problem.writes() && !written) write_elements(problem, threads);
}

}  // namespace samebits::detail::cpu
