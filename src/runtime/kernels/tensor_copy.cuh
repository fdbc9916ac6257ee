// Copies by the tensor memory accelerator (TMA) of sm_90. An address in shared memory is an
// integer here, as the instructions take it.
#pragma once

#include "runtime/kernels/barrier.cuh"
#include "runtime/kernels/tensor_map.hpp"
#include "runtime/kernels/warpgroup.cuh"

namespace samebits::detail::cuda {

/// True in one lane of a whole warp, the same one each time.
__device__ __forceinline__ bool is_elected() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

/// Comes between the initialization of barriers and the synchronization before their first use.
__device__ __forceinline__ void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ __forceinline__ void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// The first element of a box, in an array of rank 2 or 5.
template <int Rank>
struct BoxPlace {
  static_assert(Rank == 2 || Rank == kMaxTensorRank);
  const TensorMap* map;
  int at[kMaxTensorRank];  // innermost first

// The operands %0 to %5 of an instruction are the map and the coordinates.
#define SAMEBITS_ON_BOX(before, after, ...)                                              \
  if constexpr (Rank == 2) {                                                             \
    asm volatile("cp.async.bulk.tensor.2d" before "[%0, {%1, %2}]" after ";" ::"l"(map), \
                 "r"(at[0]), "r"(at[1]), "n"(0), "n"(0), "n"(0), __VA_ARGS__             \
                 : "memory");                                                            \
  } else {                                                                               \
    asm volatile("cp.async.bulk.tensor.5d" before "[%0, {%1, %2, %3, %4, %5}]" after     \
                 ";" ::"l"(map),                                                         \
                 "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), __VA_ARGS__ \
                 : "memory");                                                            \
  }

  /// Counts the box's bytes at the barrier. What lies outside the array arrives as zeros.
  __device__ void load(uint32_t to, Barrier barrier) const {
      SAMEBITS_ON_BOX(".shared::cluster.global.mbarrier::complete_tx::bytes [%6], ", ", [%7]",
                      "r"(to), "r"(barrier.address))}

  /// The same, for each block of the cluster whose bit is set in `blocks`.
  __device__ void load(uint32_t to, Barrier barrier, std::uint16_t blocks) const {SAMEBITS_ON_BOX(
      ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%6], ",
      ", [%7], %8", "r"(to), "r"(barrier.address), "h"(blocks))}

  /// Starts to write the part of the box that lies inside the array.
  __device__ void store(uint32_t from) const {
    SAMEBITS_ON_BOX(".global.shared::cta.bulk_group ", ", [%6]", "r"(from))
    asm volatile("cp.async.bulk.commit_group;");
  }

#undef SAMEBITS_ON_BOX
};

/// Waits until at most `Pending` of this thread's stores still read shared memory.
template <int Pending>
__device__ __forceinline__ void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

}  // namespace samebits::detail::cuda
