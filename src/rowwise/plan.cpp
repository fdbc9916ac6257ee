// Chooses the route and block shape of a row-wise call. It fuses the reduction with the epilogue if
// rows are contiguous and fit shared memory.
#include "rowwise/plan.hpp"

#include "rowwise/sweeps.hpp"

namespace samebits::detail {
namespace {

// With this many bursts in a block, five blocks fit a multiprocessor, so that some can load while
// others compute.
constexpr int kUsualBlockBursts = 20;
constexpr int kResidentBursts = 5 * kUsualBlockBursts;
constexpr int kFewestBlockBursts = 8;
// The kernel joins the bursts of a row in two rounds of one warp each.
constexpr int kMostRowBursts = kWarpSize * kWarpSize;

// The bitwise or of the base address and the row strides from `first_row_axis` on, for testing
// their alignment.
uint64_t address_bits(const RowwiseProblem& problem, int first_row_axis) {
  return reinterpret_cast<std::uintptr_t>(problem.input) |
         stride_bits(problem.rows, first_row_axis);
}
uint64_t output_bits(const RowwiseProblem& problem, int first_row_axis) {
  return reinterpret_cast<std::uintptr_t>(problem.output) |
         stride_bits(problem.rows, first_row_axis, &Axis::out_stride);
}

class RowwisePlanner {
 public:
  RowwisePlanner(const RowwiseProblem& problem, const GpuLimits& gpu)
      : problem_(problem),
        gpu_(gpu),
        stored_(problem.factors.conversion.stored),
        element_(size_of(stored_)),
        written_(size_of(problem.written)),
        length_(problem.along.extent) {
    RowwiseArgs& args = plan_.args;
    args.settings = problem.factors.settings;
    args.source = input_source(problem.factors);
    args.output = problem.output;
    args.written = problem.written;
    args.weight = problem.weight;
    args.length = length_;
    args.in_stride = problem.along.in_stride;
    args.out_stride = problem.along.out_stride;
    args.rows = element_count(problem.rows);
    args.row_inputs = Layout(problem.rows, &Axis::in_stride);
    args.row_outputs = Layout(problem.rows, &Axis::out_stride);
  }

  RowwisePlan plan(const Forced& forced) {
    if (plan_.args.rows == 0) return plan_;
    const bool fused =
        !forced.route && can_fuse() && fuse(forced.shape ? *forced.shape : fused_shape());
    if (!fused && forced.shape && !forced.route) {
      throw std::invalid_argument("the block shape does not fit the route fused_rows");
    }
    if (!fused) scale();
    // Staging such rows takes a load for each element. For short ones a sweep's packs are faster.
    plan_.by_sweep = fused && !forced.shape && !plan_.args.aligned && length_ <= kLongestSweptRow &&
                     problem_.kind != RowwiseKind::rms_norm &&
                     problem_.rows.size() < kMaxMergedAxes;
    return plan_;
  }

 private:
  bool is_dense(Axis line) const {
    return has_packed_kernels(stored_, problem_.written) && line.in_stride == element_ &&
           line.out_stride == written_;
  }

  int64_t bursts() const { return ceil_div(length_ * element_, kFusedBurstBytes); }

  bool can_fuse() const {
    const Weight& weight = problem_.weight;
    const int weight_bytes = size_of(weight.dtype);
    const bool plain_weight =
        weight.data == nullptr ||
        ((weight.dtype == stored_ || weight.dtype == problem_.factors.written) &&
         weight.stride == weight_bytes &&
         reinterpret_cast<std::uintptr_t>(weight.data) % weight_bytes == 0);
    return !problem_.factors.exact && is_dense(problem_.along) && plain_weight &&
           address_bits(problem_, 0) % element_ == 0 && output_bits(problem_, 0) % written_ == 0 &&
           bursts() <= kMostRowBursts;
  }

  Shape fused_shape() const {
    const auto bursts = static_cast<int>(this->bursts());
    if (bursts == 1) {
      const auto x = static_cast<int>(
          std::bit_ceil<uint64_t>(ceil_div(length_ * element_, kRowwiseLoads * kPackBytes)));
      return {x, kRowwiseThreads / x, 1};
    }
    const int64_t rows = plan_.args.rows;
    const bool full = rows * bursts > int64_t{gpu_.multiprocessors} * kResidentBursts;
    const auto most_bursts = [&](int blocks) {
      if (rows * blocks < 2 * gpu_.multiprocessors && rows < gpu_.multiprocessors)
        return kFewestBlockBursts;
      // The largest clusters leave multiprocessors idle, so a full GPU takes larger blocks first.
      return full && blocks >= 8 ? 2 * kUsualBlockBursts : kUsualBlockBursts;
    };
    int blocks = 1;
    while (blocks < gpu_.cluster_blocks && ceil_div(bursts, blocks) > most_bursts(blocks))
      blocks *= 2;
    // Once the GPU is full, giving each warp more bursts amortises its fixed costs.
    const int block_bursts = ceil_div(bursts, blocks);
    const int wanted_steps = blocks > 1 ? 4 : 2;
    const int steps =
        std::max(full ? wanted_steps : 1, ceil_div(block_bursts, kMaxThreads / kWarpSize));
    const int x = ceil_div(block_bursts, steps) * kWarpSize;
    return {x, blocks > 1 ? 1 : std::max(1, kRowwiseThreads / x), blocks};
  }

  // Plans fused_rows with this shape. Returns false if the shape does not fit.
  bool fuse(Shape shape) {
    const auto [x, y, blocks] = shape;
    if (x < 1 || y < 1 || int64_t{x} * y > kMaxThreads || x * y % kWarpSize != 0 ||
        blocks > gpu_.cluster_blocks || !std::has_single_bit<unsigned>(blocks))
      return false;
    const int burst_bytes = std::min(x, kWarpSize) * kRowwiseLoads * kPackBytes;
    const bool is_short = x < kWarpSize;
    if (is_short
            ? !std::has_single_bit<unsigned>(x) || length_ * element_ > burst_bytes || blocks > 1
            : x % kWarpSize != 0)
      return false;
    RowwiseArgs& args = plan_.args;
    args.bursts = static_cast<int>(bursts());
    args.block_bursts = ceil_div(args.bursts, blocks);
    args.cluster_bits = std::countr_zero<unsigned>(blocks);
    args.aligned =
        (address_bits(problem_, 0) | output_bits(problem_, 0) | length_ * element_) % kPackBytes ==
        0;
    args.weight_aligned = reinterpret_cast<std::uintptr_t>(problem_.weight.data) % kPackBytes == 0;
    const int states = is_short ? 0 : args.bursts + ceil_div(args.bursts, kWarpSize);
    plan_.route = RowwiseRoute::fused_rows;
    plan_.shape = shape;
    plan_.shared_bytes =
        y * (args.block_bursts * burst_bytes + states * problem_.factors.operation.state_bytes);
    if (plan_.shared_bytes > gpu_.shared_bytes) return false;
    plan_.blocks = checked_blocks(ceil_div(args.rows, y) * blocks);
    return true;
  }

  // Plans the epilogue as a pass of its own, after the reduction.
  void scale() {
    RowwiseArgs& args = plan_.args;
    const Axis inner = problem_.rows[0];
    args.across =
        inner.in_stride != 0 && std::abs(inner.in_stride) < std::abs(problem_.along.in_stride);
    const Axis line = args.across ? inner : problem_.along;
    const uint64_t other = args.across ? problem_.along.in_stride | problem_.along.out_stride : 0;
    const int first_axis = args.across ? 1 : 0;
    const bool packed =
        is_dense(line) && (address_bits(problem_, first_axis) | output_bits(problem_, first_axis) |
                           other | line.extent * element_) %
                                  kPackBytes ==
                              0;
    const int width = packed ? kPackBytes / element_ : 1;
    args.line = args.across ? inner.extent / width : ceil_div(length_ / width, kRowwiseLoads);
    args.step = args.across ? ceil_div(length_, kRowwiseLoads) : args.line * width;
    args.tasks = args.across ? args.rows / width * args.step : args.rows * args.line;
    args.by_line = Divisor(args.line);
    args.by_step = Divisor(args.step);
    plan_.route = packed ? RowwiseRoute::scale_packs : RowwiseRoute::scale_elements;
    plan_.shape = {kRowwiseThreads, 1, 1};
    plan_.shared_bytes = 0;
    plan_.blocks = checked_blocks(ceil_div(args.tasks, kRowwiseThreads));
  }

  const RowwiseProblem& problem_;
  GpuLimits gpu_;
  DType stored_;
  int element_;
  int written_;
  int64_t length_;
  RowwisePlan plan_{};
};

}  // namespace

RowwisePlan plan_rowwise(const RowwiseProblem& problem, const GpuLimits& gpu,
                         const Forced& forced) {
  return RowwisePlanner(problem, gpu).plan(forced);
}

std::string describe(const RowwisePlan& plan) {
  static constexpr const char* kNames[] = {"fused_rows", "scale_packs", "scale_elements"};
  using std::to_string;
  if (plan.by_sweep) return "route fused_rows: as a sweep";
  return std::string("route ") + kNames[static_cast<int>(plan.route)] + ": blocks " +
         to_string(plan.blocks) + " in clusters of " + to_string(plan.shape.steps) + ", threads " +
         to_string(plan.shape.x) + " x " + to_string(plan.shape.y);
}

}  // namespace samebits::detail
