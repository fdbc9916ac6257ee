// What tells one product kernel from another, and what it needs of a multiprocessor.
#pragma once

#include <array>
#include <optional>

#include "core/dtypes.hpp"
#include "product/kernels/tile.hpp"
#include "runtime/cuda/source.hpp"

namespace samebits::detail {

enum class GpuProductRoute : std::uint8_t { wgmma, mma, portable, fma };
inline constexpr const char* kGpuProductRouteNames[] = {"wgmma", "mma", "portable", "fma"};
GpuProductRoute product_route_named(const std::string& name);

/// The members of a ProductTile, in their order.
using TileFields = std::array<int, sizeof(ProductTile) / sizeof(int)>;
bool operator==(const ProductTile& a, const ProductTile& b);
std::strong_ordering operator<=>(const ProductTile& a, const ProductTile& b);

/// The arguments of Reads, and how the lines run in a stage.
struct OperandAccess {
  bool along_k = true;
  int read_bytes = kPackBytes;
  bool shifts = false;
  bool staged_along_k = along_k;

  auto operator<=>(const OperandAccess&) const = default;
};

/// The arguments of ProductResults.
struct ResultAccess {
  DType out = DType::float32;
  std::optional<DType> bias = std::nullopt;
  bool bias_is_one_row = false;
  bool is_aligned = true;

  auto operator<=>(const ResultAccess&) const = default;
};

struct ProductKernel {
  GpuProductRoute route;
  DType dtype;
  ProductTile tile;
  OperandAccess a = {}, b = {};
  ResultAccess results = {};
  bool has_several_leaves = false;  // in one split
  bool in_halves = false;           // for mma
  bool is_batched = false;          // for wgmma
  int result_boxes = 0;             // for wgmma

  /// The threads that hold totals, and all.
  int worker_threads() const;
  int threads() const;
  int shared_bytes() const;

  cuda::KernelSource source() const;
  std::strong_ordering operator<=>(const ProductKernel&) const = default;
};

struct JoinKernel {
  DType accumulator;
  ResultAccess results;

  cuda::KernelSource source() const;
  auto operator<=>(const JoinKernel&) const = default;
};

}  // namespace samebits::detail
