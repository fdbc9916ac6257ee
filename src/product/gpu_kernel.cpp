#include "product/gpu_kernel.hpp"

#include <bit>

#include "core/type_names.hpp"
#include "core/validation.hpp"

namespace samebits::detail {
namespace {

using cuda::instance;

std::string name_of(const ProductTile& tile) {
  const auto fields = std::bit_cast<TileFields>(tile);
  std::string text = "ProductTile{";
  for (std::size_t i = 0; i + 1 < fields.size(); ++i) text += std::to_string(fields[i]) + ", ";
  return text + "LineOrder{" + std::to_string(fields.back()) + "}}";
}

std::string name_of(const OperandAccess& access) {
  return instance("Reads", access.along_k, access.read_bytes, access.shifts);
}

std::string name_of(const ResultAccess& results) {
  return instance("ProductResults", type_name(results.out),
                  results.bias ? type_name(*results.bias) : "void", results.bias_is_one_row,
                  results.is_aligned);
}

}  // namespace

GpuProductRoute product_route_named(const std::string& name) {
  const auto* found = std::ranges::find(kGpuProductRouteNames, name);
  if (found == std::end(kGpuProductRouteNames)) refuse("there is no product route named " + name);
  return static_cast<GpuProductRoute>(found - kGpuProductRouteNames);
}

bool operator==(const ProductTile& a, const ProductTile& b) { return (a <=> b) == 0; }

std::strong_ordering operator<=>(const ProductTile& a, const ProductTile& b) {
  return std::bit_cast<TileFields>(a) <=> std::bit_cast<TileFields>(b);
}

int ProductKernel::worker_threads() const {
  return tile.workers() * (route == GpuProductRoute::wgmma ? kWarpgroupThreads
                           : route == GpuProductRoute::mma ? kWarpSize
                                                           : 1);
}

int ProductKernel::threads() const {
  return static_cast<int>(round_up(worker_threads(), kWarpSize)) +
         (route == GpuProductRoute::wgmma ? kWarpSize : tile.copiers);
}

int ProductKernel::shared_bytes() const {
  if (route == GpuProductRoute::wgmma) return WgmmaMemory(tile, result_boxes).bytes;
  return tile.stages *
         (PaddedLines(tile.rows, tile.depth, a.staged_along_k, size_of(dtype)).bytes() +
          PaddedLines(tile.columns, tile.depth, b.staged_along_k, size_of(dtype)).bytes());
}

cuda::KernelSource ProductKernel::source() const {
  const auto chains = [&](const char* name, auto... more) {
    return instance(name, type_name(dtype), name_of(tile), a.staged_along_k, b.staged_along_k,
                    more...);
  };
  if (route == GpuProductRoute::wgmma) {
    return {{"product/kernels/wgmma.cuh"},
            instance("wgmma_product", chains("WgmmaChains"), is_batched ? kMaxTensorRank : 2,
                     result_boxes, has_several_leaves, name_of(results)),
            true};
  }
  const bool is_mma = route == GpuProductRoute::mma;
  return {
      {"product/kernels/staged.cuh",
       is_mma ? "product/kernels/mma_chains.cuh" : "product/kernels/thread_chains.cuh"},
      instance("staged_product", is_mma ? chains("MmaChains", in_halves) : chains("ThreadChains"),
               name_of(a), name_of(b), has_several_leaves, name_of(results))};
}

cuda::KernelSource JoinKernel::source() const {
  return {{"product/kernels/join.cuh"},
          instance("join_splits", type_name(accumulator), name_of(results))};
}

}  // namespace samebits::detail
