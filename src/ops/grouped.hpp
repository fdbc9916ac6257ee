// The operations of scatter, index and segment reductions, and how a slot is finished.
#pragma once

#include "ops/catalog.hpp"
#include "samebits/groups.hpp"

namespace samebits::detail {

/// As an Entry of the dense catalog. Sums serve the means that cannot wrap.
template <GroupReduction Kind, Operation Op_, class... Inputs>
struct GroupEntry {
  using Op = Op_;
  using TunedInputs = Types<Inputs...>;
  static constexpr GroupReduction kind = Kind;
};

using GroupCatalog = Types<
    GroupEntry<GroupReduction::sum, Sum<float>, Half, BFloat16, float>,
    GroupEntry<GroupReduction::sum, Sum<double>, double>,
    GroupEntry<GroupReduction::sum, Sum<uint64_t>>, GroupEntry<GroupReduction::sum, Sum<Complex64>>,
    GroupEntry<GroupReduction::sum, Sum<Complex128>>, GroupEntry<GroupReduction::mean, IntegerMean>,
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
SAMEBITS_SHARED Out finish_slot(typename Op::State total, const Settings& how) {
  if constexpr (std::is_same_v<Op, Sum<uint64_t>>) {
    if (how.result == Result::mean) {
      const bool negative = how.signed_input && static_cast<int64_t>(total) < 0;
      const auto count = static_cast<uint64_t>(how.count);
      total = negative ? ~(~total / count) : total / count;
    }
  }
  return Op::template finish<Out>(total, how);
}

}  // namespace samebits::detail
