#include "plan/plan.hpp"

#include <limits>

#include "plan/tuning.hpp"

namespace samebits::detail {
namespace {

// What a pass reads: the input, or the states that the pass before it wrote.
struct Stage {
  Geometry geometry;
  Source source;
  int element_bytes;
};

Source input_source(const Problem& problem, int pack_bytes) {
  const auto [begin, end] = problem.input_range;
  const auto pack = static_cast<std::uintptr_t>(pack_bytes);
  const std::uintptr_t whole_begin = ceil_div(begin, pack) * pack;
  const std::uintptr_t whole_end = std::max(whole_begin, end / pack * pack);
  return {.address = reinterpret_cast<std::uintptr_t>(problem.input),
          .whole_begin = whole_begin,
          .whole_bytes = whole_end - whole_begin,
          .range = problem.input_range,
          .has_cut_pack = whole_begin != begin || whole_end != end,
          .plain = !problem.conversion.narrows() &&
                   input_is_aligned(problem, size_of(problem.conversion.stored)),
          .conversion = problem.conversion};
}

// An inner_tree part is a whole block, or so small that a combine pass can make blocks of them.
Shape fit_to_blocks(const Work& work, Shape shape) {
  int& threads = is_rows(work.route) ? shape.x : shape.y;
  threads = static_cast<int>(std::bit_floor<unsigned>(threads));
  if (work.route == Route::slabs) shape = {static_cast<int>(work.line_outputs), shape.y, 1};
  const int64_t combinable = kInnerTreeBlock / loads_per_step(Route::combine);
  while (work.part_length(shape) != kInnerTreeBlock && work.part_length(shape) > combinable) {
    (shape.steps > 1 ? shape.steps : threads) /= 2;
  }
  return shape;
}

class Planner {
 public:
  Planner(const Problem& problem, int multiprocessors)
      : problem_(problem), multiprocessors_(multiprocessors) {}

  Plan plan(const Forced& forced) {
    if (problem_.geometry.outputs() == 0) return {};
    const Route route = forced.route ? *forced.route : choose_route(problem_);
    if (forced.route && !can_serve(route, problem_)) {
      throw std::invalid_argument(std::string("the route ") + name_of(route) +
                                  " cannot serve this input");
    }
    stage_.geometry = problem_.geometry;
    stage_.element_bytes = size_of(problem_.conversion.stored);
    const Work work = work_on(route);
    stage_.source = input_source(problem_, work.width() * work.element_bytes);
    const Shape shape = forced.shape ? *forced.shape : choose_shape(work, multiprocessors_);
    if (!work.fits(shape)) {
      throw std::invalid_argument(std::string("the block shape does not fit the route ") +
                                  name_of(route));
    }
    plan_.passes.reserve(2);
    problem_.chained ? plan_inner_tree(work, shape) : plan_tree(work, shape);
    plan_.passes[0].args.sync = Sync::first;
    return std::move(plan_);
  }

 private:
  Work work_on(Route route) const {
    return {route, stage_.geometry, stage_.element_bytes, problem_.operation.state_bytes};
  }

  void plan_tree(const Work& work, Shape shape) {
    add_fold(work, shape);
    while (plan_.passes.back().args.sink.partial) {
      const Work states = work_on(Route::combine);
      add_fold(states, choose_shape(states, multiprocessors_));
    }
  }

  void plan_inner_tree(const Work& work, Shape shape) {
    add_fold(work, fit_to_blocks(work, shape));
    const auto per_block = static_cast<int>(kInnerTreeBlock / plan_.passes[0].part_length);
    if (per_block == 1) return interleave_chains();
    const int team = per_block / loads_per_step(Route::combine);
    add_fold(work_on(Route::combine), {team, 128 / team, 1});
    add_chain(0, stage_.geometry.length());
  }

  // The chain is serial, so the input is read in slices, and each slice's chain runs while the
  // next one is read.
  void interleave_chains() {
    const Pass whole = plan_.passes.back();
    plan_.passes.clear();
    const Work work(whole.route, problem_.geometry, size_of(problem_.conversion.stored),
                    problem_.operation.state_bytes);
    for (int64_t done = 0; done < whole.args.parts;) {
      const int64_t count = choose_slice(whole.args.parts - done, work.outputs);
      Pass& slice = plan_.passes.emplace_back(whole);
      set_grid(slice, work, done, count);
      slice.args.sync = Sync::alongside;
      // A chain leaves its total in its last state, where the next one starts.
      add_chain(std::max<int64_t>(done - 1, 0), done + count);
      done += count;
    }
  }

  static void set_grid(Pass& pass, const Work& work, int64_t first_part, int64_t parts) {
    const auto [x, y, steps] = pass.shape;
    KernelArgs& args = pass.args;
    args.first_part = first_part;
    args.parts = parts;
    args.tiles = ceil_div(args.packs, work.route == Route::slabs ? x * steps : x);
    args.by_fastest = Divisor(is_columns(work.route) ? args.tiles : parts);
    pass.blocks = is_rows(work.route) ? ceil_div(args.packs * parts, y) : args.tiles * parts;
    if (pass.blocks > std::numeric_limits<int>::max()) {
      throw std::invalid_argument("the input needs more than the GPU's limit of 2^31 blocks");
    }
  }

  // A pass over the current stage that writes results.
  Pass& add_pass(const Work& work, Shape shape) {
    const auto& [kept, reduced] = stage_.geometry;
    const int across = is_columns(work.route) ? work.width() : 1;
    Pass& pass = plan_.passes.emplace_back();
    pass.route = work.route;
    pass.shape = shape;
    KernelArgs& args = pass.args;
    args.length = work.length;
    args.packs = work.packs();
    args.steps = shape.steps;
    args.sync = Sync::dependent;
    args.line_outputs = work.line_outputs;
    if (across > 1) args.by_line_packs = Divisor(work.line_packs());
    args.source = stage_.source;
    args.kept = Layout(kept, &Axis::in_stride, across);
    args.reduced = Layout(reduced, &Axis::in_stride, is_rows(work.route) ? work.width() : 1);
    args.written = Layout(kept, &Axis::out_stride, across);
    args.sink = {.address = reinterpret_cast<std::uintptr_t>(problem_.output),
                 .part_stride = 0,
                 .lane_stride = kept[0].out_stride,
                 .partial = false,
                 .dtype = problem_.written,
                 .finish = problem_.finish};
    return pass;
  }

  // Sends the pass's states to the current stage's memory, from the state `first` on.
  void write_to_stage(Pass& pass, int across, int64_t first) const {
    const auto& [kept, reduced] = stage_.geometry;
    Sink& sink = pass.args.sink;
    sink.partial = true;
    sink.part_stride = reduced[0].in_stride;
    sink.lane_stride = kept[0].in_stride;
    sink.address = stage_.source.address + first * sink.part_stride;
    pass.args.written = Layout(kept, &Axis::in_stride, across);
  }

  void add_fold(const Work& work, Shape shape) {
    Pass& pass = add_pass(work, shape);
    pass.part_length = work.part_length(shape);
    pass.shared_bytes = static_cast<int>(work.shared_bytes(shape));
    const int64_t parts = work.parts(shape);
    set_grid(pass, work, 0, parts);
    if (parts == 1) return;
    // Whichever of parts and outputs neighbouring threads walk is laid out innermost.
    start_stage(parts, is_columns(work.route) && work.outputs > parts);
    write_to_stage(pass, is_columns(work.route) ? work.width() : 1, 0);
  }

  void start_stage(int64_t parts, bool outputs_innermost) {
    const int state = problem_.operation.state_bytes;
    const int64_t outputs = stage_.geometry.outputs();
    int64_t stride = outputs_innermost ? state : parts * state;
    for (Axis& axis : stage_.geometry.kept) {
      axis.in_stride = stride;
      stride *= axis.extent;
    }
    stage_.geometry.reduced = {{parts, outputs_innermost ? outputs * state : state, 0}};
    stage_.element_bytes = state;
    stage_.source.address = plan_.scratch_bytes;
    plan_.scratch_bytes += ceil_div(outputs * parts * state, kPackBytes) * kPackBytes;
  }

  void add_chain(int64_t begin, int64_t end) {
    const Work work = work_on(Route::chain);
    Pass& pass = add_pass(work, {kWarpSize, 1, 1});
    pass.blocks = work.outputs;
    pass.part_length = pass.args.length = end - begin;
    pass.args.parts = 1;
    pass.args.source.address += begin * stage_.geometry.reduced[0].in_stride;
    if (end < work.length) write_to_stage(pass, 1, end - 1);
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
