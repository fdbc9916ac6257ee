#include "reduce/gpu.hpp"

#include <array>

#include "ops/loader_name.hpp"

namespace samebits::detail::cuda {
namespace {

// What tells the kernels of reductions apart. A route that reads states has no map and no loaders.
struct ReduceKernel {
  int operation;
  Route route;
  MapKind map = MapKind::none;
  std::array<LoaderName, kMaxOperands> loaders{};

  auto operator<=>(const ReduceKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  KernelSource source() const {
    const OperationInfo& op = operation_at(operation);
    const std::string_view element = type_name(loaders[0].stored);
    const int loads = loads_per_step(route);
    const std::string_view folded = reads_states(route) ? op.combiner : op.type;
    if (is_rows(route))
      return {{"reduce/kernels/rows.cuh", "ops/catalog.hpp"},
              instance("fold_rows", folded, input(), loads)};
    if (is_columns(route))
      return {{"reduce/kernels/columns.cuh", "ops/catalog.hpp"},
              instance("fold_columns", folded, input(), loads)};
    switch (route) {
      case Route::slabs:
        return {{"reduce/kernels/slabs.cuh", "ops/catalog.hpp"},
                instance("fold_slabs", folded, element, loads)};
      case Route::tiles:
        return {{"reduce/strided/kernels/tiles.cuh", "ops/catalog.hpp"},
                instance("fold_tiles", folded, element)};
      case Route::panels:
        return {{"reduce/strided/kernels/panels.cuh", "ops/catalog.hpp"},
                instance("fold_panels", folded, element)};
      case Route::few_inputs:
        return {{"reduce/kernels/few_inputs.cuh", "ops/catalog.hpp"},
                instance("fold_few_inputs", folded, element)};
      case Route::spread:
        return {{"reduce/kernels/few_inputs.cuh", "ops/catalog.hpp"},
                instance("spread_states", folded)};
      case Route::chain:
        return {{"reduce/kernels/chain.cuh", "ops/catalog.hpp"}, instance("fold_chain", folded)};
      default:
        return {{"reduce/kernels/chain.cuh", "ops/catalog.hpp"},
                instance("mark_pending", type_name(op.accumulator))};
    }
  }

  std::string input() const {
    const OperationInfo& op = operation_at(operation);
    if (reads_states(route)) return instance("PlainInput", instance("StateLoader", op.combiner));
    if (map == MapKind::none) return instance("PlainInput", loaders[0].for_operation(op.type));

    // The loaders convert to the accumulator, which is the value of the operation without its mask.
    const std::string_view unmasked = operation_at(operation % kCatalogSize).type;
    std::string operands;
    int width = 1;
    for (int i = 0; i < operand_count(map); ++i) {
      const DType taken = is_mask(map, i) ? DType::uint8 : op.accumulator;
      operands += (i > 0 ? ", " : "") +
                  instance("OperandPack", i, loaders[i].for_operation(unmasked), type_name(taken));
      width = std::max<int>(width, loaders[i].width);
    }
    std::string_view map_type;
    visit_type(Accumulators{}, op.accumulator, [&]<class T>(T) {
      visit_map<T>(map, [&]<class Map>(Map) { map_type = type_name<Map>(); });
    });
    return instance("MappedInput", op.type, map_type, width, operands);
  }
};

ReduceKernel kernel_of(const Problem& problem, Route route) {
  ReduceKernel kernel{problem.operation.index, route};
  if (traits_of(route).reads != Reads::input) return kernel;
  kernel.map = problem.map;
  const int width = pack_width(route, element_bytes(problem), problem.operation.state_bytes);
  for (int i = 0; i < operand_count(problem.map); ++i) {
    const DType stored = problem.operand(i).conversion.stored;
    const bool repeats = problem.map != MapKind::none && repeats_in_packs(route, problem, i);
    const bool is_aligned = route != Route::misaligned_rows && route != Route::misaligned_columns;
    kernel.loaders[i] = traits_of(route).packs && !repeats
                            ? LoaderName::of_packs(stored, width, is_aligned)
                            : LoaderName::of_elements(input_source(problem, i));
  }
  return kernel;
}

void add_other_operands(const Problem& problem, Route route, MappedArgs& args) {
  const int width = pack_width(route, element_bytes(problem), problem.operation.state_bytes);
  for (int i = 1; i < operand_count(problem.map); ++i) {
    args.others[i - 1] = {
        input_source(problem, i),
        Layout(problem.geometry.kept, kOperandStrides[i], is_columns(route) ? width : 1),
        Layout(problem.geometry.reduced, kOperandStrides[i], is_rows(route) ? width : 1)};
  }
}

void launch_pass(const Problem& problem, const Pass& pass, char* scratch, Stream stream) {
  MappedArgs args;  // a kernel without a map takes only its start
  static_cast<KernelArgs&>(args) = pass.args;
  if (traits_of(pass.route).reads == Reads::input) add_other_operands(problem, pass.route, args);
  if (reads_states(pass.route)) args.source.data = scratch + pass.scratch_read;
  if (args.sink.takes_states) args.sink.data = scratch + pass.scratch_written;
  args.sink.takes_states |= problem.keeps_states;
  if (pass.followed) args.followed = scratch;
  enqueue(kernel_for(kernel_of(problem, pass.route), problem.device.index),
          {pass.blocks, pass.shape.x, pass.shape.y, pass.shared_bytes}, &args, stream);
}

}  // namespace

void launch(const Problem& problem, const Plan& plan, Stream stream, Allocator* allocator) {
  const auto scratch = take_scratch(plan.scratch_bytes, problem.device.index, stream, allocator);
  auto* address = static_cast<char*>(scratch.get());
  for (const Pass& pass : plan.passes) launch_pass(problem, pass, address, stream);
}

std::vector<KernelSource> possible_kernels(const Problem& problem) {
  const OperationInfo& op = problem.operation;
  const bool mapped = problem.map != MapKind::none;
  std::vector<KernelSource> sources;
  for (const auto& [route, name, threads, reads, packs, loads] : kRoutes) {
    const bool is_general = route == Route::general_rows || route == Route::general_columns;
    const bool maps_packs = mapped && (route == Route::rows || route == Route::columns);
    bool possible =
        has_kernel(route, op, problem.conversion) && (!mapped || is_general || maps_packs);
    if (reads != Reads::input) {
      possible = route == Route::combine || (route == Route::spread && !mapped) ||
                 (route == Route::chain && op.chains) ||
                 (route == Route::mark_pending && op.followable);
    }
    if (!possible) continue;
    const ReduceKernel usual = kernel_of(problem, route);
    // Any of a map's operands may be broadcast along the packs, but not all.
    const int patterns = maps_packs ? (1 << operand_count(problem.map)) - 1 : 1;
    for (int repeated = 0; repeated < patterns; ++repeated) {
      ReduceKernel kernel = usual;
      for (int i = 0; i < kMaxOperands; ++i) {
        if ((repeated >> i & 1) != 0)
          kernel.loaders[i] = LoaderName::of_elements(input_source(problem, i));
      }
      sources.push_back(kernel.source());
    }
    if (is_general && !mapped) sources.push_back(ReduceKernel{op.index, route}.source());
  }
  return sources;
}

}  // namespace samebits::detail::cuda
