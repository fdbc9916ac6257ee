// The larger or smaller of two floats. NaN propagates, and +0.0 ranks above -0.0.
#pragma once

namespace samebits::detail {

template <bool Max>
__device__ __forceinline__ float extreme(float a, float b) {
  float result;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (Max) asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  if (!Max) asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  if (Max) asm("max.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  if (!Max) asm("min.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return a != a ? a : b != b ? b : result;
#endif
}

template <bool Max>
__device__ __forceinline__ double extreme(double a, double b) {
  double result;
  if (Max) asm("max.f64 %0, %1, %2;" : "=d"(result) : "d"(a), "d"(b));
  if (!Max) asm("min.f64 %0, %1, %2;" : "=d"(result) : "d"(a), "d"(b));
  return a != a ? a : b != b ? b : result;
}

}  // namespace samebits::detail
