#include "product/gpu_plan.hpp"

#include <cstdlib>

namespace samebits::detail {
namespace {

// The shared memory that the system keeps for each block.
constexpr int kReservedSharedBytes = 1024;
// The tiles that a large GPU runs at once then cover about a square.
constexpr int kBandRows = 2048;
constexpr float kJoinCycles = 3000;
// TMA's coordinates have 32 bits, and tiles reach past an array's end.
constexpr int64_t kMostMappedExtent = int64_t{1} << 30;
constexpr int64_t kMostMappedStride = (int64_t{1} << 40) - 1;

// The thin tiles have few rows. Other results should be written along their own lines.
bool is_better_transposed(const ProductProblem& problem) {
  constexpr int kThinRows = 32;
  const int64_t m = problem.rows.extent, n = problem.columns.extent;
  if (std::min(m, n) <= kThinRows && std::max(m, n) > kThinRows) return n < m;
  return m > 1 && std::abs(problem.rows.out_stride) < std::abs(problem.columns.out_stride);
}

// One of the problem's arrays, as matrices whose lines run `along` an axis.
struct Lines {
  const ProductProblem& problem;
  const void* data;
  Stride stride;
  const Axis& along;
  const Axis& across;

  // The greatest power of two, up to `most`, that divides the address of each line.
  int alignment(int most = kPackBytes) const {
    const uint64_t bits = reinterpret_cast<std::uintptr_t>(data) | most |
                          (across.extent > 1 ? across.*stride : 0) |
                          stride_bits(problem.batch, 0, stride);
    return 1 << std::countr_zero(bits);
  }
  bool is_contiguous(int size) const { return along.extent == 1 || along.*stride == size; }
  bool has_aligned_elements(int size) const {
    return alignment() >= size && (along.extent == 1 || along.*stride % size == 0);
  }

  // Whether a tensor map can describe them, if they have 16-bit elements.
  bool can_be_mapped() const {
    const auto fits = [&](const Axis& axis, int64_t least_stride) {
      return axis.extent == 1 ||
             (axis.extent <= kMostMappedExtent && axis.*stride >= least_stride &&
              axis.*stride <= kMostMappedStride);
    };
    return is_contiguous(2) && alignment() == kPackBytes && fits(along, 1) && fits(across, 1) &&
           problem.batch.size() <= kMaxMappedBatchAxes &&
           std::ranges::all_of(problem.batch, [&](const Axis& axis) { return fits(axis, 0); });
  }
};

// An operand's lines follow its smaller stride, so that neighbouring threads read neighbours.
Lines operand_lines(const ProductProblem& problem, const void* data, Stride stride,
                    const Axis& edge) {
  const Axis& depth = problem.depth;
  const auto distance = [&](const Axis& axis) {
    return axis.extent <= 1 || axis.*stride == 0 ? kMaxElements : std::abs(axis.*stride);
  };
  return distance(depth) <= distance(edge) ? Lines{problem, data, stride, depth, edge}
                                           : Lines{problem, data, stride, edge, depth};
}

OperandAccess operand_access(const Lines& lines) {
  const int size = size_of(lines.problem.dtype);
  const bool along_k = &lines.along == &lines.problem.depth;
  if (!lines.has_aligned_elements(size)) return {along_k, 1};
  if (!lines.is_contiguous(size)) return {along_k, size};
  return {along_k, lines.alignment(), lines.alignment() == 2};
}

// For a tile with so many rows or columns.
void fit_access(OperandAccess& access, const ProductTile& tile, int edge, int size) {
  // The largest tiles keep shared memory busy as it is, and are faster with single elements.
  access.shifts &= tile.rows * tile.columns < 128 * 128;
  if (tile.lines != LineOrder::as_stored) access.staged_along_k = tile.lines == LineOrder::along_k;
  if (access.staged_along_k != access.along_k) {
    access.read_bytes = std::min(access.read_bytes, size);
    access.shifts = false;
  } else if (!access.along_k && edge * size < kPackBytes) {
    access.read_bytes = std::min(access.read_bytes, edge * size);
    access.shifts = false;
  }
}

Lines result_lines(const ProductProblem& problem) {
  return {problem, problem.out, &Axis::out_stride, problem.columns, problem.rows};
}

// TMA writes whole packs of a 16-bit result.
bool can_write_in_boxes(const ProductProblem& problem) {
  return is_half(problem.out_dtype) && result_lines(problem).can_be_mapped() &&
         problem.columns.extent % (kPackBytes / 2) == 0;
}

// TMA is slow on lines that are shorter than its narrowest box.
bool is_too_narrow(const Lines& lines) {
  return &lines.along != &lines.problem.depth && lines.along.extent < 16;
}

GpuProductRoute choose_route(DType dtype, StepUnit unit, bool can_use_wgmma, bool is_narrow) {
  using enum GpuProductRoute;
  const GpuProductRoute best = !is_half(dtype)                                   ? fma
                               : unit == StepUnit::portable                      ? portable
                               : unit == StepUnit::tensor_cores && can_use_wgmma ? wgmma
                                                                                 : mma;
  const GpuProductRoute route =
      forced_product.route.value_or(best == wgmma && is_narrow ? mma : best);
  // Each 16-bit route serves all that those before it do.
  if (route < best || (route == fma) != (best == fma)) {
    refuse(std::string("the forced route ") + kGpuProductRouteNames[static_cast<int>(route)] +
           " cannot serve this product");
  }
  return route;
}

// Gives the kernel this tile, with fewer stages if the GPU has less shared memory. False if the
// tile cannot serve it.
bool fit_tile(ProductKernel& kernel, const ProductTile& tile, const GpuLimits& gpu,
              bool writes_in_boxes) {
  const int room =
      (gpu.most_shared_bytes + kReservedSharedBytes) / tile.blocks - kReservedSharedBytes;
  kernel.tile = tile;
  kernel.result_boxes = 0;
  fit_access(kernel.a, tile, tile.rows, size_of(kernel.dtype));
  fit_access(kernel.b, tile, tile.columns, size_of(kernel.dtype));
  while (kernel.shared_bytes() > room && kernel.tile.stages > 2) --kernel.tile.stages;
  if (kernel.route != GpuProductRoute::wgmma) {
    return kernel.shared_bytes() <= gpu.most_shared_bytes;
  }
  // A box's lines have at least 32 bytes.
  if ((!kernel.a.along_k && tile.rows < 16) || (!kernel.b.along_k && tile.columns < 16))
    return false;
  if (writes_in_boxes && tile.rows >= kWgmmaRows && tile.columns >= 64) {
    const int box_bytes = result_box(tile).bytes();
    const int all = tile.worker_rows / 4 * tile.columns * 2 / box_bytes;
    kernel.result_boxes =
        std::clamp((room - kernel.shared_bytes()) / (4 * tile.workers() * box_bytes), 0, all);
  }
  return kernel.shared_bytes() <= room && tile.cluster_blocks() <= gpu.cluster_blocks;
}

// If tiles are too few to fill the GPU, blocks share the leaves of each.
void split_leaves(GpuProductPlan& plan, int64_t at_once) {
  const int64_t leaves = plan.problem.leaves();
  const int64_t wanted = leaves > 1 ? std::min(at_once / plan.tiles(), leaves) : 1;
  plan.leaves_in_split = wanted > 1 ? ceil_pow2(ceil_div(leaves, wanted)) : leaves;
  plan.splits = ceil_div(leaves, plan.leaves_in_split);
}

}  // namespace

int64_t GpuProductPlan::subtree_bytes() const {
  const ProductTile& tile = kernel.tile;
  return launch.blocks * levels() * tile.workers() * tile.worker_rows * tile.worker_columns *
         size_of(accumulator_of(problem.dtype));
}

int64_t GpuProductPlan::bytes_of_split() const {
  return problem.outputs() * size_of(accumulator_of(problem.dtype));
}

TaskOrder task_order(const GpuProductPlan& plan) {
  const ProductTile& tile = plan.kernel.tile;
  const int64_t down = plan.tiles_down(), across = plan.tiles_across();
  const int64_t height = std::min<int64_t>(kBandRows / (tile.rows * tile.cluster_rows), down);
  return {.tasks = static_cast<uint32_t>(plan.tasks()),
          .in_split = Divisor32(plan.tiles()),
          .in_matrix = Divisor32(down * across),
          .in_band = Divisor32(height * across),
          .full_bands = static_cast<uint32_t>(down / height),
          .band_height = Divisor32(height),
          .last_band_height = Divisor32(std::max<int64_t>(down % height, 1))};
}

ResultAccess result_access(const ProductProblem& problem) {
  ResultAccess access{problem.out_dtype};
  access.is_aligned = result_lines(problem).has_aligned_elements(size_of(problem.out_dtype));
  if (problem.bias != nullptr) {
    const Lines bias{problem, problem.bias, kStrideOfBias, problem.columns, problem.rows};
    const int size = size_of(problem.bias_dtype);
    access.bias = problem.bias_dtype;
    access.bias_is_one_row =
        bias.is_contiguous(size) && (problem.rows.extent == 1 || problem.rows.*kStrideOfBias == 0);
    access.is_aligned &= bias.has_aligned_elements(size);
  }
  return access;
}

GpuProductPlan plan_gpu_product(const ProductProblem& given, const GpuLimits& gpu, StepUnit unit) {
  const bool is_transposed = is_better_transposed(given);
  GpuProductPlan plan{is_transposed ? given.transposed() : given, is_transposed};
  const ProductProblem& problem = plan.problem;
  const Lines a = operand_lines(problem, problem.a, kStrideOfA, problem.rows);
  const Lines b = operand_lines(problem, problem.b, kStrideOfB, problem.columns);
  const bool can_use_wgmma =
      gpu.architecture == 90 && problem.depth.extent > 0 && a.can_be_mapped() && b.can_be_mapped();
  const GpuProductRoute route =
      choose_route(problem.dtype, unit, can_use_wgmma, is_too_narrow(a) || is_too_narrow(b));
  const bool is_wgmma = route == GpuProductRoute::wgmma;
  const ProductKernel untiled{
      .route = route,
      .dtype = problem.dtype,
      .tile = {},
      .a = operand_access(a),
      .b = operand_access(b),
      .results = result_access(problem),
      .in_halves = route == GpuProductRoute::mma && unit == StepUnit::tensor_cores_in_halves,
      .is_batched = is_wgmma && element_count(problem.batch) > 1};
  const bool writes_in_boxes = is_wgmma && can_write_in_boxes(problem);

  const auto clusters_at_once = [&](const ProductTile& tile) {
    return int64_t{clusters_in(gpu, tile)} * tile.blocks;
  };
  const auto take = [&](const ProductTile& tile) {
    plan.kernel = untiled;
    if (!fit_tile(plan.kernel, tile, gpu, writes_in_boxes)) return false;
    split_leaves(plan, clusters_at_once(tile));
    return true;
  };
  const ProductTile* best = forced_product.tile ? &*forced_product.tile : nullptr;
  if (best != nullptr &&
      std::ranges::count(tiles_of(route, problem.dtype), *best, &TimedTile::tile) == 0)
    refuse("the forced tile is not one of this route's");
  if (best == nullptr) {
    ProductWork work{problem, 0, 0, a.alignment(kCacheLine), b.alignment(kCacheLine)};
    float least_time = std::numeric_limits<float>::infinity();
    for (const TimedTile& timed : tiles_of(route, problem.dtype)) {
      if (!take(timed.tile)) continue;
      work.tasks = plan.tasks();
      work.depth = std::min(plan.leaves_in_split * problem.leaf, problem.depth.extent);
      const float time =
          estimated_cycles(plan.kernel, timed, work, gpu) + (plan.splits > 1 ? kJoinCycles : 0);
      if (time >= least_time) continue;
      best = &timed.tile;
      least_time = time;
    }
  }
  if (best == nullptr || !take(*best)) refuse("the forced tile cannot serve this product");

  ProductKernel& kernel = plan.kernel;
  kernel.has_several_leaves = plan.leaves_in_split > 1;
  if (plan.splits > 1) {
    kernel.results = {accumulator_of(problem.dtype)};
    kernel.result_boxes = 0;
  }
  int64_t clusters = checked_blocks(plan.tasks());
  if (is_wgmma || kernel.has_several_leaves) clusters = std::min(clusters, clusters_at_once(*best));
  plan.launch = {.blocks = clusters * best->cluster_blocks(),
                 .threads_x = kernel.threads(),
                 .shared_bytes = kernel.shared_bytes(),
                 .cluster_blocks = best->cluster_blocks()};
  return plan;
}

std::vector<ProductKernel> linear_layer_kernels(DType dtype, int architecture) {
  using enum GpuProductRoute;
  // In KiB, as CUDA's programming guide lists them.
  const int shared = architecture < 80                          ? 64
                     : architecture == 80 || architecture == 87 ? 163
                     : architecture < 90 || architecture >= 120 ? 99
                                                                : 227;
  const GpuLimits gpu{1, 4, 0, shared << 10, architecture};
  const GpuProductRoute route = !is_half(dtype)      ? fma
                                : architecture < 90  ? portable
                                : architecture == 90 ? wgmma
                                                     : mma;
  std::vector<ProductKernel> kernels;
  const auto add = [&](GpuProductRoute of, OperandAccess a, OperandAccess b, ResultAccess results) {
    for (const TimedTile& timed : tiles_of(of, dtype)) {
      ProductKernel kernel{of, dtype, {}, a, b, results};
      if (fit_tile(kernel, timed.tile, gpu, true)) kernels.push_back(kernel);
    }
  };
  const OperandAccess along_k{true}, along_edge{false}, odd_rows{true, 2, true};
  add(route, along_k, along_k, {dtype});
  add(route, along_k, along_k, {dtype, dtype, true});
  add(route, along_k, along_edge, {dtype});
  add(route, along_edge, along_edge, {dtype});
  // The input's gradient, for an odd number of outputs.
  if (is_half(dtype)) add(route == wgmma ? mma : route, odd_rows, along_edge, {dtype});
  return kernels;
}

}  // namespace samebits::detail
