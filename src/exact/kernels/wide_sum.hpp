// A fixed-point number that is wide enough for any sum of floats, on either device.
#pragma once

#include "ops/numbers.hpp"

namespace samebits::detail::exact {

/// Holds up to 2^48 terms of the type T, and what sums of them a double can hold. After `carry`,
/// several sums may be added digit by digit.
template <class T>
struct WideSum {
  static constexpr bool kIsNarrow = std::is_same_v<T, float>;
  /// The digits have 32 bits, and this many lie after the point.
  static constexpr int kFractionDigits = kIsNarrow ? 5 : 34, kDigits = kIsNarrow ? 11 : 68;
  /// A stored sum is its digits in two's complement, least first, and then `infinities`.
  static constexpr int kStoredBytes = 4 * (kDigits + 1);

  int64_t digits[kDigits];
  uint32_t infinities;
  int uncarried;

  SAMEBITS_SHARED void clear() {
    for (int64_t& digit : digits) digit = 0;
    infinities = uncarried = 0;
  }

  SAMEBITS_SHARED void add(double x) {
    if (x == 0) return;
    const auto bits = bit_cast<uint64_t>(x);
    const int field = static_cast<int>(bits >> 52 & 0x7FF);
    if (field == 0x7FF) return add_infinite(x);
    uint64_t significand = bits << 12 >> 12 | uint64_t{field != 0} << 52;
    int place = field + (field == 0) - 1075 + 32 * kFractionDigits;
    if (kIsNarrow && place < 0) {
      significand >>= -place;  // only zeros fall off
      place = 0;
    }
    const int64_t sign = x < 0 ? -1 : 1;
    digits[place >> 5] += sign * static_cast<uint32_t>(significand << (place & 31));
    digits[(place >> 5) + 1] += sign * static_cast<int64_t>(significand >> (32 - (place & 31)));
    if (++uncarried >= kMostUncarried) carry();
  }

  /// Adds `term(i)` for a few i. A float fits one digit, so this takes no branch for it.
  template <class Term>
  SAMEBITS_SHARED void add_each(int count, Term term) {
    if constexpr (kIsNarrow) {
      for (int i = 0; i < count; ++i) add_float(term(i));
      uncarried += 8 * count;  // as these add up to 2^55
      if (uncarried >= kMostUncarried) carry();
    } else {
      for (int i = 0; i < count; ++i) add(term(i));
    }
  }

  SAMEBITS_SHARED void add_stored(const char* stored) {
    const auto word = [&](int64_t i) {
      uint32_t value = 0;
      memcpy(&value, stored + 4 * i, sizeof value);
      return value;
    };
    for (int i = 0; i < kDigits - 1; ++i) digits[i] += word(i);
    digits[kDigits - 1] += static_cast<std::int32_t>(word(kDigits - 1));
    infinities |= word(kDigits);
    carry();
  }

  SAMEBITS_SHARED void store(char* stored) {
    carry();
    for (int64_t i = 0; i <= kDigits; ++i) {
      const uint32_t word = i < kDigits ? digits[i] : infinities;
      memcpy(stored + 4 * i, &word, sizeof word);
    }
  }

  /// Leaves 32 bits in each digit but the last, which has the sign.
  SAMEBITS_SHARED void carry() {
    int64_t carried = 0;
    for (int i = 0; i < kDigits - 1; ++i) {
      carried += digits[i];
      digits[i] = static_cast<uint32_t>(carried);
      carried >>= 32;
    }
    digits[kDigits - 1] += carried;
    uncarried = 0;
  }

  /// The whole part, wrapped to 64 bits.
  SAMEBITS_SHARED uint64_t wrapped() {
    carry();
    return static_cast<uint64_t>(digits[kFractionDigits + 1]) << 32 | digits[kFractionDigits];
  }

  /// The sum over `count`. For float it is rounded to odd, so that it may be rounded again. This
  /// leaves the sum's magnitude behind.
  SAMEBITS_SHARED double quotient(int64_t count) {
    if (count <= 0 || infinities > kNegative) return kNan<double>;
    if (infinities != 0) return infinities == kPositive ? kInfinity<double> : -kInfinity<double>;
    carry();
    const bool is_negative = digits[kDigits - 1] < 0;
    if (is_negative) {
      for (int64_t& digit : digits) digit = -digit;
      carry();
    }
    const double size = divided(count);
    return is_negative ? -size : size;
  }

 private:
  static constexpr uint32_t kPositive = 1, kNegative = 2;  // NaN counts as both
  // A term adds less than 2^52 to a digit.
  static constexpr int kMostUncarried = 1024;

  SAMEBITS_SHARED void add_infinite(double x) {
    infinities |= (x < 0 ? 0 : kPositive) | (x > 0 ? 0 : kNegative);
  }

  SAMEBITS_SHARED void add_float(float x) {
    const auto bits = bit_cast<uint32_t>(x);
    const uint32_t field = bits >> 23 & 0xFF, is_normal = field != 0;
    if (field == 0xFF) [[unlikely]]
      return add_infinite(x);
    const uint32_t place = field - is_normal + (32 * kFractionDigits - 149);
    const int64_t size = int64_t{(bits & 0x7FFFFF) | is_normal << 23} << (place & 31);
    digits[place >> 5] += size * (static_cast<std::int32_t>(bits) >> 31 | 1);
  }

  // Long division, until the quotient has more bits than a double. A count has up to 48 bits, so
  // each digit is taken in two halves.
  SAMEBITS_SHARED double divided(uint64_t count) const {
    int left = kDigits;
    while (left > 0 && digits[left - 1] == 0) --left;
    if (left == 0) return 0;
    uint64_t upper = 0, rest = 0;
    uint32_t last = 0;
    while (upper >> 32 == 0) {
      upper = upper << 32 | last;
      last = --left >= 0 ? digits[left] : 0;
      if (count == 1) continue;
      const uint64_t first = rest << 16 | last >> 16,
                     second = first % count << 16 | (last & 0xFFFF);
      last = first / count << 16 | second / count;
      rest = second % count;
    }
#ifdef __CUDA_ARCH__
    const int shift = __clzll(upper);
#else
    const int shift = __builtin_clzll(upper);
#endif
    bool is_inexact = rest != 0 || last << shift != 0;
    for (int i = left - 1; i >= 0 && !is_inexact; --i) is_inexact = digits[i] != 0;
    return rounded(upper << shift | uint64_t{last} << shift >> 32 | is_inexact,
                   32 * (left - kFractionDigits + 1) - shift);
  }

  // `whole` has 64 bits, and its last stands for all that follow.
  static SAMEBITS_SHARED double rounded(uint64_t whole, int exponent) {
    const int dropped = exponent < -1074 - 11 ? -1074 - exponent : 11;
    if (dropped > 64) return 0;
    const uint64_t kept = whole >> 1 >> (dropped - 1), rest = whole << (64 - dropped);
    const bool rounds_up = (rest | (kept & 1)) > uint64_t{1} << 63;
    const uint64_t result = kIsNarrow ? kept | (rest != 0) : kept + rounds_up;
    return ldexp(static_cast<double>(result), exponent + dropped);
  }
};

/// A state of an exact part is this, and then a stored WideSum for each part of a number.
struct StateHeader {
  int64_t count;
  double peak;  // 0 unless the operation is logsumexp
};

}  // namespace samebits::detail::exact
