// The sizes of a step of 16-bit products, and of the instructions that take it.
#pragma once

#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

/// How many products a chain of 16-bit operands takes at once.
inline constexpr int kChainStep = 16;

inline constexpr int kWarpgroupThreads = 4 * kWarpSize;
/// One wgmma has this many rows, and each of its warps a quarter of them.
inline constexpr int kWgmmaRows = 64;
inline constexpr int kWarpRows = 16;

}  // namespace samebits::detail
