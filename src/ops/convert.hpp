// Conversions between element types. Each rounds once, to nearest even, and is defined for every
// input, so that CPU and GPU agree.
#pragma once

#include "ops/squares.hpp"

namespace samebits::detail {

SAMEBITS_SHARED float to_float(BFloat16 x) { return bit_cast<float>(uint32_t{x.bits} << 16); }

SAMEBITS_SHARED float to_float(Half x) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#else
  const uint32_t sign = (x.bits & 0x8000U) << 16;
  const uint32_t rest = (x.bits & 0x7FFFU) << 13;
  if (rest >= 0x0F800000U) return bit_cast<float>(sign | 0x7F800000U | rest);
  if (rest >= 0x00800000U) return bit_cast<float>(sign | (rest + (112U << 23)));
  return bit_cast<float>(sign | bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-37F));
#endif
}

SAMEBITS_SHARED float to_float(Float8E5M2 x) {
  return to_float(Half{static_cast<std::uint16_t>(x.bits << 8)});
}

// In a half's fields these bits mean 1/256 of their value. All ones is NaN, and there is no
// infinity.
SAMEBITS_SHARED float to_float(Float8E4M3 x) {
  const uint32_t rest = x.bits & 0x7FU;
  const uint32_t bits = (x.bits & 0x80U) << 8 | pick(rest == 0x7F, 0x7E00U, rest << 7);
  return to_float(Half{static_cast<std::uint16_t>(bits)}) * 256;
}

// Drops the low `count` bits, rounding to nearest even.
SAMEBITS_SHARED uint32_t round_off(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

SAMEBITS_SHARED BFloat16 to_bfloat16(float x) {
  std::uint16_t bits;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
  bits = round_off(bit_cast<uint32_t>(x), 16);
#endif
  return {is_nan(x) ? std::uint16_t{0x7FC0} : bits};
}

SAMEBITS_SHARED Half to_half(float x) {
  std::uint16_t bits;
#ifdef __CUDA_ARCH__
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
  const uint32_t magnitude = bit_cast<uint32_t>(x) & 0x7FFFFFFFU;
  const uint32_t normal = round_off(magnitude - (112U << 23), 13);
  // Floats next to 0.5 are spaced as subnormal halves are, so this addition does the rounding.
  const uint32_t subnormal =
      bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5F) - bit_cast<uint32_t>(0.5F);
  bits = pick(magnitude >= (127U + 16) << 23, 0x7C00U,
              pick(magnitude >= (127U - 14) << 23, normal, subnormal));
  bits |= (bit_cast<uint32_t>(x) >> 16) & 0x8000U;
#endif
  return {is_nan(x) ? std::uint16_t{0x7E00} : bits};
}

// Converts to float by rounding to odd: an inexact result gets its lowest bit set. Rounding that to
// a 16-bit type gives the same bits as rounding `x` there directly, with no double rounding.
template <class T>
SAMEBITS_SHARED float to_float_round_to_odd(T x) {
  if constexpr (std::is_same_v<T, float>) {
    return x;
  } else if constexpr (std::is_same_v<T, double>) {
    const auto nearest = static_cast<float>(x);
    if (nearest == x || is_nan(x)) return nearest;
    const bool overshot = x > 0 ? nearest > x : nearest < x;
    return bit_cast<float>((bit_cast<uint32_t>(nearest) - (overshot ? 1 : 0)) | 1);
  } else if constexpr (sizeof(T) == 8) {
    const auto rounded = static_cast<double>(x);
    const bool exact = rounded > -0x1p53 && rounded < 0x1p53;
    const T sticky = (x & ~T{0x7FF}) | ((x & 0x7FF) != 0 ? 0x800 : 0);
    return to_float_round_to_odd(exact ? rounded : static_cast<double>(sticky));
  } else {
    return to_float_round_to_odd(static_cast<double>(x));
  }
}

// Truncates toward zero and clamps to [-2^63, 2^64 - 1]. A negative result is in two's complement,
// and NaN gives 0. A plain cast would be undefined out of range.
SAMEBITS_SHARED uint64_t to_integer(double x) {
  if (is_nan(x)) return 0;
  if (x >= 0x1p64) return ~uint64_t{0};
  if (x <= -0x1p63) return uint64_t{1} << 63;
  return x < 0 ? static_cast<uint64_t>(static_cast<int64_t>(x)) : static_cast<uint64_t>(x);
}

template <class To, class From>
SAMEBITS_SHARED To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (kIsHalf<From> || kIsFloat8<From>) {
    return convert<To>(to_float(x));
  } else if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(uint32_t{x.byte != 0});
  } else if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return {convert<decltype(To::re)>(x.re), convert<decltype(To::re)>(x.im)};
  } else if constexpr (kIsComplex<From>) {
    return convert<To>(magnitude(x));  // only norms and counts ask for this
  } else if constexpr (kIsComplex<To>) {
    return {convert<decltype(To::re)>(x), 0};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {x != 0};
  } else if constexpr (std::is_same_v<To, Half>) {
    return to_half(to_float_round_to_odd(x));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return to_bfloat16(to_float_round_to_odd(x));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return static_cast<To>(to_integer(x));
  } else {
    return static_cast<To>(x);
  }
}

/// The last step of every result: rounds once, and replaces any NaN by the canonical quiet NaN.
template <class Out, class Value>
SAMEBITS_SHARED Out to_result(Value x) {
  if constexpr (kIsComplex<Out>) {
    return {to_result<decltype(Out::re)>(x.re), to_result<decltype(Out::re)>(x.im)};
  } else if constexpr (std::is_same_v<Out, float>) {
    return is_nan(x) ? bit_cast<float>(0x7FC00000U) : x;
  } else if constexpr (std::is_same_v<Out, double>) {
    return is_nan(x) ? bit_cast<double>(uint64_t{0x7FF8} << 48) : x;
  } else {
    return convert<Out>(x);
  }
}

/// How the elements in memory become accumulator values.
struct Conversion {
  DType stored;
  DType requested;  // the `dtype=` argument, or `stored`

  /// Whether the requested type drops information that the accumulator would keep. Narrow integers
  /// do not count: wrapping each input and wrapping the result come to the same.
  constexpr bool narrows() const {
    return requested != stored && (requested == DType::bool8 || requested == DType::float16 ||
                                   requested == DType::bfloat16);
  }
};

/// Calls `visitor(Stored{}, Through{})`: an element becomes `convert<Value>(convert<Through>(x))`.
template <class Value, class Visitor>
SAMEBITS_SHARED void visit_conversion(Conversion conversion, Visitor visitor) {
  using Narrow =
      std::conditional_t<std::is_same_v<Value, float>, Types<Half, BFloat16>,
                         std::conditional_t<std::is_integral_v<Value>, Types<Bool>, Types<>>>;
  visit_type(AllTypes{}, conversion.stored, [&](auto stored) {
    if constexpr (!std::is_integral_v<Value> || !kIsComplex<decltype(stored)>) {
      const auto narrowed = [&](auto through) { visitor(stored, through); };
      if (!visit_type(Narrow{}, conversion.requested, narrowed)) visitor(stored, Value{});
    }
  });
}

}  // namespace samebits::detail
