// The mma.sync instruction, which extends a warp's chains by one step, and the loads that feed it.
#pragma once

#include "core/dtypes.hpp"

namespace samebits::detail::cuda {

/// Loads N matrices of 8 x 8 from shared memory. Each lane gives the address of one line.
template <bool Transposes, int N>
__device__ __forceinline__ void load_matrices(uint32_t (&to)[N], uint32_t from) {
#define SAMEBITS_LOAD_MATRICES(order)                                                        \
  if constexpr (N == 4) {                                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                        \
                 : "r"(from)                                                                 \
                 : "memory");                                                                \
  } else {                                                                                   \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" order ".shared.b16 {%0, %1}, [%2];"         \
                 : "=r"(to[0]), "=r"(to[1])                                                  \
                 : "r"(from)                                                                 \
                 : "memory");                                                                \
  }
  if constexpr (!Transposes) {
    SAMEBITS_LOAD_MATRICES("")
  } else {
    SAMEBITS_LOAD_MATRICES(".trans")
  }
#undef SAMEBITS_LOAD_MATRICES
}

/// One step of 16 x 8 chains. `InHalves` takes it as two instructions of 8 products, which is all
/// that Turing has. Those do not follow the contract.
template <class T, bool InHalves>
__device__ __forceinline__ void mma_step(float* totals, const uint32_t* a, const uint32_t* b) {
#define SAMEBITS_MMA(type)                                                     \
  if constexpr (InHalves) {                                                    \
    for (int half = 0; half < 2; ++half) {                                     \
      asm("mma.sync.aligned.m16n8k8.row.col.f32." type "." type                \
          ".f32"                                                               \
          "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"                \
          : "+f"(totals[0]), "+f"(totals[1]), "+f"(totals[2]), "+f"(totals[3]) \
          : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));             \
    }                                                                          \
  } else {                                                                     \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
        ".f32"                                                                 \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"      \
        : "+f"(totals[0]), "+f"(totals[1]), "+f"(totals[2]), "+f"(totals[3])   \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));   \
  }
  if constexpr (std::is_same_v<T, Half>) {
    SAMEBITS_MMA("f16")
  } else {
    SAMEBITS_MMA("bf16")
  }
#undef SAMEBITS_MMA
}

}  // namespace samebits::detail::cuda
