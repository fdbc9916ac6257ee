// The choice of a block shape for a route. It affects speed alone.
#pragma once

#include "reduce/routes.hpp"

namespace samebits::detail {

/// Below this an input takes a few microseconds, and latency matters more than bandwidth.
inline constexpr int64_t kSmallBytes = 8 << 20;

/// A shape that `work.fits`.
Shape choose_shape(const Work& work, int multiprocessors);

/// Whether the states of so many splits take under 1% of the input plus 1 MiB.
bool scratch_is_small(const Work& work, int64_t splits);

}  // namespace samebits::detail
