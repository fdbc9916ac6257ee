// Each dtype's C++ type and traits.
#pragma once

#include "core/portable.hpp"
#include "samebits/dtype.hpp"

namespace samebits::detail {

// Any non-zero byte is true: views of other data can hold more than 0 and 1.
struct Bool {
  std::uint8_t byte;
};
struct Half {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};
struct Float8E4M3 {
  std::uint8_t bits;
};
struct Float8E5M2 {
  std::uint8_t bits;
};
template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real re, im;
};

template <class T>
inline constexpr bool kIsComplex = false;
template <class Real>
inline constexpr bool kIsComplex<Complex<Real>> = true;
template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;
template <class T>
inline constexpr bool kIsFloat8 = std::is_same_v<T, Float8E4M3> || std::is_same_v<T, Float8E5M2>;

using Complex64 = Complex<float>;
using Complex128 = Complex<double>;

template <class... Ts>
struct Types {};

template <class T, class... Ts>
constexpr int index_in(Types<Ts...>) {
  int index = 0;
  (void)((std::is_same_v<T, Ts> || (++index, false)) || ...);
  return index;
}

// In the order of DType.
using AllTypes = Types<Bool, std::int8_t, std::int16_t, std::int32_t, int64_t, std::uint8_t,
                       std::uint16_t, uint32_t, uint64_t, Half, BFloat16, float, double,
                       Complex<float>, Complex<double>, Float8E4M3, Float8E5M2>;

template <class T>
inline constexpr DType kDTypeOf = static_cast<DType>(index_in<T>(AllTypes{}));

/// Calls `visitor(T{})` for the listed type that `dtype` names. False if it names none.
template <class... Ts, class Visitor>
SAMEBITS_SHARED bool visit_type(Types<Ts...>, [[maybe_unused]] DType dtype,
                                [[maybe_unused]] Visitor visitor) {
  return ((dtype == kDTypeOf<Ts> && (visitor(Ts{}), true)) || ...);
}

enum class Kind : std::uint8_t { boolean, signed_integer, unsigned_integer, real, complex, float8 };

struct DTypeTraits {
  DType dtype;
  const char* name;  // NumPy's
  int bytes;
  Kind kind;
  DType accumulator;
  DType without_sign;  // integer results are written as this type, which has the same bits
  DType real_part;
};

#ifndef __CUDACC_RTC__  // kernels know their types, and need no table
inline constexpr DTypeTraits kDTypes[] = {
    {DType::bool8, "bool", 1, Kind::boolean, DType::uint64, DType::bool8, DType::bool8},
    {DType::int8, "int8", 1, Kind::signed_integer, DType::uint64, DType::uint8, DType::int8},
    {DType::int16, "int16", 2, Kind::signed_integer, DType::uint64, DType::uint16, DType::int16},
    {DType::int32, "int32", 4, Kind::signed_integer, DType::uint64, DType::uint32, DType::int32},
    {DType::int64, "int64", 8, Kind::signed_integer, DType::uint64, DType::uint64, DType::int64},
    {DType::uint8, "uint8", 1, Kind::unsigned_integer, DType::uint64, DType::uint8, DType::uint8},
    {DType::uint16, "uint16", 2, Kind::unsigned_integer, DType::uint64, DType::uint16,
     DType::uint16},
    {DType::uint32, "uint32", 4, Kind::unsigned_integer, DType::uint64, DType::uint32,
     DType::uint32},
    {DType::uint64, "uint64", 8, Kind::unsigned_integer, DType::uint64, DType::uint64,
     DType::uint64},
    {DType::float16, "float16", 2, Kind::real, DType::float32, DType::float16, DType::float16},
    {DType::bfloat16, "bfloat16", 2, Kind::real, DType::float32, DType::bfloat16, DType::bfloat16},
    {DType::float32, "float32", 4, Kind::real, DType::float32, DType::float32, DType::float32},
    {DType::float64, "float64", 8, Kind::real, DType::float64, DType::float64, DType::float64},
    {DType::complex64, "complex64", 8, Kind::complex, DType::complex64, DType::complex64,
     DType::float32},
    {DType::complex128, "complex128", 16, Kind::complex, DType::complex128, DType::complex128,
     DType::float64},
    {DType::float8_e4m3fn, "float8_e4m3fn", 1, Kind::float8, DType::float32, DType::float8_e4m3fn,
     DType::float8_e4m3fn},
    {DType::float8_e5m2, "float8_e5m2", 1, Kind::float8, DType::float32, DType::float8_e5m2,
     DType::float8_e5m2},
};

/// Throws for a value that names no dtype.
const DTypeTraits& traits_of(DType dtype);

inline bool is_complex(DType dtype) { return traits_of(dtype).kind == Kind::complex; }
inline bool is_real(DType dtype) { return traits_of(dtype).kind == Kind::real; }
/// Bool counts as an integer.
inline bool is_integral(DType dtype) { return traits_of(dtype).kind <= Kind::unsigned_integer; }
inline bool is_float8(DType dtype) { return traits_of(dtype).kind == Kind::float8; }
inline bool is_signed_integer(DType dtype) { return traits_of(dtype).kind == Kind::signed_integer; }
inline bool is_unsigned_integer(DType dtype) {
  return traits_of(dtype).kind == Kind::unsigned_integer;
}
inline bool is_half(DType dtype) { return is_real(dtype) && traits_of(dtype).bytes == 2; }
inline DType accumulator_of(DType dtype) { return traits_of(dtype).accumulator; }
inline DType without_sign(DType dtype) { return traits_of(dtype).without_sign; }
inline DType real_part(DType dtype) { return traits_of(dtype).real_part; }
#endif

}  // namespace samebits::detail
