// Variance and mean. A state holds a subtree's mean, sum of squared deviations and count, and two
// states join by the pairwise update of Chan, Golub and LeVeque.
#pragma once

#include "ops/operation.hpp"

namespace samebits::detail {

#ifdef __CUDACC__
// Only the joins on the tree's right edge have unequal counts and need this division, so it stays
// out of line.
inline __device__ __noinline__ double uneven_share(double right, double count) {
  return 2 * right / count;
}
#endif

template <class Real, class T = Real, bool Guarded = false>
struct Moments : Defaults {
  using Value = T;
  using Mean = std::conditional_t<kIsComplex<T>, Complex<double>, double>;
  struct State {
    Mean mean;
    Squares<Real> deviations;
    double count;
  };
  using Outputs = std::conditional_t<kIsComplex<T>, Types<Real, T>, OutputsOf<T>>;
  using Combiner = Moments;
  using ForSubnormals = Moments<Real, T, std::is_same_v<Real, double>>;
  static constexpr bool long_finish = true;
  static constexpr bool commutative = false;
  static constexpr bool paired = true;

  static SAMEBITS_SHARED State identity() { return {}; }
  // The deviations start as -0.0: unlike adding +0.0, adding that changes no value, so the compiler
  // can drop the addition.
  static SAMEBITS_SHARED State load(T x, const Settings& /*how*/) {
    return {convert<Mean>(x), Squares<Real>{}.times(-1), 1};
  }
  /// Without a mask, two subtrees with equal counts are whole, so the count is a power of two.
  template <bool Unmasked = true>
  static SAMEBITS_SHARED State join(State a, State b) {
    const double count = a.count + b.count;
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<T, Complex128>) return join_out_of_line(a, b);
    if (a.count == b.count) {
      if constexpr (Unmasked && std::is_same_v<T, float>) {
        // Powers of two scale these exactly, so fusing changes no bit.
        const double gap = b.mean - a.mean;
        return {fma(gap, 0.5, a.mean),
                {fma(gap * gap, count / 4, (a.deviations + b.deviations).plain)},
                count};
      } else {
        return join_weighted(a, b, 1, count);
      }
    }
    if (b.count == 0) return a;
    const double share = uneven_share(b.count, count);
#else
    const double share = 2 * b.count / count;
#endif
    const State joined = join_weighted(a, b, share, 2 * a.count * share);
    return b.count == 0 ? a : joined;
  }

  template <class Out>
  static SAMEBITS_SHARED Out finish(State state, const Settings& how) {
    const Mean mean = how.count == 0 ? divide(Mean{}, 0) : state.mean + Mean{};
    if constexpr (kIsComplex<Out>) {
      return to_result<Out>(mean);
    } else {
      if constexpr (!kIsComplex<T>) {
        if (how.result == Result::mean) return to_result<Out>(mean);
      }
      const double freedom = static_cast<double>(how.count) - how.parameter;
      ScaledSum sum = state.deviations.sum();
      sum.scaled = (sum.scaled + 0.0) / (freedom > 0 ? freedom : 0);
      if (!is_finite(mean)) sum.scaled = kNan<double>;
      return to_result<Out>(how.result == Result::root ? sum.root()
                                                       : sum.scaled * sum.unit * sum.unit);
    }
  }

 protected:
  // (b - a) / 2. Halving doubles first keeps their difference from overflowing. Float32 inputs
  // cannot overflow a double, and give the same bits either way.
  static SAMEBITS_SHARED double half_gap(double a, double b) {
    return std::is_same_v<Real, float> ? (b - a) * 0.5 : b * 0.5 - a * 0.5;
  }

#ifdef __CUDACC__
  // With a copy at every join of an unrolled fold, the widest state takes seconds to compile.
  static __device__ __noinline__ State join_out_of_line(State a, State b) {
    if (b.count == 0) return a;
    const double count = a.count + b.count;
    const double share = a.count == b.count ? 1 : 2 * b.count / count;
    return join_weighted(a, b, share, 2 * a.count * share);
  }
#endif

  static SAMEBITS_SHARED Squares<Real> square(double x) {
    return Squares<Real>::template of<Guarded>(x);
  }

  static SAMEBITS_SHARED State join_weighted(State a, State b, double share, double weight) {
    State joined{a.mean, a.deviations + b.deviations, a.count + b.count};
    if constexpr (kIsComplex<T>) {
      const Mean gap{half_gap(a.mean.re, b.mean.re), half_gap(a.mean.im, b.mean.im)};
      joined.mean = a.mean + Mean{gap.re * share, gap.im * share};
      joined.deviations =
          joined.deviations + (square(gap.re) + square(gap.im)).template times<Guarded>(weight);
    } else {
      const double gap = half_gap(a.mean, b.mean);
      joined.mean = a.mean + gap * share;
      joined.deviations = joined.deviations + square(gap).template times<Guarded>(weight);
    }
    return joined;
  }
};

}  // namespace samebits::detail
