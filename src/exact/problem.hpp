// The ordinary reductions that come before an exact one.
#pragma once

#include "exact/api.hpp"

namespace samebits::detail::exact {

/// For a logsumexp: writes each output's largest input in the accumulator, in the geometry's order.
Problem peaks_of(Problem problem, void* peaks);

/// For a GPU: the attempt of ops/bracket.hpp. States, logsumexp and integers have none.
std::optional<Problem> bracket_of(Problem problem);

}  // namespace samebits::detail::exact
