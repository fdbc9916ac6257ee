// What planners and kernels both assume of a GPU.
#pragma once

#include "core/portable.hpp"

namespace samebits::detail {

inline constexpr int kWarpSize = 32;
/// The widest load of one thread.
inline constexpr int kPackBytes = 16;
/// The least that is read from memory at once.
inline constexpr int kSectorBytes = 32;
inline constexpr int kCacheLine = 128;
/// No block of ours has more.
inline constexpr int kMaxThreads = 512;
/// What a block may have on any GPU.
inline constexpr int kMaxSharedBytes = 48 << 10;

/// Where GPUs have dependent launch, a kernel is launched while its predecessor still runs.
enum class Sync : std::uint8_t {
  first,      // lets its successor launch only once the caller's earlier work has ended
  dependent,  // lets it launch at once
};

}  // namespace samebits::detail
