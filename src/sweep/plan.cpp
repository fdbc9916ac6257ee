// Chooses the routes and block shapes of a sweep, and how each operand is read.
#include "sweep/plan.hpp"

namespace samebits::detail {
namespace {

constexpr int kShortRowThreads = 128;
constexpr int kMostWarps = kMaxThreads / kWarpSize;
// A block joins the bursts of a row in two rounds of one warp each.
constexpr int kMostBursts = kWarpSize * kWarpSize;
constexpr int kFewestSplitBursts = 8;
// So many blocks for each multiprocessor keep the last wave short.
constexpr int kWantedBlocks = 8;
// What a block can expect to find in the L2 cache when it reads its part of a row again.
constexpr int64_t kCachedBytes = 56 << 10;
// Shorter lines would be mostly edges.
constexpr int kShortestRaggedLine = 64;

// One pass: its axes, the width of its packs, and the access to each operand that follows.
class PassBuilder {
 public:
  PassBuilder(const SweepProblem& problem, SweepRoute route, const SweepAxes& inner,
              const SweepAxes& outer, SweepPass& pass)
      : kernel(pass.kernel), args(pass.args), problem_(problem), axes_(inner) {
    for (const SweepAxis& axis : outer) axes_.push_back(axis);
    kernel = {};
    kernel.route = route;
    kernel.accumulator = problem.accumulator;
    kernel.inner_axes = inner.size();
    kernel.outer_axes = outer.size();
    kernel.width = 1;
    for (int i = 0; i < axes_.size(); ++i) args.axes[i] = {Divisor(axes_[i].extent), axes_[i]};
    for (int i = 0; i < problem.operand_count; ++i) {
      const OperandEntry& operand = problem.operands[i];
      OperandValue& value = args.operands[i];
      if (operand.kind != OperandKind::constant) {
        value.data = operand.data;
      } else if (problem.accumulator == DType::float32) {
        value.constant32 = static_cast<float>(operand.constant);
      } else {
        value.constant64 = operand.constant;
      }
    }
    args.constants = problem.constants;
    args.rows = problem.rows;
    args.length = problem.length;
    args.splits = 1;
    args.keeps_states = false;
    args.cluster_bits = 0;
  }

  /// Makes packs as wide as the streams among `operands` allow, up to `most`. Unless they may be
  /// ragged, they must divide axis 0.
  void choose_width(OperandSet operands, bool may_be_ragged, int most = 8) {
    int widest = 0;
    bool contiguous = false;
    each_stream(operands, [&](int operand) {
      widest = std::max(widest, size(operand));
      contiguous |= is_contiguous(operand);
    });
    int width = contiguous ? std::min(kPackBytes / widest, most) : 1;
    while (!may_be_ragged && axes_[0].extent % width != 0) width /= 2;
    kernel.width = width;
    const bool misaligned_output = (operands >> problem_.output & 1) != 0 && problem_.output != 0 &&
                                   can_lead(problem_.output) && !is_packed(problem_.output);
    kernel.ragged = may_be_ragged && (axes_[0].extent % width != 0 || misaligned_output);
  }

  /// The bytes of one pack of each stream among `range`.
  int stream_bytes(OperandRange range) const {
    int bytes = 0;
    each_stream(range.set(), [&](int operand) { bytes += kernel.width * size(operand); });
    return std::max(bytes, 1);
  }

  void add_row_stage(bool loads = true) {
    kernel.row_formula = static_cast<std::int8_t>(problem_.row_formula);
    if (loads) describe(problem_.inputs, kernel.width, false);
    describe({problem_.row_inputs.first, problem_.results.end}, 1, false);
  }

  void add_element_stage() {
    kernel.element_formula = static_cast<std::int8_t>(problem_.element_formula);
    kernel.first_element_operand = problem_.element_inputs.first;
    describe({problem_.element_inputs.first, problem_.output + 1}, kernel.width,
             kernel.ragged && can_lead(problem_.output));
  }

  void set_period(int64_t period) {
    args.period = period;
    args.by_period = Divisor(period);
  }

  SweepKernel& kernel;
  SweepArgs<kMaxMergedAxes>& args;

 private:
  template <class Visitor>
  void each_stream(OperandSet operands, Visitor visitor) const {
    for (int operand = kStatesOperand + 1; operand < problem_.operand_count; ++operand) {
      if ((operands >> operand & 1) != 0 && problem_.streams(operand)) visitor(operand);
    }
  }

  int size(int operand) const { return size_of(problem_.operands[operand].dtype); }
  int64_t address(int operand) const {
    return reinterpret_cast<std::intptr_t>(problem_.operands[operand].data);
  }
  bool is_aligned(int operand, int first_axis, int bytes) const {
    int64_t bits = address(operand);
    for (int i = first_axis; i < axes_.size(); ++i) bits |= axes_[i].strides[operand];
    return (bits & (bytes - 1)) == 0;
  }
  bool is_contiguous(int operand) const { return axes_[0].strides[operand] == size(operand); }
  bool is_packed(int operand) const {
    return is_aligned(operand, 1, std::min(kPackBytes, kernel.width * size(operand)));
  }
  // Whether ragged packs can start where this operand's aligned ones do.
  bool can_lead(int operand) const {
    return kernel.width > 1 && is_contiguous(operand) && is_aligned(operand, 0, size(operand));
  }
  // Whether an operand's aligned packs start where the output's do, in every line.
  bool follows_output(int operand) const {
    const int output = problem_.output;
    int64_t bits = address(operand) / size(operand) - address(output) / size(output);
    for (int i = 1; i < axes_.size(); ++i)
      bits |= axes_[i].strides[operand] / size(operand) - axes_[i].strides[output] / size(output);
    return (bits & (kernel.width - 1)) == 0;
  }

  Access access_to(int operand, int width, bool skewed) const {
    if (!is_aligned(operand, 0, size(operand))) return Access::unaligned;
    if (width == 1) return Access::strided;
    if (axes_[0].strides[operand] == 0) return Access::single;
    if (!is_contiguous(operand)) return Access::strided;
    if (skewed ? follows_output(operand) : is_packed(operand)) return Access::packed;
    return size(operand) > 1 ? Access::shifted : Access::strided;
  }

  void describe(OperandRange range, int width, bool skewed) {
    for (int operand = range.first; operand < range.end; ++operand) {
      const OperandEntry& entry = problem_.operands[operand];
      std::uint16_t varying = 0;
      for (int i = 0; i < axes_.size(); ++i) varying |= (axes_[i].strides[operand] != 0) << i;
      SweepKernel::Operand& described = kernel.operands[operand];
      switch (entry.kind) {
        case OperandKind::constant:
          described = {Access::constant, problem_.accumulator, 0};
          break;
        case OperandKind::result:
          described = {Access::carried, problem_.accumulator,
                       static_cast<std::uint16_t>(entry.result)};
          break;
        case OperandKind::one_hot:
          described = {Access::one_hot, entry.dtype, varying};
          break;
        case OperandKind::array:
          described = {access_to(operand, width, skewed), entry.dtype, varying};
      }
    }
  }

  const SweepProblem& problem_;
  SweepAxes axes_;
};

class SweepPlanner {
 public:
  SweepPlanner(SweepProblem& problem, const GpuLimits& gpu, Workspace& workspace, SweepPlan& plan)
      : problem_(problem),
        gpu_(gpu),
        workspace_(workspace),
        plan_(plan),
        state_(state_bytes(problem)) {}

  void plan() {
    const int64_t run = problem_.folds() ? problem_.run_length() : 0;
    const bool along = problem_.position_step() <= problem_.row_step() && problem_.length > 1;
    if (problem_.folds() && problem_.writes() && along && run == 0 && fuse()) return;
    if (problem_.writes()) {
      const int64_t bytes = problem_.result_bytes();
      problem_.store_results(bytes > 0 ? workspace_.bytes(bytes) : nullptr);
    }
    if (problem_.folds()) fold(run, along);
    if (problem_.writes()) write_elements();
  }

 private:
  SweepPass& next() { return plan_.passes[plan_.count]; }
  void add(const cuda::Launch& launch) {
    checked_blocks(launch.blocks);
    plan_.passes[plan_.count++].launch = launch;
  }

  void fold(int64_t run, bool along) {
    if (problem_.length == 0) return combine(0);
    if (run != 0) {
      place_states(problem_.length / run);
      fold_columns(problem_.runs(state_), true);
      return combine(problem_.length / run);
    }
    const int64_t splits = along ? fold_rows() : fold_columns(problem_, false);
    if (splits == 1) return;
    // The number of splits was not known when the pass got its operands.
    place_states(splits);
    SweepPass& pass = plan_.passes[plan_.count - 1];
    const SweepAxes kept = merged(problem_.kept, problem_.fold_operands());
    const int first = along ? pass.kernel.inner_axes : 0;
    for (int i = 0; i < kept.size(); ++i) pass.args.axes[first + i].axis = kept[i];
    pass.args.operands[kStatesOperand].data = problem_.operands[kStatesOperand].data;
    pass.args.keeps_states = true;
    combine(splits);
  }

  void place_states(int64_t splits) {
    problem_.place_per_row(kStatesOperand, workspace_.bytes(problem_.rows * splits * state_),
                           splits * state_);
  }

  // Sets all that the two row routes share. Returns the bursts of a row.
  int64_t shape_bursts(PassBuilder& pass, OperandSet operands, bool fused) const {
    SweepKernel& kernel = pass.kernel;
    pass.choose_width(operands, kernel.inner_axes == 1);
    const int bytes = std::max(pass.stream_bytes(problem_.inputs),
                               fused ? pass.stream_bytes(problem_.element_inputs) : 0);
    // As many loads in flight as the registers hold. Long ragged rows need more of those, and a
    // plain row that is read twice should still be in the L1 cache the second time.
    const bool is_long = problem_.length > kWarpSize * 4 * kernel.width;
    const bool holds_less = kernel.ragged ? is_long : fused && kernel.inner_axes == 1;
    kernel.loads = floor_pow2((holds_less ? 64 : 128) / bytes, kernel.width > 2 ? 4 : 8);
    // A skewed row can reach into one more pack.
    const int64_t reach = problem_.length + (fused && kernel.ragged ? kernel.width - 1 : 0);
    const int64_t lanes = ceil_div(reach, kernel.loads * kernel.width);
    kernel.lanes = ceil_pow2(lanes, kWarpSize);
    kernel.team = lanes > kWarpSize;
    pass.args.split_length = problem_.length;
    return ceil_div(lanes, kWarpSize);
  }

  // Each of `blocks` blocks takes its share of `bursts` with up to `most_warps` warps.
  void launch_rows(PassBuilder& pass, int bursts, int blocks, int most_warps) {
    pass.args.bursts = bursts;
    pass.args.block_bursts = ceil_div(bursts, blocks);
    pass.args.cluster_bits = std::countr_zero<unsigned>(blocks);
    pass.set_period(pass.args.splits);
    const int steps = ceil_div(pass.args.block_bursts, most_warps);
    const int x = ceil_div(pass.args.block_bursts, steps) * pass.kernel.lanes;
    const int y = std::max(1, kShortRowThreads / x);
    const int states = pass.kernel.team ? bursts + ceil_div(bursts, kWarpSize) : 0;
    add({ceil_div(problem_.rows, y) * pass.args.splits * blocks, x, y, y * states * state_,
         blocks});
  }

  // Plans both formulas as one pass, unless separate passes would be faster.
  bool fuse() {
    const OperandSet operands = problem_.fold_operands() | problem_.element_operands();
    const SweepAxes along = merged(problem_.along, operands);
    if (along[0].strides[problem_.output] != size_of(problem_.operands[problem_.output].dtype))
      return false;
    PassBuilder pass(problem_, SweepRoute::fused_rows, along, merged(problem_.kept, operands),
                     next());
    const int64_t bursts = shape_bursts(pass, operands, true);
    // Joining across blocks is slow, so a row takes as few as keep it in the cache and the GPU
    // busy.
    const int64_t row_bytes =
        problem_.length * pass.stream_bytes(problem_.element_inputs) / pass.kernel.width;
    const auto is_enough = [&](int blocks) {
      const bool fills_gpu = problem_.rows * blocks >= gpu_.multiprocessors;
      return row_bytes <= blocks * kCachedBytes && (fills_gpu || bursts <= blocks * kMostWarps);
    };
    int blocks = 1;
    while (blocks < gpu_.cluster_blocks && !is_enough(blocks)) blocks *= 2;
    const bool leaves_gpu_idle =
        problem_.rows * blocks < gpu_.multiprocessors && bursts > 4 * blocks * kMostWarps;
    if (bursts > kMostBursts || leaves_gpu_idle) return false;
    pass.add_row_stage();
    pass.add_element_stage();
    launch_rows(pass, static_cast<int>(bursts), blocks, kMostWarps);
    return true;
  }

  // These two return the splits of a row.
  int64_t fold_rows() {
    const OperandSet operands = problem_.fold_operands();
    PassBuilder pass(problem_, SweepRoute::rows, merged(problem_.along, operands),
                     merged(problem_.kept, operands), next());
    int64_t bursts = shape_bursts(pass, problem_.inputs.set(), false);
    const int64_t per_block = problem_.rows * bursts / (kWantedBlocks * gpu_.multiprocessors);
    const int split_bursts =
        floor_pow2(std::max<int64_t>(per_block, kFewestSplitBursts), kMostBursts);
    if (bursts > std::min(2 * split_bursts, kMostBursts)) {
      pass.args.splits = ceil_div(bursts, split_bursts);
      pass.args.split_length = split_bursts * kWarpSize * pass.kernel.loads * pass.kernel.width;
      bursts = split_bursts;
    }
    pass.add_row_stage();
    // With rows to spare, fewer warps for each spend less on joining.
    launch_rows(pass, static_cast<int>(bursts), 1,
                per_block >= 4 * bursts ? 2 : kFewestSplitBursts);
    return pass.args.splits;
  }

  int64_t fold_columns(const SweepProblem& problem, bool of_runs) {
    const OperandSet operands = problem.fold_operands();
    PassBuilder pass(problem, SweepRoute::columns, merged(problem.kept, operands),
                     merged(problem.along, operands), next());
    pass.choose_width(problem.inputs.set(), false, floor_pow2(64 / state_, 4));
    const int strip = floor_pow2(std::max(128 / pass.stream_bytes(problem.inputs), 2), 8);
    const int64_t packs = problem.rows / pass.kernel.width;
    const int64_t strips = ceil_div(problem.length, strip);
    const int y = ceil_pow2(strips, kSweepThreads / ceil_pow2(packs, kWarpSize));
    const int x = std::max(ceil_pow2(packs, kSweepThreads / y), ceil_div(kWarpSize, y));
    const int64_t side_by_side = ceil_div(packs, x);
    const int64_t per_multiprocessor = side_by_side * ceil_div(strips, y) / gpu_.multiprocessors;
    // Many blocks keep the last wave short, but each leaves a state to combine.
    const int64_t per_block =
        std::max(per_multiprocessor / kWantedBlocks, std::min<int64_t>(per_multiprocessor, 4));
    const int whole = ceil_pow2(ceil_div(strips, y), kMostColumnSteps);
    // A run must not be split again, and a few steps cost less than another pass.
    const int steps = of_runs || whole <= 4 ? whole : floor_pow2(per_block, whole);
    pass.kernel.loads = strip;
    pass.args.split_length = steps * strip;
    pass.args.splits = ceil_div(strips, y * steps);
    pass.args.keeps_states = of_runs;
    pass.set_period(side_by_side);
    pass.add_row_stage();
    add({side_by_side * pass.args.splits, x, y});
    return pass.args.splits;
  }

  void combine(int64_t splits) {
    PassBuilder pass(problem_, SweepRoute::combine, merged(problem_.kept, problem_.fold_operands()),
                     {}, next());
    pass.args.splits = splits;
    pass.add_row_stage(false);
    constexpr int kRowsInBlock = 2;
    add({ceil_div(problem_.rows, kRowsInBlock), kWarpSize, kRowsInBlock});
  }

  void write_elements() {
    const SweepAxes axes = problem_.element_axes();
    PassBuilder pass(problem_, SweepRoute::elements, axes, {}, next());
    const int64_t line = axes[0].extent;
    pass.choose_width(problem_.element_operands(), line >= kShortestRaggedLine);
    const int width = pass.kernel.width;
    pass.kernel.loads =
        floor_pow2(64 / pass.stream_bytes(problem_.element_inputs), axes.size() > 2 ? 2 : 4);
    pass.args.length = line;
    pass.args.rows = element_count(axes) / line;
    pass.set_period(ceil_div(line + (pass.kernel.ragged ? width - 1 : 0), width));
    pass.add_element_stage();
    add({ceil_div(pass.args.rows * pass.args.period, pass.kernel.loads * kSweepThreads),
         kSweepThreads});
  }

  SweepProblem& problem_;
  GpuLimits gpu_;
  Workspace& workspace_;
  SweepPlan& plan_;
  int state_;
};

}  // namespace

void plan_sweep(SweepProblem& problem, const GpuLimits& gpu, Workspace& workspace,
                SweepPlan& plan) {
  SweepPlanner(problem, gpu, workspace, plan).plan();
}

}  // namespace samebits::detail
