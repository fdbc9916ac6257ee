// Products and moments that skip NaN. A NaN is padding in its place, as a masked input is.
#pragma once

#include "ops/fields.hpp"
#include "ops/moments.hpp"

namespace samebits::detail {

/// For a product, whose identity is harmless on either side of a join.
template <class Op>
struct NanProd : Op {
  static SAMEBITS_SHARED typename Op::State load(typename Op::Value x, const Settings& how) {
    return is_nan(x) ? Op::identity() : Op::load(x, how);
  }
};

template <class Real, class T = Real>
struct NanMoments : Moments<Real, T> {
  using Plain = Moments<Real, T>;
  using State = typename Plain::State;
  using Combiner = NanMoments;
  using ForSubnormals = NanMoments;

  static SAMEBITS_SHARED State load(T x, const Settings& how) {
    State state = Plain::load(x, how);
    state.count = pick(is_nan(x), 0.0, 1.0);
    return state;
  }
  static SAMEBITS_SHARED State join(State a, State b) {
#ifdef __CUDA_ARCH__
    return a.count == 0 ? b : Plain::template join<false>(a, b);
#else
    const double share = 2 * b.count / (a.count + b.count);
    const State joined = Plain::join_weighted(a, b, share, 2 * a.count * share);
    return pick_state(a.count == 0, b, pick_state(b.count == 0, a, joined));
#endif
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State state, Settings how) {
    how.count = static_cast<int64_t>(state.count);
    return Plain::template finish<Out>(state, how);
  }
};

}  // namespace samebits::detail
