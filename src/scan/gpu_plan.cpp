#include "scan/gpu_plan.hpp"

#include "runtime/cuda/api.hpp"

namespace samebits::detail {
namespace {

constexpr int kWidestPack = 8, kMostLoads = 16;

int log2_of(int64_t power_of_two) { return std::countr_zero<uint64_t>(power_of_two); }

// One of the two arrays.
struct Side {
  const char* data;
  Stride stride;
  int element;

  // Whether all addresses are multiples of `bytes`, apart from the steps along the axis `inner`.
  bool is_aligned(const ScanProblem& problem, const Axis* inner, int bytes, int lead = 0) const {
    uint64_t bits = reinterpret_cast<std::uintptr_t>(data) + lead;
    for (const Axis& axis : problem.kept) bits |= &axis == inner ? 0 : axis.*stride;
    return (bits | (&problem.scanned == inner ? 0 : problem.scanned.*stride)) % bytes == 0;
  }

  bool has_packs(const ScanProblem& problem, const Axis& inner, int width, bool backward) const {
    return inner.*stride == (backward ? -element : element) &&
           is_aligned(problem, &inner, width * element, backward ? element : 0);
  }
};

// Returns the lines of a strip.
int plan_rows(const ScanProblem& problem, ScanPlan& plan) {
  ScanArgs& args = plan.args;
  args.tail = static_cast<int>(args.length % plan.width);
  args.length /= plan.width;
  const int64_t packs = args.length + (args.tail > 0);
  args.in_stride *= plan.width;
  args.out_stride *= plan.width;
  if (plan.reverses_packs) {  // a pack's address is that of its last position
    args.source.data += (plan.width - 1) * problem.scanned.in_stride;
    args.output += (plan.width - 1) * problem.scanned.out_stride;
  }
  const int span = ceil_pow2(packs, kScanThreads * plan.loads);
  plan.route = span < kWarpSize * plan.loads ? ScanRoute::short_rows : ScanRoute::rows;
  // These never wait for other tiles, so they need fewer loads in flight.
  if (plan.route == ScanRoute::short_rows) plan.loads /= 2;
  args.span_bits = log2_of(span);
  args.team_bits = log2_of(ceil_div(span, kWarpSize * plan.loads));
  args.tiles = checked_blocks(ceil_div(packs, span));
  return kScanThreads * plan.loads / span;
}

// Returns the packs of a strip.
int plan_columns(ScanPlan& plan, int pack_bytes) {
  ScanArgs& args = plan.args;
  plan.route = ScanRoute::columns;
  args.lines /= plan.width;
  // A narrow strip has long tiles, and so looks back less often for each input.
  const int least = ceil_pow2(args.lines, std::min(kCacheLine / pack_bytes, kWarpSize));
  const int team = ceil_pow2(ceil_div(args.length, plan.loads), kScanThreads / least);
  args.team_bits = log2_of(team);
  args.tiles = checked_blocks(ceil_div(args.length, team * plan.loads));
  return kScanThreads / team;
}

}  // namespace

ScanPlan plan_scan(const ScanProblem& problem) {
  const Axis &along = problem.scanned, &across = problem.kept[0];
  const Side in{problem.input, &Axis::in_stride, size_of(problem.conversion.stored)};
  const Side out{problem.output, &Axis::out_stride, size_of(problem.written)};
  const bool by_columns = across.extent > 1 && reach(across) < reach(along);
  const Axis& inner = by_columns ? across : along;
  const bool backward = !by_columns && along.in_stride < 0;
  const int widest = std::max(in.element, out.element);
  const int width = std::min(kPackBytes / widest, kWidestPack);
  // Only the kernel for long lines has a ragged last pack, and only in the memory's order.
  const bool may_be_ragged =
      !by_columns && !backward && along.extent >= int64_t{kWarpSize} * kMostLoads * width;
  const bool has_packs = loads_packs(problem.operation, problem.conversion) &&
                         (inner.extent % width == 0 || may_be_ragged) &&
                         in.has_packs(problem, inner, width, backward) &&
                         out.has_packs(problem, inner, width, backward);

  ScanPlan plan{};
  plan.width = has_packs ? width : 1;
  plan.reverses_packs = backward && plan.width > 1;
  const int pack_bytes = plan.width * widest;
  plan.loads = !problem.operation.light ? 4 : problem.operation.state_bytes <= 4 ? kMostLoads : 8;
  ScanArgs& args = plan.args;
  const bool is_plain =
      !problem.conversion.narrows() && in.is_aligned(problem, nullptr, in.element);
  args.source = {problem.input, nullptr, is_plain, problem.conversion};
  args.output = problem.output;
  args.length = along.extent;
  args.in_stride = along.in_stride;
  args.out_stride = along.out_stride;
  args.lines = element_count(problem.kept);
  args.settings = problem.settings;
  const int lines_in_pack = by_columns ? plan.width : 1;
  args.inputs = Layout(problem.kept, &Axis::in_stride, lines_in_pack);
  args.outputs = Layout(problem.kept, &Axis::out_stride, lines_in_pack);

  const int strip = by_columns ? plan_columns(plan, pack_bytes) : plan_rows(problem, plan);
  const int64_t strips = checked_blocks(ceil_div(args.lines, strip));
  args.strips = Divisor32(strips);
  plan.blocks = checked_blocks(strips * args.tiles);
  if (args.team_bits == 0) return plan;
  const int row_bytes = strip * lines_in_pack * problem.operation.state_bytes;
  plan.shared_bytes = ((1 << args.team_bits) + std::bit_width(args.tiles - 1)) * row_bytes;
  if (args.tiles == 1) return plan;
  plan.board_bytes = sizeof(uint64_t);
  for (int64_t runs = args.tiles; runs > 0; runs >>= kScanDigitBits)
    plan.board_bytes += runs * strips * 2 * row_bytes;
  return plan;
}

}  // namespace samebits::detail
