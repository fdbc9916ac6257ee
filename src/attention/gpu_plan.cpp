#include "attention/gpu_plan.hpp"

namespace samebits::detail::attention {
namespace {

constexpr int kTeamWarps = kWarpgroupThreads / kWarpSize;
// Four slots let a pair arrive while another is in use, and more than eight gain nothing.
constexpr int kAmpleSlots = 4, kMostSlots = 8;
constexpr int kMostChainedLines = 2048, kFewestChainedTasks = 4;
// How much of the L2 cache the streamed arrays of a section may take.
constexpr int64_t kSectionBytes = 16 << 20;
constexpr int64_t kMostPartialBytes = 128 << 20;
// The driver keeps this much of a multiprocessor's shared memory for each block.
constexpr int kReservedSharedBytes = 1024;

int width_for(int size) { return static_cast<int>(round_up(size, kWidthUnit)); }

Route route_for(DType dtype, int architecture, StepUnit unit) {
  const Route usual = !is_half(dtype)                                        ? Route::fma
                      : unit == StepUnit::portable                           ? Route::portable
                      : architecture == 90 && unit == StepUnit::tensor_cores ? Route::wgmma
                                                                             : Route::mma;
  // The routes of 16-bit operands are listed from the fastest, and each GPU has all later ones.
  const Route route = forced.route.value_or(usual);
  if (route < usual || (route == Route::fma) != (usual == Route::fma))
    refuse("the forced route cannot serve this call");
  return route;
}

class Planner {
 public:
  Planner(const Problem& problem, const GpuLimits& gpu, StepUnit unit)
      : problem_(problem),
        gpu_(gpu),
        route_(route_for(problem.dtype, gpu.architecture, unit)),
        in_halves_(unit == StepUnit::tensor_cores_in_halves),
        head_width_(width_for(problem.head_size)),
        value_width_(width_for(problem.value_size)) {}

  GpuPlan forward() {
    PassKernel kernel = kernel_for(Pass::forward, problem_.out.is_packed);
    kernel.writes_statistics = problem_.statistics != nullptr && is_half(problem_.dtype);
    add_query_pass(kernel);
    PassPlan& pass = plan_.passes.back();
    const int longest =
        std::min<int64_t>(problem_.keys, int64_t{problem_.back} + problem_.ahead + 1);
    const int chunks = ceil_div(longest, problem_.chunk);
    plan_.partial_pitch = value_width_ + kChunkSums;
    const double partial_bytes =
        static_cast<double>(problem_.all_rows()) * chunks * plan_.partial_pitch * sizeof(float);
    // Few rows are bound by reading their keys, so many short tasks even out the load at no cost.
    const int enough_blocks =
        gpu_.multiprocessors * (problem_.rows_in_bundle() <= kWgmmaRows ? 8 : 1);
    plan_.splits = chunks > 1 && partial_bytes <= kMostPartialBytes &&
                   forced.splits.value_or(pass.order.count() < enough_blocks);
    if (plan_.splits) pass.order.chunks = Divisor32(chunks);
    return with_scratch(plan_.splits ? static_cast<int64_t>(partial_bytes) : 0);
  }

  GpuPlan backward() {
    add_query_pass(kernel_for(Pass::query_gradient, problem_.of_query.is_packed));
    // Wide totals do not fit a thread's registers together.
    if (head_width_ + value_width_ <= (route_ == Route::wgmma ? 256 : 128)) {
      add_key_pass(Pass::key_and_value_gradients);
    } else {
      add_key_pass(Pass::key_gradient);
      add_key_pass(Pass::value_gradient);
    }
    return with_scratch(0);
  }

 private:
  int64_t bundles() const { return int64_t{problem_.sequences} * problem_.bundles_in_sequence(); }

  // What the registers allow, before shared memory has its say.
  Tile largest_tile(Pass pass) const {
    const int rows = pass > Pass::query_gradient ? problem_.keys : problem_.rows_in_bundle();
    const int widest = std::max(head_width_, value_width_);
    Tile tile{2 * kTeamWarps, 64, 0, 1, head_width_, value_width_, 2, 1, widest > 128 ? 1 : 0};
    if (pass == Pass::forward && rows <= kWarpRows / 2) tile.rows_in_thread = 1;
    if (route_ != Route::wgmma) {
      tile.warps = rows <= kWarpRows                    ? 1
                   : rows <= kWgmmaRows || widest > 128 ? kTeamWarps
                                                        : tile.warps;
      tile.lines = route_ == Route::mma && pass == Pass::forward ? 64 : 32;
      tile.blocks = tile.warps == 1 ? 2 : 1;
    } else if (pass == Pass::forward && rows <= kWgmmaRows) {
      // Two blocks hide each other's start and end, where there are so many.
      const bool is_alone =
          bundles() * ceil_div(problem_.keys, problem_.chunk) <= gpu_.multiprocessors ||
          widest > 128;
      tile.warps = kTeamWarps;
      tile.blocks = is_alone ? 1 : 2;
      tile.lines = widest <= (is_alone ? 128 : 64) ? 128 : 64;
    } else if (pass == Pass::forward) {
      tile.lines = value_width_ <= 128 ? 128 : 64;
    }
    return tile;
  }

  void fit_slots(PassKernel& kernel) const {
    Tile& tile = kernel.tile;
    const int room =
        (gpu_.most_shared_bytes + kReservedSharedBytes) / tile.blocks - kReservedSharedBytes;
    tile.slots = forced.slots > 0 ? forced.slots : kMostSlots;
    while (tile.slots > 1 && kernel.shared_bytes() > room) --tile.slots;
  }

  PassKernel kernel_for(Pass pass, bool results_are_packed) const {
    PassKernel kernel{pass,
                      route_,
                      problem_.dtype,
                      largest_tile(pass),
                      mask_access(problem_),
                      results_are_packed};
    kernel.in_halves = in_halves_ && route_ == Route::mma;
    Tile& tile = kernel.tile;
    const int least_warps = route_ == Route::wgmma ? kTeamWarps : 1;
    if (forced.warps > 0) {
      if (forced.warps % least_warps != 0 || forced.warps > 3 * kTeamWarps)
        refuse("the forced warps cannot serve this call");
      tile.blocks = forced.warps == kTeamWarps ? 2 : 1;
      tile.warps = forced.warps;
    }
    if (forced.lines > 0) tile.lines = forced.lines;
    for (;;) {
      fit_slots(kernel);
      if (tile.slots >= (tile.lines > 32 && forced.slots == 0 ? kAmpleSlots : 2)) return kernel;
      // Lines give way first, down to 32, and again once all else has.
      if (tile.lines <= 32 && tile.blocks > 1) {
        tile.blocks = 1;
      } else if (tile.lines <= 32 && tile.warps > least_warps) {
        tile.warps = std::max(tile.warps / 2 / least_warps, 1) * least_warps;
      } else if (tile.lines > kChainStep) {
        tile.lines /= 2;
      } else {
        refuse("this GPU has too little shared memory for attention with such wide heads");
      }
    }
  }

  void add_pass(const PassKernel& kernel, int64_t matrices, int rows, int64_t streamed_lines) {
    const int64_t tiles = ceil_div(rows, kernel.tile.rows());
    checked_blocks(matrices * tiles);
    const int64_t streamed_bytes =
        streamed_lines * (problem_.head_size + problem_.value_size) * size_of(problem_.dtype);
    const int64_t in_section =
        std::clamp<int64_t>(kSectionBytes / (streamed_bytes + 1), 1, matrices);
    PassPlan& pass = plan_.passes.emplace_back(
        PassPlan{kernel,
                 {Divisor32(1), Divisor32(std::max<int64_t>(in_section * tiles, 1)),
                  static_cast<uint32_t>(matrices), static_cast<uint32_t>(in_section),
                  static_cast<uint32_t>(tiles)}});
    if (forced.blocks > 0 ? forced.blocks < matrices * tiles
                          : are_worth_chaining(pass, streamed_lines))
      chain_tasks(pass);
  }

  // A block's start and end take as long as two slots' work, unless they overlap with another task.
  // But blocks that take their tasks in a fixed order share out long or uneven ones badly.
  bool are_worth_chaining(const PassPlan& pass, int64_t streamed_lines) const {
    const Tile& tile = pass.kernel.tile;
    return route_ == Route::wgmma && tile.warps > kTeamWarps &&
           streamed_lines <= kMostChainedLines &&
           pass.order.count() >= int64_t{kFewestChainedTasks} * gpu_.multiprocessors;
  }

  void chain_tasks(PassPlan& pass) const {
    PassKernel kernel = pass.kernel;
    kernel.tile.held_sets = 2;
    kernel.tile.takes_turns = 1;
    fit_slots(kernel);
    if (kernel.tile.slots < std::min(pass.kernel.tile.slots, kAmpleSlots)) return;
    pass.kernel = kernel;
    pass.most_blocks = forced.blocks > 0 ? forced.blocks : gpu_.multiprocessors;
  }

  void add_query_pass(const PassKernel& kernel) {
    add_pass(kernel, bundles(), problem_.rows_in_bundle(), problem_.keys);
    plan_.sorts_queries = problem_.origins_vary() && plan_.passes.back().order.tiles > 1;
  }

  void add_key_pass(Pass pass) {
    add_pass(kernel_for(pass, problem_.of_key.is_packed && problem_.of_value.is_packed),
             int64_t{problem_.sequences} * problem_.key_heads, problem_.keys,
             int64_t{problem_.queries} * problem_.group.value());
  }

  GpuPlan with_scratch(int64_t partial_bytes) {
    const int64_t rows = problem_.masks() * problem_.queries;
    const auto bytes_for = [](bool is_needed, int64_t count, int64_t size) {
      return is_needed ? round_up(count * size, kPackBytes) : 0;
    };
    const bool has_mask = problem_.mask.exists();
    plan_.seen_at = bytes_for(has_mask, rows, sizeof(MaskSummary));
    plan_.order_at =
        plan_.seen_at + bytes_for(has_mask, problem_.masks() * ceil_div(problem_.keys, kWarpSize),
                                  sizeof(uint32_t));
    plan_.partials_at = plan_.order_at + bytes_for(plan_.sorts_queries, rows, sizeof(int));
    plan_.scratch_bytes = plan_.partials_at + partial_bytes;
    return std::move(plan_);
  }

  const Problem& problem_;
  const GpuLimits& gpu_;
  Route route_;
  bool in_halves_;
  int head_width_, value_width_;
  GpuPlan plan_;
};

}  // namespace

cuda::Launch PassPlan::launch() const {
  return {std::min(checked_blocks(order.count()), most_blocks), kernel.tile.threads(), 1,
          kernel.shared_bytes()};
}

GpuPlan plan_forward(const Problem& problem, const GpuLimits& gpu, StepUnit unit) {
  return Planner(problem, gpu, unit).forward();
}

GpuPlan plan_backward(const Problem& problem, const GpuLimits& gpu, StepUnit unit) {
  return Planner(problem, gpu, unit).backward();
}

MaskAccess mask_access(const Problem& problem) {
  return {problem.mask_dtype, !problem.mask.exists() || problem.mask.is_aligned};
}

std::vector<cuda::KernelSource> usual_kernels(DType dtype, int architecture) {
  std::vector<cuda::KernelSource> sources;
  // Other GPUs differ in their shared memory, which their architecture does not always tell.
  if (architecture != 90 || (!is_half(dtype) && dtype != DType::float32)) return sources;
  const GpuLimits hopper{132, 1, 0, 227 << 10, architecture};
  const auto add = [&](const GpuPlan& plan) {
    for (const PassPlan& pass : plan.passes) sources.push_back(pass.kernel.source());
  };
  for (const int size : {64, 128}) {
    for (const auto& [heads, queries] : {std::pair{1, 1}, {1024, 1}, {1, 1024}, {1024, 1024}}) {
      const View keys(placeholder_address(), dtype, {heads, 1024, size});
      const View query(placeholder_address(), dtype, {heads, queries, size});
      Problem problem = make_problem(
          query, keys, keys,
          {static_cast<char*>(placeholder_address()) + (int64_t{1} << 60), dtype, query.shape}, {});
      add(plan_forward(problem, hopper, StepUnit::tensor_cores));
      if (queries == 1) continue;
      problem.statistics = static_cast<float*>(placeholder_address());
      problem.of_query = problem.of_key = problem.of_value = problem.out;
      add(plan_forward(problem, hopper, StepUnit::tensor_cores));
      add(plan_backward(problem, hopper, StepUnit::tensor_cores));
    }
  }
  sources.push_back(ChunkJoinKernel{dtype}.source());
  return sources;
}

}  // namespace samebits::detail::attention
