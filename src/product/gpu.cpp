// Fills in the arguments of a product's kernels, and launches them as the plan says.
#include "product/gpu.hpp"

namespace samebits::detail::cuda {
namespace {

constexpr int kJoinThreads = 128;

void describe_arrays(ProductArgs& args, const ProductProblem& problem) {
  const Axis &rows = problem.rows, &columns = problem.columns, &depth = problem.depth;
  args.rows = rows.extent;
  args.columns = columns.extent;
  args.depth = depth.extent;
  args.a = {problem.a, rows.*kStrideOfA, depth.*kStrideOfA};
  args.b = {problem.b, columns.*kStrideOfB, depth.*kStrideOfB};
  args.bias = {problem.bias, rows.*kStrideOfBias, columns.*kStrideOfBias};
  args.out = {problem.out, rows.out_stride, columns.out_stride};
  args.split_stride = 0;
  args.a_batch = Layout(problem.batch, kStrideOfA);
  args.b_batch = Layout(problem.batch, kStrideOfB);
  args.bias_batch = Layout(problem.batch, kStrideOfBias);
  args.out_batch = Layout(problem.batch, &Axis::out_stride);
}

void describe_first_pass(ProductArgs& args, const GpuProductPlan& plan, char* scratch) {
  const ProductProblem& problem = plan.problem;
  describe_arrays(args, problem);
  args.order = task_order(plan);
  args.leaf = problem.leaf;
  args.split_depth = plan.leaves_in_split * problem.leaf;
  args.subtrees = scratch;
  args.levels = plan.levels();
  if (plan.splits == 1) return;
  const int64_t size = size_of(accumulator_of(problem.dtype));
  args.out = {scratch + plan.subtree_bytes(), args.columns * size, size};
  args.split_stride = plan.bytes_of_split();
  const Axis matrices(element_count(problem.batch), 0, args.rows * args.out.row_stride);
  args.out_batch = Layout({matrices}, &Axis::out_stride);
}

// The axes are those of the lines, of their number, and of the batch.
TensorMap map_of(const GpuProductPlan& plan, const void* data, Stride stride, const Axis& along,
                 const Axis& across, Box box) {
  BoxedArray array{data, box, 0, {}, {}};
  const auto add = [&](const Axis& axis) {
    const bool moves = axis.extent > 1 && axis.*stride != 0;
    array.extents[array.rank] = moves ? axis.extent : 1;
    array.strides[array.rank++] = moves ? axis.*stride : kPackBytes;
  };
  add(along);
  add(across);
  if (plan.kernel.is_batched) {
    for (const Axis& axis : plan.problem.batch) add(axis);
    while (array.rank < kMaxTensorRank) add({1, 0, 0});
  }
  return tensor_map(array, plan.problem.device.index);
}

void describe_maps(WgmmaArgs& args, const GpuProductPlan& plan) {
  const ProductProblem& problem = plan.problem;
  const ProductTile& tile = plan.kernel.tile;
  const auto describe = [&](TensorMap& map, int& box_bytes, int& last, const void* data,
                            Stride stride, const Axis& edge, int tile_edge, bool along_k,
                            int sharers) {
    Box box = operand_box(tile_edge, tile.depth, along_k);
    const int64_t needed = along_k ? edge.extent : round_up(problem.depth.extent, kChainStep);
    if (sharers == 1) box.lines = static_cast<int>(std::min<int64_t>(box.lines, needed));
    box_bytes = box.bytes();
    box.lines /= sharers;
    map = along_k ? map_of(plan, data, stride, problem.depth, edge, box)
                  : map_of(plan, data, stride, edge, problem.depth, box);
    // A box starts at a whole pack of its lines.
    last = static_cast<int>(
        round_up(std::max<int64_t>(edge.extent - tile_edge, 0), along_k ? 1 : kPackBytes / 2));
  };
  describe(args.a, args.a_box_bytes, args.last_row, problem.a, kStrideOfA, problem.rows, tile.rows,
           plan.kernel.a.along_k, tile.cluster_columns);
  describe(args.b, args.b_box_bytes, args.last_column, problem.b, kStrideOfB, problem.columns,
           tile.columns, plan.kernel.b.along_k, tile.cluster_rows);
  if (plan.kernel.result_boxes > 0) {
    args.out = map_of(plan, problem.out, &Axis::out_stride, problem.columns, problem.rows,
                      result_box(tile));
  }
  for (int i = 0; i < kMaxMappedBatchAxes; ++i) {
    const Axis axis = i < problem.batch.size() ? problem.batch[i] : Axis(1, 0, 0);
    args.batch_extents[i] = Divisor32(axis.extent);
    args.a_moves[i] = axis.*kStrideOfA != 0 ? 1 : 0;
    args.b_moves[i] = axis.*kStrideOfB != 0 ? 1 : 0;
  }
}

void join_splits(const GpuProductPlan& plan, const Kernel& kernel, const char* totals,
                 Stream stream) {
  const ProductProblem& problem = plan.problem;
  JoinArgs args;
  args.totals = totals;
  args.splits = static_cast<int>(plan.splits);
  args.outputs = static_cast<uint32_t>(problem.outputs());
  args.rows = Divisor32(problem.rows.extent);
  args.columns = Divisor32(problem.columns.extent);
  describe_arrays(args.product, problem);
  enqueue(kernel, {ceil_div(problem.outputs(), kJoinThreads), kJoinThreads}, &args, stream);
}

}  // namespace

void multiply(const GpuProductPlan& plan, Stream stream, Allocator* allocator) {
  const ProductProblem& problem = plan.problem;
  const int device = problem.device.index;
  const Kernel& kernel = kernel_for(plan.kernel, device);
  const auto scratch = take_scratch(plan.scratch_bytes(), device, stream, allocator);
  WgmmaArgs args;
  describe_first_pass(args.product, plan, static_cast<char*>(scratch.get()));
  if (plan.kernel.route == GpuProductRoute::wgmma) {
    describe_maps(args, plan);
    enqueue(kernel, plan.launch, &args, stream);
  } else {
    enqueue(kernel, plan.launch, &args.product, stream);
  }
  if (plan.splits == 1) return;
  const JoinKernel join{accumulator_of(problem.dtype), result_access(problem)};
  join_splits(plan, kernel_for(join, device), args.product.out.data, stream);
}

}  // namespace samebits::detail::cuda
