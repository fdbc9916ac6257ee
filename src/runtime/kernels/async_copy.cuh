// Copies from global to shared memory that run while the thread goes on. Before sm_80 they are
// plain copies.
#pragma once

#include "core/portable.hpp"

namespace samebits::detail::cuda {

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Both addresses are aligned to `Bytes`, which is 4, 8 or 16. Only 16 can bypass the L1 cache.
template <int Bytes, bool BypassesL1 = Bytes == 16>
__device__ __forceinline__ void copy_async(void* to_shared, const void* from_global) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
#if __CUDA_ARCH__ >= 800
  const uint32_t to = shared_address(to_shared);
  if constexpr (BypassesL1) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from_global)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from_global), "n"(Bytes)
                 : "memory");
  }
#else
  struct alignas(Bytes) Unit {
    uint32_t words[Bytes / 4];
  };
  *static_cast<Unit*>(to_shared) = *static_cast<const Unit*>(from_global);
#endif
}

/// The same, but reads only the first `bytes`, an even number, and writes zeros after them.
template <int Bytes>
__device__ __forceinline__ void copy_async_padded(void* to_shared, const void* from_global,
                                                  int bytes) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(to_shared)),
               "l"(from_global), "r"(bytes), "n"(Bytes)
               : "memory");
#else
  if (bytes == Bytes) return copy_async<Bytes>(to_shared, from_global);
#pragma unroll 1
  for (int i = 0; i < Bytes / 2; ++i)
    static_cast<short*>(to_shared)[i] =
        2 * i < bytes ? static_cast<const short*>(from_global)[i] : 0;
#endif
}

/// Copies 16 bytes past the L1 cache, or else writes zeros and reads nothing.
__device__ __forceinline__ void copy_async_or_clear(uint32_t to_shared, const void* from_global,
                                                    bool copies) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to_shared), "l"(from_global),
               "r"(copies ? 16 : 0)
               : "memory");
#else
  *static_cast<uint4*>(__cvta_shared_to_generic(to_shared)) =
      copies ? *static_cast<const uint4*>(from_global) : uint4{};
#endif
}

/// Closes the group of copies that this thread has started.
__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

/// Waits for the groups that this thread has closed, but for the last `Pending`.
template <int Pending = 0>
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

}  // namespace samebits::detail::cuda
