// What tests need of groups.cpp.
#pragma once

#include "plan/groups.hpp"

namespace samebits::detail {

/// `scatter_reduce` for an index that does not fit one sort. `for_each_batch` has the arguments.
void scatter_in_batches(const GroupProblem& whole, GroupReduction reduction, int64_t axis,
                        const View& index, const View& src, const View& out,
                        const GroupOptions& options, int64_t most_entries);

}  // namespace samebits::detail
