// The operations of scatter, index and segment reductions, and how a slot is finished.
#pragma once

#include <limits>

#include "ops/catalog.hpp"
#include "samebits/groups.hpp"

namespace samebits::detail {

/// Propagates NaN and ranks +0.0 above -0.0.
template <class T, bool Max>
struct Extreme {
  using Value = T;
  using State = T;
  using Outputs = OutputsOf<T>;
  using Combiner = Extreme;
  static constexpr bool commutative = true;

  static constexpr bool serves(Reduction /*r*/) { return false; }
  static SAMEBITS_SHARED T identity() {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_integral_v<T>) {
      return Max ? Limits::lowest() : Limits::max();
    } else {
      return Max ? -Limits::infinity() : Limits::infinity();
    }
  }
  static SAMEBITS_SHARED T load(T x, int64_t /*position*/) { return x; }
  static SAMEBITS_SHARED T join(T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
      using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
      const auto x = bit_cast<Bits>(a);
      const auto y = bit_cast<Bits>(b);
      if (a == b) return bit_cast<T>(Max ? x & y : x | y);  // they differ in a zero's sign at most
    }
    return is_nan(a) || (Max ? a > b : a < b) ? a : b;
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(T extreme, const Finish& /*how*/) {
    return to_result<Out>(extreme);
  }
};

/// An Entry, and the reduction that it is. Sums serve means too.
template <GroupReduction Kind, class Op, class... Inputs>
struct GroupEntry : Entry<Op, Inputs...> {
  static constexpr GroupReduction kind = Kind;
};

using GroupCatalog =
    Types<GroupEntry<GroupReduction::sum, Sum<float>, Half, BFloat16, float>,
          GroupEntry<GroupReduction::sum, Sum<double>, double>,
          GroupEntry<GroupReduction::sum, Sum<uint64_t>>,
          GroupEntry<GroupReduction::sum, Sum<Complex64>>,
          GroupEntry<GroupReduction::sum, Sum<Complex128>>,
          GroupEntry<GroupReduction::prod, Prod<float>, Half, BFloat16, float>,
          GroupEntry<GroupReduction::prod, Prod<double>>,
          GroupEntry<GroupReduction::prod, Prod<uint64_t>>,
          GroupEntry<GroupReduction::amax, Extreme<float, true>, Half, BFloat16, float>,
          GroupEntry<GroupReduction::amax, Extreme<double, true>>,
          GroupEntry<GroupReduction::amax, Extreme<int64_t, true>>,
          GroupEntry<GroupReduction::amax, Extreme<uint64_t, true>>,
          GroupEntry<GroupReduction::amin, Extreme<float, false>, Half, BFloat16, float>,
          GroupEntry<GroupReduction::amin, Extreme<double, false>>,
          GroupEntry<GroupReduction::amin, Extreme<int64_t, false>>,
          GroupEntry<GroupReduction::amin, Extreme<uint64_t, false>>>;

/// A mean of integers keeps their type, and rounds down.
template <class Op, class Out>
SAMEBITS_SHARED Out finish_slot(typename Op::State total, const Finish& how) {
  if constexpr (std::is_same_v<Op, Sum<uint64_t>>) {
    if (how.mean) {
      const bool negative = how.signed_input && static_cast<int64_t>(total) < 0;
      const auto count = static_cast<uint64_t>(how.count);
      total = negative ? ~(~total / count) : total / count;
    }
  }
  return Op::template finish<Out>(total, how);
}

}  // namespace samebits::detail
