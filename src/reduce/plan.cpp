#include "reduce/plan.hpp"

#include <cstdlib>

#include "reduce/shapes.hpp"
#include "reduce/strided/panels.hpp"
#include "reduce/strided/tiles.hpp"
#include "reduce/tuning.hpp"

namespace samebits::detail {
namespace {

// What a pass reads: the input, or the states that the pass before it wrote.
struct Stage {
  Geometry geometry;
  int element_bytes;
  int64_t scratch_offset = 0;
};

// Under inner_tree, a split must be exactly one of its blocks of kInnerTreeBlock inputs, or so
// short that a combine pass can join splits into such blocks.
Shape fit_to_blocks(const Work& work, Shape shape) {
  constexpr int64_t kCombinable = kInnerTreeBlock / loads_per_step(Route::combine);
  int Shape::*const threads = is_rows(work.route) ? &Shape::x : &Shape::y;
  shape.*threads = static_cast<int>(std::bit_floor<unsigned>(shape.*threads));
  if (work.route == Route::slabs) shape = {static_cast<int>(work.line_outputs), shape.y, 1};
  if (work.split_length(shape) <= kCombinable) return shape;

  Shape block = shape;
  block.*threads = static_cast<int>(shape.*threads * kInnerTreeBlock / work.split_length(shape));
  if (work.fits(block)) return block;
  while (work.split_length(shape) > kCombinable) {
    (shape.steps > 1 ? shape.steps : shape.*threads) /= 2;
  }
  return shape;
}

void check_fits(const Work& work, Shape shape) {
  if (!work.fits(shape))
    refuse(std::string("the block shape does not fit the route ") + name_of(work.route));
}

class Planner {
 public:
  Planner(const Problem& problem, int multiprocessors)
      : problem_(problem), multiprocessors_(multiprocessors) {}

  Plan plan(const Forced& forced) {
    if (problem_.geometry.outputs() == 0) return {};
    stage_ = {problem_.geometry, element_bytes(problem_)};
    // A map has only the routes that take a block shape, and none of the rewrites.
    const bool free = !forced.route && !forced.shape && problem_.map == MapKind::none;
    if (free && should_fold_then_spread(problem_)) return plan_distinct_outputs();
    if (const auto rounds = free ? as_rounds(problem_) : std::nullopt) {
      if (const auto route = route_for_rounds(problem_, *rounds)) return plan_from(*rounds, *route);
    }
    if (forced.route && !can_serve(*forced.route, problem_)) {
      refuse(std::string("the route ") + name_of(*forced.route) + " cannot serve this input");
    }
    const Choice choice = forced.route ? choice_of(*forced.route, problem_)
                          : free       ? choose_route(problem_)
                                       : Choice{choose_shaped_route(problem_)};
    if (const auto split_columns = free ? as_split_columns(problem_) : std::nullopt) {
      if (split_columns_beat(choice.route, *split_columns)) return plan_from(*split_columns);
    }
    return plan_from(choice, forced.shape);
  }

 private:
  Plan plan_from(const Choice& choice, std::optional<Shape> shape) {
    if (choice.kept) stage_.geometry.kept = *choice.kept;
    plan_.passes.reserve(2);
    const Work work = work_on(choice.route);
    if (shape) check_fits(work, *shape);
    if (choice.tile_indexing) {
      add_tiles(work, *choice.tile_indexing);
    } else if (choice.panel_indexing) {
      add_panels(work, *choice.panel_indexing);
    } else if (choice.route == Route::few_inputs) {
      add_few_each(work);
    } else {
      add_first(work, shape ? *shape : choose_shape(work, multiprocessors_));
    }
    if (problem_.chained && plan_.passes.back().args.sink.takes_states) chain_states();
    combine_states();
    plan_.passes[0].args.sync = Sync::first;
    return std::move(plan_);
  }

  Work work_on(Route route) const {
    return {route, stage_.geometry, stage_.element_bytes, problem_.operation.state_bytes};
  }

  // Plans a problem whose outputs are states, at the end of the scratch so far.
  void start_with(Problem inner) {
    inner.output = nullptr;
    inner.written = DType::uint8;  // states need no more alignment than their strides give
    plan_ = make_plan(inner, multiprocessors_);
    plan_.scratch_bytes = round_up(plan_.scratch_bytes, kPackBytes);
    plan_.passes.back().args.sink.takes_states = true;
    plan_.passes.back().scratch_written = plan_.scratch_bytes;
  }

  Plan plan_from(const Problem& split_columns) {
    start_with(split_columns);
    start_stage(problem_.geometry.length() / split_columns.geometry.length(), false);
    combine_states();
    return std::move(plan_);
  }

  // The first pass folds one round and the copies left over. The second reads the round's states
  // once for each round, through an axis of stride 0, and then the states of those last copies.
  Plan plan_from(const Rounds& rounds, Route route) {
    PerAxis<Axis>& reduced = stage_.geometry.reduced;
    reduced[reduced.size() - 1].extent = rounds.distinct;
    const int threads = Rounds::kSplit / loads_per_step(route);
    const Shape shape = is_rows(route) ? Shape{threads, 16, 1} : Shape{kWarpSize, threads, 1};
    Pass& fold = add_splits(work_on(route), shape);
    fold.args.sync = Sync::first;
    write_states(fold, false);

    const int64_t state = stage_.element_bytes;
    reduced = {{rounds.splits, state, 0}, {rounds.count, 0, 0}, {2, rounds.splits * state, 0}};
    Work states = work_on(Route::combine);
    states.length = ceil_div(problem_.geometry.length(), Rounds::kSplit);
    add_fold(states, choose_shape(states, multiprocessors_));
    combine_states();
    return std::move(plan_);
  }

  // The distinct outputs are folded to states in the input's order, and a last pass finishes all.
  Plan plan_distinct_outputs() {
    Problem distinct = problem_;
    PerAxis<Axis> axes;
    stage_.element_bytes = problem_.operation.state_bytes;
    int64_t stride = stage_.element_bytes;
    for (Axis& axis : stage_.geometry.kept) {
      if (axis.in_stride == 0) continue;
      axes.push_back({axis.extent, axis.in_stride, stride});
      axis.in_stride = stride;
      stride *= axis.extent;
    }
    distinct.geometry.kept = merged(axes, "kept");
    start_with(distinct);
    stage_.scratch_offset = plan_.scratch_bytes;
    plan_.scratch_bytes += stride;
    stage_.geometry.reduced = {{1, 0, 0}};
    // Scattered reads cost less than scattered writes.
    std::stable_sort(stage_.geometry.kept.begin(), stage_.geometry.kept.end(),
                     [](const Axis& a, const Axis& b) {
                       return std::abs(a.out_stride) < std::abs(b.out_stride);
                     });
    add_few_each(work_on(Route::spread));
    return std::move(plan_);
  }

  void add_first(const Work& work, Shape shape) {
    check_fits(work, shape);
    if (!problem_.chained) return add_fold(work, shape);
    shape = fit_to_blocks(work, shape);
    const bool can_follow = work.split_length(shape) == kInnerTreeBlock && is_rows(work.route) &&
                            shape.x >= kChainThreads && shape.y == 1 &&
                            problem_.operation.followable;
    if (can_follow && should_follow(work.outputs, work.splits(shape)))
      return add_followed(work, shape);
    add_fold(work, shape);
  }

  void add_tiles(const Work& work, const TileIndexing& indexing) {
    Pass& pass = add_pass(work, {});
    pass.args.tile_indexing = indexing;
    pass.split_length = int64_t{1} << indexing.split_bits;
    pass.args.splits = ceil_div(work.length, pass.split_length);
    PerAxis<Axis> kept = problem_.geometry.kept;
    if (pass.args.splits > 1) {
      write_states(pass, problem_.chained && work.outputs > pass.args.splits);
      for (int i = 0; i < kept.size(); ++i) kept[i].out_stride = stage_.geometry.kept[i].in_stride;
    }
    lay_out_teams(problem_, kept, pass);
  }

  void add_panels(const Work& work, const PanelIndexing& indexing) {
    Pass& pass = add_pass(work, {});
    pass.args.panel_indexing = indexing;
    pass.split_length = kPanelSplit;
    pass.args.splits = ceil_div(work.length, pass.split_length);
    write_states(pass, false);
    lay_out_panels(problem_, pass);
  }

  // Each thread takes a few outputs.
  void add_few_each(const Work& work) {
    add_pass(work, {kFewThreads, 1, 1}).blocks =
        checked_blocks(ceil_div(work.outputs, kFewThreads * kFewOutputs));
  }

  void combine_states() {
    while (plan_.passes.back().args.sink.takes_states) {
      const Work states = work_on(Route::combine);
      add_fold(states, choose_shape(states, multiprocessors_));
    }
  }

  void chain_states() {
    const auto per_block = static_cast<int>(kInnerTreeBlock / plan_.passes.back().split_length);
    if (per_block > 1) {
      const int team = per_block / loads_per_step(Route::combine);
      add_fold(work_on(Route::combine), {team, std::max(1, 128 / team), 1});
    }
    const Work states = work_on(Route::chain);
    Pass& chain = add_pass(states, {kChainThreads, 1, 1});
    chain.blocks = ceil_div(states.outputs, states.length <= kShortChain ? kChainThreads : 1);
    chain.shared_bytes = chain_shared_bytes();
  }

  void add_followed(const Work& work, Shape shape) {
    const int64_t states = work.outputs * work.splits(shape);
    plan_.scratch_bytes = states * work.state_bytes;
    Pass& mark = add_pass(work_on(Route::mark_pending), {kMaxThreads, 1, 1});
    mark.args.length = mark.split_length = states;
    mark.blocks = ceil_div(states, kMaxThreads);
    mark.followed = true;
    Pass& fold = add_splits(work, shape);
    fold.blocks += 1;
    fold.shared_bytes = std::max(fold.shared_bytes, chain_shared_bytes());
    fold.followed = true;
  }

  int chain_shared_bytes() const {
    const int state = problem_.operation.state_bytes;
    return 2 * chain_batch(state) * state;
  }

  // A pass over the current stage that writes results.
  Pass& add_pass(const Work& work, Shape shape) {
    const auto& [kept, reduced] = stage_.geometry;
    const int across = is_columns(work.route) ? work.width() : 1;
    Pass& pass = plan_.passes.emplace_back();
    pass.route = work.route;
    pass.shape = shape;
    KernelArgs& args = pass.args;
    args.length = pass.split_length = work.length;
    args.splits = 1;
    args.packs = work.packs();
    args.steps = shape.steps;
    args.sync = Sync::dependent;
    args.line_outputs = work.line_outputs;
    if (across > 1) args.by_line_packs = Divisor(work.line_packs());
    args.source = input_source(problem_);
    pass.scratch_read = stage_.scratch_offset;
    args.kept = Layout(kept, &Axis::in_stride, across);
    args.reduced = Layout(reduced, &Axis::in_stride, is_rows(work.route) ? work.width() : 1);
    args.written = Layout(kept, &Axis::out_stride, across);
    args.sink = {.data = problem_.output,
                 .split_stride = 0,
                 .output_stride = kept[0].out_stride,
                 .takes_states = false,
                 .dtype = problem_.written,
                 .second = problem_.second};
    args.settings = problem_.settings;
    return pass;
  }

  Pass& add_splits(const Work& work, Shape shape) {
    Pass& pass = add_pass(work, shape);
    KernelArgs& args = pass.args;
    pass.split_length = work.split_length(shape);
    pass.shared_bytes = static_cast<int>(work.shared_bytes(shape));
    args.splits = work.splits(shape);
    args.blocks_across =
        ceil_div(args.packs, work.route == Route::slabs ? shape.x * shape.steps : shape.x);
    args.by_fastest = Divisor(is_columns(work.route) ? args.blocks_across : args.splits);
    pass.blocks = checked_blocks(is_rows(work.route) ? ceil_div(args.packs * args.splits, shape.y)
                                                     : args.blocks_across * args.splits);
    return pass;
  }

  // If the pass has several splits, their states become the next stage.
  void add_fold(const Work& work, Shape shape) {
    Pass& pass = add_splits(work, shape);
    const int64_t splits = pass.args.splits;
    if (splits == 1) return;
    // Lay the states out so that neighbouring threads touch neighbouring ones.
    write_states(pass, (is_columns(work.route) || problem_.chained) && work.outputs > splits,
                 is_columns(work.route) ? work.width() : 1);
  }

  void write_states(Pass& pass, bool outputs_innermost, int width = 1) {
    start_stage(pass.args.splits, outputs_innermost);
    pass.args.written = Layout(stage_.geometry.kept, &Axis::in_stride, width);
    pass.scratch_written = stage_.scratch_offset;
    pass.args.sink.takes_states = true;
    pass.args.sink.split_stride = stage_.geometry.reduced[0].in_stride;
    pass.args.sink.output_stride = stage_.geometry.kept[0].in_stride;
  }

  void start_stage(int64_t splits, bool outputs_innermost) {
    const int state = problem_.operation.state_bytes;
    const int64_t outputs = stage_.geometry.outputs();
    int64_t stride = outputs_innermost ? state : splits * state;
    for (Axis& axis : stage_.geometry.kept) {
      axis.in_stride = stride;
      stride *= axis.extent;
    }
    stage_.geometry.reduced = {{splits, outputs_innermost ? outputs * state : state, 0}};
    stage_.element_bytes = state;
    stage_.scratch_offset = plan_.scratch_bytes;
    plan_.scratch_bytes += round_up(outputs * splits * state, kPackBytes);
  }

  const Problem& problem_;
  int multiprocessors_;
  Stage stage_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Problem& problem, int multiprocessors, const Forced& forced) {
  return Planner(problem, multiprocessors).plan(forced);
}

}  // namespace samebits::detail
