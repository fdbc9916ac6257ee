// Separates even and odd elements (deinterleaves them) with AVX2. The compiler would permute across
// the 128-bit halves of a vector, which is slow, most of all on AMD. Loading each half on its own
// avoids that.
#pragma once

#include <array>

#include "ops/cpu/planes.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#define SAMEBITS_AVX2 inline __attribute__((always_inline, target("avx2")))
#else
#define SAMEBITS_AVX2 inline
#endif

namespace samebits::detail::cpu {

/// Reads two granules of elements. Writes the even ones, and then the odd ones.
template <int Bytes>
SAMEBITS_AVX2 void unzip(const char* from, char* to);

#ifdef __x86_64__
template <int Bytes>
SAMEBITS_AVX2 void unzip(const char* from, char* to) {
  static_assert(Bytes == 4 || Bytes == 8);
  constexpr int kEven = Bytes == 4 ? 0x88 : 0x44;
  constexpr int kOdd = Bytes == 4 ? 0xdd : 0xee;
  const auto* zipped = reinterpret_cast<const float*>(from);
  auto* evens = reinterpret_cast<float*>(to);
  constexpr int kFloats = kGranule * Bytes / 4;
  for (int i = 0; i < kFloats; i += 8, zipped += 16) {
    const __m256 a = _mm256_loadu2_m128(zipped + 8, zipped);
    const __m256 b = _mm256_loadu2_m128(zipped + 12, zipped + 4);
    _mm256_storeu_ps(evens + i, _mm256_shuffle_ps(a, b, kEven));
    _mm256_storeu_ps(evens + kFloats + i, _mm256_shuffle_ps(a, b, kOdd));
  }
}
#endif

/// The size of each field of a state. Unused entries are 0.
template <class State>
inline constexpr auto kFieldBytes = [] {
  std::array<int, 8> bytes{};
  auto note = [next = bytes.begin()](auto& field) mutable { *next++ = sizeof field; };
  State state{};
  each_field(state, note);
  return bytes;
}();

/// Unzips each field of two granules of states, into planes whose capacity is two granules.
template <class State, int Field = 0>
SAMEBITS_AVX2 void unzip_states(Planes from, char* to) {
  if constexpr (constexpr int kBytes = kFieldBytes<State>[Field]; kBytes > 0) {
    unzip<kBytes>(from.base + from.first * kBytes, to);
    from.base += from.capacity * kBytes;
    unzip_states<State, Field + 1>(from, to + 2 * kGranule * kBytes);
  }
}

}  // namespace samebits::detail::cpu
