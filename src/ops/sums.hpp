// Sums and products.
#pragma once

#include "ops/operation.hpp"

namespace samebits::detail {

template <class T>
struct Sum : Defaults {
  using Value = T;
  using State = T;
  using Outputs = OutputsOf<T, double>;
  using Combiner = Sum;
  static constexpr bool any_order = std::is_integral_v<T>;
  static constexpr bool chains = !any_order;

  static SAMEBITS_SHARED State identity() { return T{}; }
  static SAMEBITS_SHARED State load(T x, const Settings& /*how*/) { return x; }
  static SAMEBITS_SHARED State join(State a, State b) { return a + b; }

  template <class Out>
  static SAMEBITS_SHARED Out finish(State total, const Settings& how) {
    total = total + how.initial<T>();  // which is never -0.0, so nor is the sum
    if constexpr (!std::is_integral_v<T>) {
      return to_result<Out>(how.result == Result::mean ? divide(total, how.count) : total);
    } else if constexpr (std::is_same_v<Out, double>) {
      const double real = how.signed_input ? static_cast<double>(static_cast<int64_t>(total))
                                           : static_cast<double>(total);
      return to_result<Out>(divide(real, how.count));
    } else {
      return to_result<Out>(total);
    }
  }
};

template <class T>
struct NanSum : Sum<T> {
  static SAMEBITS_SHARED T load(T x, const Settings& /*how*/) { return is_nan(x) ? T{} : x; }
};

template <class T>
struct AbsoluteSum : Sum<T> {
  static constexpr bool chains = false;
  static SAMEBITS_SHARED T load(T x, const Settings& /*how*/) { return std::abs(x); }
};

/// Sums the pairs that `Weighing` makes, and divides the first sum by the second.
template <class Real>
struct Average : Sum<Complex<Real>> {
  using Outputs = OutputsOf<Real>;
  using Combiner = Average;
  static constexpr bool chains = false;

  template <class Out>
  static SAMEBITS_SHARED Out finish(Complex<Real> sums, const Settings& /*how*/) {
    return to_result<Out>((sums.re + 0) / (sums.im + 0));
  }
};

template <class T>
struct CountedSum {
  T total;
  int64_t count;
};
// A saved Partial holds every byte of its states. So these have a field that stays 0 in place of
// padding, whose bytes would be arbitrary.
template <>
struct CountedSum<float> {
  float total;
  uint32_t unused;
  int64_t count;
};
template <>
struct CountedSum<Complex<double>> {
  Complex<double> total;
  int64_t count;
  uint64_t unused;
};

template <class T>
struct NanMean : Defaults {
  using Value = T;
  using State = CountedSum<T>;
  using Outputs = OutputsOf<T>;
  using Combiner = NanMean;
  static constexpr bool chains = true;

  static SAMEBITS_SHARED State state_of(T total, int64_t count) {
    State state{};
    state.total = total;
    state.count = count;
    return state;
  }
  static SAMEBITS_SHARED State identity() { return {}; }
  static SAMEBITS_SHARED State load(T x, const Settings& /*how*/) {
    return is_nan(x) ? identity() : state_of(x, 1);
  }
  // The counts add as unsigned, because the CPU also joins unused lanes, whose arbitrary contents
  // could overflow.
  static SAMEBITS_SHARED State join(State a, State b) {
    return state_of(a.total + b.total,
                    static_cast<int64_t>(static_cast<uint64_t>(a.count) + b.count));
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State state, const Settings& /*how*/) {
    return to_result<Out>(divide(state.total + T{}, state.count));
  }
};

template <class T>
struct Prod : Defaults {
  using Value = T;
  using State = T;
  using Outputs = OutputsOf<T>;
  using Combiner = Prod;
  static constexpr bool any_order = std::is_integral_v<T>;
  static constexpr bool chains = !any_order;

  static SAMEBITS_SHARED State identity() { return 1; }
  static SAMEBITS_SHARED State load(T x, const Settings& /*how*/) { return x; }
  static SAMEBITS_SHARED State join(State a, State b) { return a * b; }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State product, const Settings& how) {
    return to_result<Out>(how.has_initial ? how.initial<T>() * product : product);
  }
};

// Multiplying by 1 + 0i changes infinities and signed zeros, so that cannot be the identity. The
// identity is instead a marker that `join` skips: a signalling NaN in the real part. No arithmetic
// returns one, and `load` makes any in the input quiet.
template <class Real>
struct ComplexProd : Prod<Complex<Real>> {
  using State = Complex<Real>;
  using Combiner = ComplexProd;
  using Bits = BitsOf<Real>;
  static constexpr auto kMark =
      static_cast<Bits>(sizeof(Real) == 4 ? 0x7F800001 : 0x7FF0000000000001);

  static SAMEBITS_SHARED bool is_padding(State x) { return bit_cast<Bits>(x.re) == kMark; }
  static SAMEBITS_SHARED State identity() { return {bit_cast<Real>(Bits{kMark}), 0}; }
  static SAMEBITS_SHARED State load(State x, const Settings& /*how*/) {
    return {to_result<Real>(x.re), x.im};
  }
  static SAMEBITS_SHARED State join(State a, State b) {
    const State product = a * b;
    return is_padding(b) ? a : is_padding(a) ? b : product;
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State product, const Settings& how) {
    if (how.has_initial) product = join(load(how.initial<State>(), how), product);
    return to_result<Out>(is_padding(product) ? State{1, 0} : product);
  }
};

}  // namespace samebits::detail
