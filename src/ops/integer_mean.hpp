// The mean of integers, from a sum that cannot wrap.
#pragma once

#include "ops/operation.hpp"

namespace samebits::detail {

/// Adds in 128 bits, of which 2^48 inputs fill at most 112.
struct IntegerMean : Defaults {
  using Value = uint64_t;
  struct State {  // in two's complement
    uint64_t low, high;
  };
  using Outputs = Types<double, uint64_t, uint32_t, std::uint16_t, std::uint8_t, Bool>;
  using Combiner = IntegerMean;
  static constexpr bool any_order = true;
  static constexpr bool long_finish = true;

  static SAMEBITS_SHARED State identity() { return {}; }
  static SAMEBITS_SHARED State load(Value x, const Settings& how) {
    return {x, -(x >> 63 & uint64_t{how.signed_input})};
  }
  static SAMEBITS_SHARED State join(State a, State b) {
    const uint64_t low = a.low + b.low;
    return {low, a.high + b.high + (low < a.low)};
  }

  /// A dense mean is a float64. A grouped one keeps the inputs' type, and rounds down.
  template <class Out>
  static SAMEBITS_SHARED Out finish(State total, const Settings& how) {
    const bool negative = total.high >> 63 != 0;
    const State flipped = negative ? State{~total.low, ~total.high} : total;
    if constexpr (std::is_same_v<Out, double>) {
      const double size = nearest_double(join(flipped, {negative, 0}));
      return to_result<Out>(divide(negative ? -size : size, how.count));
    } else {
      const uint64_t mean = quotient(flipped, how.count);
      return to_result<Out>(negative ? ~mean : mean);
    }
  }

 private:
  static SAMEBITS_SHARED double nearest_double(State n) {
    // A number of up to 104 bits is the sum of two exact doubles, and adding them rounds once.
    if (n.high >> 40 == 0) {
      return static_cast<double>(n.high << 12 | n.low >> 52) * 0x1p52 +
             static_cast<double>(n.low << 12 >> 12);
    }
    // Beyond that, the low 48 bits only break a tie.
    return static_cast<double>(n.high << 16 | n.low >> 48 | (n.low << 16 != 0)) * 0x1p48;
  }

  // Long division in digits of 8 bits. A mean fits 64 bits, so `n.high` is below the count.
  static SAMEBITS_SHARED uint64_t quotient(State n, uint64_t count) {
    if (n.high == 0) return n.low / count;
    uint64_t rest = n.high;
    uint64_t result = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
      rest = rest << 8 | (n.low >> shift & 0xFF);
      result = result << 8 | rest / count;
      rest %= count;
    }
    return result;
  }
};

}  // namespace samebits::detail
