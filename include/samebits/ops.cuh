// The operations that warp and block reductions know by name.
//
// Floating-point steps are written in PTX, so that the caller's flags (--use_fast_math, --ftz,
// --fmad) can neither fuse them with the caller's own arithmetic nor flush their subnormals.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "samebits/detail/extreme.cuh"

namespace samebits {
namespace detail {

template <class T>
inline constexpr bool kIsInteger = std::is_integral_v<T> && sizeof(T) <= 8;

// Signed integers wrap too.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) <= 4, unsigned, unsigned long long>;

template <bool Max>
__device__ __forceinline__ __half extreme(__half a, __half b) {
  return __float2half_rn(extreme<Max>(__half2float(a), __half2float(b)));
}

template <bool Max>
__device__ __forceinline__ __nv_bfloat16 extreme(__nv_bfloat16 a, __nv_bfloat16 b) {
  return __float2bfloat16_rn(extreme<Max>(__bfloat162float(a), __bfloat162float(b)));
}

template <bool Max, class T>
__device__ __forceinline__ T extreme(T a, T b) {
  return (Max ? a < b : b < a) ? b : a;
}

}  // namespace detail

struct Sum {
  template <class T>
  __device__ auto operator()(T a, T b) const -> decltype(T(a + b)) {
    if constexpr (std::is_same_v<T, float>) {
      asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    } else if constexpr (std::is_same_v<T, double>) {
      return __dadd_rn(a, b);
    } else if constexpr (detail::kIsInteger<T>) {
      return T(detail::Wrapping<T>(a) + detail::Wrapping<T>(b));
    } else {
      return T(a + b);
    }
  }
};

struct Prod {
  template <class T>
  __device__ auto operator()(T a, T b) const -> decltype(T(a * b)) {
    if constexpr (std::is_same_v<T, float>) {
      asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    } else if constexpr (std::is_same_v<T, double>) {
      return __dmul_rn(a, b);
    } else if constexpr (detail::kIsInteger<T>) {
      return T(detail::Wrapping<T>(a) * detail::Wrapping<T>(b));
    } else {
      return T(a * b);
    }
  }
};

/// Min and Max propagate NaN, rank +0.0 above -0.0, and keep the first of equal structs.
struct Min {
  template <class T>
  __device__ auto operator()(T a, T b) const -> decltype(void(a < b), T(a)) {
    return detail::extreme<false>(a, b);
  }
};

struct Max {
  template <class T>
  __device__ auto operator()(T a, T b) const -> decltype(void(a < b), T(a)) {
    return detail::extreme<true>(a, b);
  }
};

struct BitAnd {
  template <class T>
  __device__ auto operator()(T a, T b) const -> decltype(T(a & b)) {
    return T(a & b);
  }
};

struct BitOr {
  template <class T>
  __device__ auto operator()(T a, T b) const -> decltype(T(a | b)) {
    return T(a | b);
  }
};

struct BitXor {
  template <class T>
  __device__ auto operator()(T a, T b) const -> decltype(T(a ^ b)) {
    return T(a ^ b);
  }
};

}  // namespace samebits
