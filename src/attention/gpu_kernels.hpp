// What tells one of attention's kernels from another.
#pragma once

#include "attention/kernels/tile.hpp"
#include "product/api.hpp"

namespace samebits::detail::attention {

/// The engines are named as the routes of products are.
using Route = GpuProductRoute;

/// The members of a Tile, in their order.
using TileFields = std::array<int, sizeof(Tile) / sizeof(int)>;
bool operator==(const Tile& a, const Tile& b);
std::strong_ordering operator<=>(const Tile& a, const Tile& b);

struct MaskAccess {
  std::optional<DType> dtype = std::nullopt;
  bool is_aligned = true;

  /// Of the kernel that summarizes the mask.
  cuda::KernelSource source() const;
  auto operator<=>(const MaskAccess&) const = default;
};

struct PassKernel {
  Pass pass;
  Route route;
  DType dtype;
  Tile tile;
  MaskAccess mask = {};
  bool results_are_packed = true;
  bool writes_statistics = false;
  bool in_halves = false;  // for mma

  int shared_bytes() const { return SharedLayout(tile, pass, size_of(dtype)).bytes; }
  cuda::KernelSource source() const;
  std::strong_ordering operator<=>(const PassKernel&) const = default;
};

struct SortKernel {
  static cuda::KernelSource source();
  auto operator<=>(const SortKernel&) const = default;
};

struct ChunkJoinKernel {
  DType dtype;

  cuda::KernelSource source() const;
  auto operator<=>(const ChunkJoinKernel&) const = default;
};

}  // namespace samebits::detail::attention
