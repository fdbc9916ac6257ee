// The little of the standard library that kernels use. NVRTC has none, so the compiler serves this
// file under the name of each standard header.
#pragma once

namespace std {

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using size_t = unsigned long;
using uintptr_t = unsigned long;

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class A>
inline constexpr bool is_same_v<A, A> = true;
template <class T, class... Ts>
inline constexpr bool is_among = (is_same_v<T, Ts> || ...);

template <class T>
inline constexpr bool is_void_v = is_same_v<T, void>;
template <class T>
inline constexpr bool is_floating_point_v = is_among<T, float, double>;
template <class T>
inline constexpr bool is_integral_v =
    is_among<T, bool, char, int8_t, int16_t, int32_t, int64_t, long long, uint8_t, uint16_t,
             uint32_t, uint64_t, unsigned long long>;
template <class T>
inline constexpr bool is_arithmetic_v = is_integral_v<T> || is_floating_point_v<T>;

template <class A, class B>
concept same_as = is_same_v<A, B>;
template <class Derived, class Base>
concept derived_from = __is_base_of(Base, Derived);

template <bool First, class A, class B>
struct conditional {
  using type = A;
};
template <class A, class B>
struct conditional<false, A, B> {
  using type = B;
};
template <bool First, class A, class B>
using conditional_t = typename conditional<First, A, B>::type;
template <class T>
using type_identity_t = conditional_t<true, T, T>;
/// For words of 32 and 64 bits.
template <class T>
using make_signed_t = conditional_t<sizeof(T) == 4, int32_t, int64_t>;

/// For float and double.
template <class T>
struct numeric_limits {
  static constexpr T infinity() { return __builtin_bit_cast(float, 0x7F800000U); }
  static constexpr T quiet_NaN() {
    if constexpr (sizeof(T) == 4) {
      return __builtin_bit_cast(T, 0x7FC00000U);
    } else {
      return __builtin_bit_cast(T, 0x7FF8UL << 48);
    }
  }
  static constexpr T min() { return sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022; }
};

constexpr size_t gcd(size_t a, size_t b) { return b == 0 ? a : gcd(b, a % b); }

using ::abs;
using ::fma;
using ::rint;
using ::sqrt;
using ::trunc;

}  // namespace std
