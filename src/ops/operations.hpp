// The operations. Each is one struct that both back ends compile; no kernel knows any by name.
#pragma once

#include <concepts>

#include "ops/convert.hpp"
#include "samebits/samebits.hpp"

namespace samebits::detail {

/// What an operation learns at run time to turn its last state into a result.
struct Finish {
  int64_t count;
  bool mean;
  bool signed_input;
};

template <class Op>
concept Operation = requires(typename Op::Value value, typename Op::State state, int64_t position) {
  // Padding: joining it to a state, on either side, must not change the result's bits.
  { Op::identity() } -> std::same_as<typename Op::State>;
  { Op::load(value, position) } -> std::same_as<typename Op::State>;
  { Op::join(state, state) } -> std::same_as<typename Op::State>;
  { Op::serves(Reduction{}) } -> std::same_as<bool>;
  // Whether join(a, b) and join(b, a) give the same result, which saves a select in each shuffle.
  { Op::commutative } -> std::convertible_to<bool>;
  // The types for which `finish<Out>(state, Finish)` exists.
  typename Op::Outputs;
  // The operation with the same join and finish whose cross-block kernels this one shares.
  requires std::same_as<typename Op::Combiner::State, typename Op::State>;
};

// Integer results are written as the unsigned type of their width.
template <class Value, class... ExtraForIntegers>
using OutputsOf = std::conditional_t<
    std::is_integral_v<Value>,
    Types<uint64_t, uint32_t, std::uint16_t, std::uint8_t, Bool, ExtraForIntegers...>,
    std::conditional_t<std::is_same_v<Value, float>, Types<float, BFloat16, Half>, Types<Value>>>;

template <class T>
struct Sum {
  using Value = T;
  using State = T;
  using Outputs = OutputsOf<T, double>;
  using Combiner = Sum;
  static constexpr bool commutative = true;

  static constexpr bool serves(Reduction r) {
    const bool skips_nan = r == Reduction::nansum || r == Reduction::nanmean;
    return r == Reduction::sum || r == Reduction::mean || (skips_nan && std::is_integral_v<T>);
  }
  static SAMEBITS_SHARED State identity() { return T{}; }
  static SAMEBITS_SHARED State load(T x, int64_t /*position*/) { return x; }
  static SAMEBITS_SHARED State join(State a, State b) { return a + b; }

  template <class Out>
  static SAMEBITS_SHARED Out finish(State total, const Finish& how) {
    if constexpr (!std::is_integral_v<T>) {
      total = total + T{};  // turns -0.0 into +0.0
      return to_result<Out>(how.mean ? divide(total, how.count) : total);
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
  static constexpr bool serves(Reduction r) { return r == Reduction::nansum; }
  static SAMEBITS_SHARED T load(T x, int64_t /*position*/) { return is_nan(x) ? T{} : x; }
};

template <class T>
struct NanMean {
  using Value = T;
  struct State {
    T total;
    int64_t count;
  };
  using Outputs = OutputsOf<T>;
  using Combiner = NanMean;
  static constexpr bool commutative = true;

  static constexpr bool serves(Reduction r) { return r == Reduction::nanmean; }
  static SAMEBITS_SHARED State identity() { return {T{}, 0}; }
  static SAMEBITS_SHARED State load(T x, int64_t /*position*/) {
    return is_nan(x) ? identity() : State{x, 1};
  }
  static SAMEBITS_SHARED State join(State a, State b) {
    return {a.total + b.total, a.count + b.count};
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State state, const Finish& /*how*/) {
    return to_result<Out>(divide(state.total + T{}, state.count));
  }
};

template <class T>
struct Prod {
  using Value = T;
  using State = T;
  using Outputs = OutputsOf<T>;
  using Combiner = Prod;
  static constexpr bool commutative = true;

  static constexpr bool serves(Reduction r) { return r == Reduction::prod; }
  static SAMEBITS_SHARED State identity() { return 1; }
  static SAMEBITS_SHARED State load(T x, int64_t /*position*/) { return x; }
  static SAMEBITS_SHARED State join(State a, State b) { return a * b; }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State product, const Finish& /*how*/) {
    return to_result<Out>(product);
  }
};

// Multiplying by 1 + 0i changes infinities and signed zeros, so padding is a mark instead: a real
// part that is a signalling NaN, which no arithmetic returns and which `load` removes.
template <class Real>
struct ComplexProd : Prod<Complex<Real>> {
  using State = Complex<Real>;
  using Combiner = ComplexProd;
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  static constexpr auto kMark =
      static_cast<Bits>(sizeof(Real) == 4 ? 0x7F800001 : 0x7FF0000000000001);

  static SAMEBITS_SHARED bool is_padding(State x) { return bit_cast<Bits>(x.re) == kMark; }
  static SAMEBITS_SHARED State identity() { return {bit_cast<Real>(Bits{kMark}), 0}; }
  static SAMEBITS_SHARED State load(State x, int64_t /*position*/) {
    return {to_result<Real>(x.re), x.im};
  }
  static SAMEBITS_SHARED State join(State a, State b) {
    const State product = a * b;
    return is_padding(b) ? a : is_padding(a) ? b : product;
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State product, const Finish& /*how*/) {
    return to_result<Out>(is_padding(product) ? State{1, 0} : product);
  }
};

}  // namespace samebits::detail
