#include "rowwise/plan.hpp"

namespace samebits::detail {
namespace {

// Blocks of this many tiles leave room for five on a multiprocessor, whose phases then overlap.
constexpr int kUsualBlockTiles = 20;
constexpr int kResidentTiles = 5 * kUsualBlockTiles;
constexpr int kFewestBlockTiles = 8;
constexpr int kMostRowTiles = kWarpSize * kWarpSize;

// The low bits that addresses set, but for the strides of `rows` before `first_row_axis`.
uint64_t address_bits(const Scaling& scaling, int first_row_axis) {
  return reinterpret_cast<std::uintptr_t>(scaling.input) |
         stride_bits(scaling.rows, first_row_axis);
}
uint64_t output_bits(const Scaling& scaling, int first_row_axis) {
  return reinterpret_cast<std::uintptr_t>(scaling.output) |
         stride_bits(scaling.rows, first_row_axis, &Axis::out_stride);
}

class ScalingPlanner {
 public:
  ScalingPlanner(const Scaling& scaling, const GpuLimits& gpu)
      : scaling_(scaling),
        gpu_(gpu),
        stored_(scaling.factors.conversion.stored),
        element_(size_of(stored_)),
        written_(size_of(scaling.written)),
        length_(scaling.along.extent) {
    ScalingArgs& args = plan_.args;
    args.settings = scaling.factors.settings;
    args.source = input_source(scaling.factors);
    args.output = scaling.output;
    args.written = scaling.written;
    args.weight = scaling.weight;
    args.length = length_;
    args.in_stride = scaling.along.in_stride;
    args.out_stride = scaling.along.out_stride;
    args.rows = element_count(scaling.rows);
    args.row_inputs = Layout(scaling.rows, &Axis::in_stride);
    args.row_outputs = Layout(scaling.rows, &Axis::out_stride);
  }

  ScalingPlan plan(const Forced& forced) {
    if (plan_.args.rows == 0) return plan_;
    const bool fused =
        !forced.route && can_fuse() && fuse(forced.shape ? *forced.shape : fused_shape());
    if (!fused && forced.shape && !forced.route) {
      throw std::invalid_argument("the block shape does not fit the route fused_rows");
    }
    if (!fused) scale();
    return plan_;
  }

 private:
  bool is_dense(Axis line) const {
    return is_tuned_scaling(stored_, scaling_.written) && line.in_stride == element_ &&
           line.out_stride == written_;
  }

  int64_t tiles() const { return ceil_div(length_ * element_, kFusedTileBytes); }

  bool can_fuse() const {
    const Weight& weight = scaling_.weight;
    const int weight_bytes = size_of(weight.dtype);
    const bool plain_weight =
        weight.data == nullptr ||
        ((weight.dtype == stored_ || weight.dtype == scaling_.factors.written) &&
         weight.stride == weight_bytes &&
         reinterpret_cast<std::uintptr_t>(weight.data) % weight_bytes == 0);
    return is_dense(scaling_.along) && plain_weight && address_bits(scaling_, 0) % element_ == 0 &&
           output_bits(scaling_, 0) % written_ == 0 && tiles() <= kMostRowTiles;
  }

  Shape fused_shape() const {
    const auto tiles = static_cast<int>(this->tiles());
    if (tiles == 1) {
      const auto x = static_cast<int>(
          std::bit_ceil<uint64_t>(ceil_div(length_ * element_, kScalingLoads * kPackBytes)));
      return {x, kScalingThreads / x, 1};
    }
    const int64_t rows = plan_.args.rows;
    const bool full = rows * tiles > int64_t{gpu_.multiprocessors} * kResidentTiles;
    const auto most_tiles = [&](int blocks) {
      if (rows * blocks < 2 * gpu_.multiprocessors && rows < gpu_.multiprocessors)
        return kFewestBlockTiles;
      // The largest clusters leave multiprocessors idle, so a full GPU takes larger blocks first.
      return full && blocks >= 8 ? 2 * kUsualBlockTiles : kUsualBlockTiles;
    };
    int blocks = 1;
    while (blocks < gpu_.cluster_blocks && ceil_div(tiles, blocks) > most_tiles(blocks))
      blocks *= 2;
    // More tiles to a warp spread its fixed costs, once the GPU is full without them.
    const int block_tiles = ceil_div(tiles, blocks);
    const int wanted_steps = blocks > 1 ? 4 : 2;
    const int steps =
        std::max(full ? wanted_steps : 1, ceil_div(block_tiles, kMaxThreads / kWarpSize));
    const int x = ceil_div(block_tiles, steps) * kWarpSize;
    return {x, blocks > 1 ? 1 : std::max(1, kScalingThreads / x), blocks};
  }

  bool fuse(Shape shape) {
    const auto [x, y, blocks] = shape;
    if (x < 1 || y < 1 || int64_t{x} * y > kMaxThreads || x * y % kWarpSize != 0 ||
        blocks > gpu_.cluster_blocks || !std::has_single_bit<unsigned>(blocks))
      return false;
    const int tile_bytes = std::min(x, kWarpSize) * kScalingLoads * kPackBytes;
    const bool is_short = x < kWarpSize;
    if (is_short
            ? !std::has_single_bit<unsigned>(x) || length_ * element_ > tile_bytes || blocks > 1
            : x % kWarpSize != 0)
      return false;
    ScalingArgs& args = plan_.args;
    args.tiles = static_cast<int>(tiles());
    args.block_tiles = ceil_div(args.tiles, blocks);
    args.cluster_bits = std::countr_zero<unsigned>(blocks);
    args.aligned =
        (address_bits(scaling_, 0) | output_bits(scaling_, 0) | length_ * element_) % kPackBytes ==
        0;
    args.weight_aligned = reinterpret_cast<std::uintptr_t>(scaling_.weight.data) % kPackBytes == 0;
    const int states = is_short ? 0 : args.tiles + ceil_div(args.tiles, kWarpSize);
    plan_.route = ScalingRoute::fused_rows;
    plan_.shape = shape;
    plan_.shared_bytes =
        y * (args.block_tiles * tile_bytes + states * scaling_.factors.operation.state_bytes);
    if (plan_.shared_bytes > gpu_.shared_bytes) return false;
    plan_.blocks = checked_blocks(ceil_div(args.rows, y) * blocks);
    return true;
  }

  void scale() {
    ScalingArgs& args = plan_.args;
    const Axis inner = scaling_.rows[0];
    args.across =
        inner.in_stride != 0 && std::abs(inner.in_stride) < std::abs(scaling_.along.in_stride);
    const Axis line = args.across ? inner : scaling_.along;
    const uint64_t other = args.across ? scaling_.along.in_stride | scaling_.along.out_stride : 0;
    const int first_axis = args.across ? 1 : 0;
    const bool packed =
        is_dense(line) && (address_bits(scaling_, first_axis) | output_bits(scaling_, first_axis) |
                           other | line.extent * element_) %
                                  kPackBytes ==
                              0;
    const int width = packed ? kPackBytes / element_ : 1;
    args.line = args.across ? inner.extent / width : ceil_div(length_ / width, kScalingLoads);
    args.step = args.across ? ceil_div(length_, kScalingLoads) : args.line * width;
    args.tasks = args.across ? args.rows / width * args.step : args.rows * args.line;
    args.by_line = Divisor(args.line);
    args.by_step = Divisor(args.step);
    plan_.route = packed ? ScalingRoute::scale_packs : ScalingRoute::scale_elements;
    plan_.shape = {kScalingThreads, 1, 1};
    plan_.shared_bytes = 0;
    plan_.blocks = checked_blocks(ceil_div(args.tasks, kScalingThreads));
  }

  const Scaling& scaling_;
  GpuLimits gpu_;
  DType stored_;
  int element_;
  int written_;
  int64_t length_;
  ScalingPlan plan_{};
};

}  // namespace

ScalingPlan plan_scaling(const Scaling& scaling, const GpuLimits& gpu, const Forced& forced) {
  return ScalingPlanner(scaling, gpu).plan(forced);
}

std::string describe(const ScalingPlan& plan) {
  static constexpr const char* kNames[] = {"fused_rows", "scale_packs", "scale_elements"};
  using std::to_string;
  return std::string("route ") + kNames[static_cast<int>(plan.route)] + ": blocks " +
         to_string(plan.blocks) + " in clusters of " + to_string(plan.shape.steps) + ", threads " +
         to_string(plan.shape.x) + " x " + to_string(plan.shape.y);
}

}  // namespace samebits::detail
