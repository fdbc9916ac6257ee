// Parts neighbours for AVX2. The compiler does that by permuting across the halves of vectors,
// which is slow, most of all on AMD. Loading the halves apart needs no such step.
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

/// Of two granules of elements, the even ones make the first granule and the odd ones the second.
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

/// The bytes of each field of a state, and then zeros.
template <class State>
inline constexpr auto kFieldBytes = [] {
  std::array<int, 8> bytes{};
  auto note = [next = bytes.begin()](auto& field) mutable { *next++ = sizeof field; };
  State state{};
  each_field(state, note);
  return bytes;
}();

/// The same for states, into planes whose capacity is two granules.
template <class State, int Field = 0>
SAMEBITS_AVX2 void unzip_states(Planes from, char* to) {
  if constexpr (constexpr int kBytes = kFieldBytes<State>[Field]; kBytes > 0) {
    unzip<kBytes>(from.base + from.first * kBytes, to);
    from.base += from.capacity * kBytes;
    unzip_states<State, Field + 1>(from, to + 2 * kGranule * kBytes);
  }
}

}  // namespace samebits::detail::cpu
