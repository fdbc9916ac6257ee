// A fixed-point number that is wide enough for any sum of floats.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "ops/numbers.hpp"

namespace samebits::detail::exact {

/// Holds up to 2^48 terms of the type T, and what sums of them a double can hold.
template <class T>
class WideSum {
  static constexpr bool kIsNarrow = std::is_same_v<T, float>;
  // The digits have 32 bits, and this many lie after the point.
  static constexpr int kFractionDigits = kIsNarrow ? 5 : 34, kDigits = kIsNarrow ? 11 : 68;

 public:
  /// A stored sum is its digits in two's complement, least first, and then `infinities_`.
  static constexpr int kStoredBytes = 4 * (kDigits + 1);

  void clear() {
    digits_.fill(0);
    infinities_ = uncarried_ = 0;
  }

  void add(double x) {
    if (x == 0) return;
    const auto bits = bit_cast<uint64_t>(x);
    const int field = static_cast<int>(bits >> 52 & 0x7FF);
    if (field == 0x7FF) {
      infinities_ |= (x < 0 ? 0 : kPositive) | (x > 0 ? 0 : kNegative);
      return;
    }
    uint64_t significand = bits << 12 >> 12 | uint64_t{field != 0} << 52;
    int place = std::max(field, 1) - 1075 + 32 * kFractionDigits;
    if constexpr (kIsNarrow) {
      significand >>= std::max(-place, 0);  // only zeros fall off
      place = std::max(place, 0);
    }
    const int64_t sign = x < 0 ? -1 : 1;
    digits_[place >> 5] += sign * static_cast<uint32_t>(significand << (place & 31));
    digits_[(place >> 5) + 1] += sign * static_cast<int64_t>(significand >> (32 - (place & 31)));
    if (++uncarried_ >= kMostUncarried) carry();
  }

  /// Adds `rows[i][lane]` for a few rows. A float fits one digit, so this takes no branch for it.
  void add_column(const float* const* rows, int count, int lane) requires kIsNarrow {
    for (int i = 0; i < count; ++i) {
      const auto bits = bit_cast<uint32_t>(rows[i][lane]);
      const uint32_t field = bits >> 23 & 0xFF, is_normal = field != 0;
      if (field == 0xFF) [[unlikely]] {
        add(rows[i][lane]);
        continue;
      }
      const uint32_t place = field - is_normal + (32 * kFractionDigits - 149);
      const int64_t size = int64_t{(bits & 0x7FFFFF) | is_normal << 23} << (place & 31);
      digits_[place >> 5] += size * (static_cast<std::int32_t>(bits) >> 31 | 1);
    }
    uncarried_ += 8 * count;  // as these add up to 2^55
    if (uncarried_ >= kMostUncarried) carry();
  }

  void add_stored(const char* stored) {
    uint32_t words[kDigits + 1];
    std::memcpy(words, stored, sizeof words);
    for (int i = 0; i < kDigits - 1; ++i) digits_[i] += words[i];
    digits_.back() += static_cast<std::int32_t>(words[kDigits - 1]);
    infinities_ |= words[kDigits];
    carry();
  }

  void store(char* stored) {
    carry();
    uint32_t words[kDigits + 1];
    std::ranges::copy(digits_, words);
    words[kDigits] = infinities_;
    std::memcpy(stored, words, sizeof words);
  }

  /// The whole part, wrapped to 64 bits.
  uint64_t wrapped() {
    carry();
    return static_cast<uint64_t>(digits_[kFractionDigits + 1]) << 32 | digits_[kFractionDigits];
  }

  /// The sum over `count`. For float it is rounded to odd, so that it may be rounded again. This
  /// leaves the sum's magnitude behind.
  double quotient(int64_t count) {
    if (count <= 0 || infinities_ > kNegative) return kNan<double>;
    if (infinities_ != 0) return infinities_ == kPositive ? kInfinity<double> : -kInfinity<double>;
    carry();
    if (digits_.back() >= 0) return divided(count);
    for (int64_t& digit : digits_) digit = -digit;
    carry();
    return -divided(count);
  }

 private:
  static constexpr uint32_t kPositive = 1, kNegative = 2;  // NaN counts as both
  // A term adds less than 2^52 to a digit.
  static constexpr int kMostUncarried = 1024;

  void carry() {
    int64_t carried = 0;
    for (int i = 0; i < kDigits - 1; ++i) {
      carried += digits_[i];
      digits_[i] = static_cast<uint32_t>(carried);
      carried >>= 32;
    }
    digits_.back() += carried;
    uncarried_ = 0;
  }

  // Long division, until the quotient has more bits than a double.
  double divided(int64_t count) const {
    int left = kDigits;
    while (left > 0 && digits_[left - 1] == 0) --left;
    if (left == 0) return 0;
    __uint128_t whole = 0, rest = 0;
    while (whole >> 64 == 0) {
      rest = rest << 32 | static_cast<uint64_t>(--left >= 0 ? digits_[left] : 0);
      const __uint128_t digit = count == 1 ? rest : rest / count;
      whole = whole << 32 | digit;
      rest -= digit * count;
    }
    const bool is_inexact =
        rest != 0 || std::any_of(digits_.begin(), digits_.begin() + std::max(left, 0),
                                 [](int64_t digit) { return digit != 0; });
    return rounded(whole | is_inexact, 32 * (left - kFractionDigits));
  }

  // `whole` has 65 to 96 bits, and its last stands for all that follow.
  static double rounded(__uint128_t whole, int exponent) {
    const int width = 64 + std::bit_width(static_cast<uint64_t>(whole >> 64));
    const int dropped = std::clamp(-1074 - exponent, width - 53, 100);
    const auto kept = static_cast<uint64_t>(whole >> dropped);
    const __uint128_t rest = whole - (__uint128_t{kept} << dropped);
    const __uint128_t half = __uint128_t{1} << (dropped - 1);
    const uint64_t result = kIsNarrow ? kept | (rest != 0) : kept + (rest + (kept & 1) > half);
    return std::ldexp(static_cast<double>(result), exponent + dropped);
  }

  std::array<int64_t, kDigits> digits_;
  uint32_t infinities_;
  int uncarried_;
};

}  // namespace samebits::detail::exact
