// Runs a matrix product on the CPU. A task extends the chains of one tile of the result along k.
// The totals are stored exactly between stretches of k, so the size of a tile changes no bit.
#include "product/cpu.hpp"

#include <vector>

#include "ops/cpu/fold.hpp"
#include "runtime/cpu/threads.hpp"

namespace samebits::detail::cpu {
namespace {

// Where a tile's first row and column lie in each array.
struct Tile {
  const char* a;
  const char* b;
  const char* bias;
  char* out;
  int rows, columns;
};

Tile tile_at(const CpuProductPlan& plan, int64_t number) {
  const ProductProblem& problem = plan.problem;
  Tile tile{problem.a, problem.b, problem.bias, problem.out, 0, 0};
  const auto move_along = [&](const Axis& axis, int length) {
    const int64_t count = ceil_div(axis.extent, length);
    const int64_t first = number % count * length;
    number /= count;
    tile.a += first * axis.*kStrideOfA;
    tile.b += first * axis.*kStrideOfB;
    tile.bias += first * axis.*kStrideOfBias;
    tile.out += first * axis.out_stride;
    return at_most(axis.extent - first, length);
  };
  tile.columns = move_along(problem.columns, plan.tile_columns);
  tile.rows = move_along(problem.rows, plan.tile_rows);
  for (const Axis& axis : problem.batch) move_along(axis, 1);
  return tile;
}

template <class Value>
class Multiplier {
 public:
  explicit Multiplier(const CpuProductPlan& plan)
      : plan_(plan),
        problem_(plan.problem),
        loops_(plan.loops),
        // The extra granule spreads the rows over the cache.
        pitch_(plan.tile_columns + kGranule),
        tile_size_(plan.tile_rows * pitch_),
        a_(plan.threads, plan.tile_rows * kRowPitchBytes),
        b_(plan.threads, plan.tile_depth * loops_.panel_columns * sizeof(Value)),
        a_exponents_(plan.threads, exponent_bytes(plan.tile_rows * kRowPitch<Value>)),
        b_exponents_(plan.threads, exponent_bytes(plan.tile_depth * loops_.panel_columns)),
        bias_(plan.threads, plan.tile_columns * sizeof(Value)) {
    // The leaves join as the inputs of a sum do, with a lane for each total of a tile.
    const LoopTable& sums = loops_for(find_operation(Family::sum, kDTypeOf<Value>));
    trees_.reserve(plan.threads);
    for (int thread = 0; thread < plan.threads; ++thread)
      trees_.emplace_back(sums, std::max(plan.leaves_in_split, plan.splits()), tile_size_);
  }

  void run() {
    const int64_t splits = plan_.splits();
    if (splits == 1) {
      return each_task(plan_.tiles(), [&](int thread, int64_t task) {
        const Tile tile = tile_at(plan_, task);
        write(thread, tile, fold_split(thread, tile, 0));
      });
    }
    const Buffers of_splits(plan_.tiles() * splits, tile_size_ * sizeof(Value));
    each_task(plan_.tiles() * splits, [&](int thread, int64_t task) {
      const Value* totals = fold_split(thread, tile_at(plan_, task / splits), task % splits);
      std::copy_n(totals, tile_size_, values(of_splits[task]));
    });
    each_task(plan_.tiles(), [&](int thread, int64_t task) {
      const auto copy_split = [&](int64_t split, Value* totals) {
        std::copy_n(values(of_splits[split]), tile_size_, totals);
      };
      write(thread, tile_at(plan_, task), fold_tiles(thread, task * splits, splits, copy_split));
    });
  }

 private:
  static Value* values(char* memory) { return reinterpret_cast<Value*>(memory); }
  static std::int16_t* exponents(char* memory) { return reinterpret_cast<std::int16_t*>(memory); }

  int64_t exponent_bytes(int64_t count) const {
    return is_half(problem_.dtype) ? count * sizeof(std::int16_t) : 0;
  }

  template <class Task>
  void each_task(int64_t tasks, Task task) const {
    share_out(tasks, plan_.threads, [&](int thread, int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) task(thread, i);
    });
  }

  // The tree over `count` tiles of totals, which `compute(number, totals)` makes.
  template <class Compute>
  const Value* fold_tiles(int thread, int64_t first, int64_t count, const Compute& compute) {
    Subtrees& tree = trees_[thread];
    tree.start(tile_size_);
    for (int64_t number = first; number < first + count; ++number) {
      compute(number, values(tree.next().base));
      tree.push();
    }
    return values(tree.total().base);
  }

  const Value* fold_split(int thread, const Tile& tile, int64_t split) {
    const int64_t first = split * plan_.leaves_in_split;
    const int64_t count = std::min(plan_.leaves_in_split, problem_.leaves() - first);
    return fold_tiles(thread, first, count,
                      [&](int64_t leaf, Value* totals) { chain_leaf(thread, tile, leaf, totals); });
  }

  void chain_leaf(int thread, const Tile& tile, int64_t leaf, Value* totals) const {
    const int64_t begin = leaf * problem_.leaf;
    const int64_t end = std::min(begin + problem_.leaf, problem_.depth.extent);
    // Reading in place needs a whole vector of columns, which the last tile may not have.
    const bool is_in_place =
        plan_.route == CpuProductRoute::few_rows && 2 * tile.columns >= loops_.panel_columns;
    if (begin == end || is_in_place) std::fill_n(totals, tile_size_, Value{0});
    const int panel = loops_.panel_columns;
    for (int64_t k = begin; k < end; k += plan_.tile_depth) {
      const int depth = copy_rows(thread, tile, k, end);
      if (is_in_place) {
        Rectangle all_columns = panel_at(tile, k, end, 0);
        all_columns.columns = tile.columns;
        loops_.extend_in_place(a_[thread], tile.rows, all_columns, totals, pitch_);
        continue;
      }
      for (int column = 0; column < tile.columns; column += panel) {
        copy_panel(thread, panel_at(tile, k, end, column), depth);
        const Rectangle upcoming = column + panel < tile.columns
                                       ? panel_at(tile, k, end, column + panel)
                                       : panel_at(tile, std::min(k + depth, end), end, 0);
        loops_.extend_chains({a_[thread], b_[thread], exponents(a_exponents_[thread]),
                              exponents(b_exponents_[thread]), totals + column, pitch_, tile.rows,
                              depth, k == begin, upcoming});
      }
    }
  }

  // Copies the tile's rows of `a` from `k` on, and returns their depth with its padding.
  int copy_rows(int thread, const Tile& tile, int64_t k, int64_t end) const {
    const int64_t stride = problem_.depth.*kStrideOfA;
    const int depth = at_most(end - k, plan_.tile_depth);
    Value* rows = values(a_[thread]);
    loops_.copy_operand({tile.a + k * stride, problem_.rows.*kStrideOfA, stride, tile.rows, depth},
                        rows, kRowPitch<Value>);
    if (loops_.note_exponents == nullptr) return depth;
    const int padded = static_cast<int>(round_up(depth, kChainStep));
    for (int row = 0; row < tile.rows; ++row)
      std::fill_n(rows + row * kRowPitch<Value> + depth, padded - depth, Value{0});
    loops_.note_exponents(rows, tile.rows, padded, exponents(a_exponents_[thread]));
    return padded;
  }

  Rectangle panel_at(const Tile& tile, int64_t k, int64_t end, int column) const {
    const int64_t down = problem_.depth.*kStrideOfB, across = problem_.columns.*kStrideOfB;
    return {tile.b + k * down + column * across, down, across, at_most(end - k, plan_.tile_depth),
            std::min(loops_.panel_columns, tile.columns - column)};
  }

  void copy_panel(int thread, const Rectangle& panel, int padded_depth) const {
    const int width = loops_.panel_columns;
    if (panel.columns < width || panel.rows < padded_depth)
      std::fill_n(values(b_[thread]), padded_depth * width, Value{0});
    loops_.copy_operand(panel, b_[thread], width);
  }

  void write(int thread, const Tile& tile, const Value* totals) const {
    const int64_t bias_stride = problem_.rows.*kStrideOfBias;
    char* bias = tile.bias == nullptr ? nullptr : bias_[thread];
    for (int row = 0; row < tile.rows; ++row) {
      if (bias != nullptr && (row == 0 || bias_stride != 0)) {
        loops_.copy_bias(
            {tile.bias + row * bias_stride, 0, problem_.columns.*kStrideOfBias, 1, tile.columns},
            bias, 0);
      }
      loops_.write_row(totals + row * pitch_, bias, tile.columns,
                       tile.out + row * problem_.rows.out_stride, problem_.columns.out_stride);
    }
  }

  const CpuProductPlan& plan_;
  const ProductProblem& problem_;
  const ProductLoops& loops_;
  int pitch_, tile_size_;
  // One of each for each thread.
  Buffers a_, b_, a_exponents_, b_exponents_, bias_;
  std::vector<Subtrees> trees_;
};

}  // namespace

void multiply(const CpuProductPlan& plan) {
  visit_type(Types<float, double>{}, accumulator_of(plan.problem.dtype),
             [&]<class Value>(Value) { Multiplier<Value>(plan).run(); });
}

}  // namespace samebits::detail::cpu
