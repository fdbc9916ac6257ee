// The basics for headers that compile for both CPU and GPU. NVRTC has no standard library, so such
// a header may include only other portable headers, and the standard ones that
// runtime/kernels/standard.cuh stands in for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define SAMEBITS_SHARED __host__ __device__ __forceinline__
#else
#define SAMEBITS_SHARED inline __attribute__((always_inline))
#endif

namespace samebits::detail {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;

template <class T>
SAMEBITS_SHARED constexpr T ceil_div(T a, std::type_identity_t<T> b) {
  return (a + b - 1) / b;
}

SAMEBITS_SHARED constexpr int64_t round_up(int64_t n, int64_t unit) {
  return ceil_div(n, unit) * unit;
}

SAMEBITS_SHARED uint32_t lesser(uint32_t a, uint32_t b) { return a < b ? a : b; }

}  // namespace samebits::detail
