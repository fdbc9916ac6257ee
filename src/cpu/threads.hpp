// Shares tasks among OpenMP threads.
#pragma once

#include <cstdint>
#include <functional>

namespace samebits::detail::cpu {

/// As many as so many elements are worth.
int threads_for(int64_t elements);

/// Calls `run(thread, first, end)` on ranges of tasks, with subnormals kept and rounding to
/// nearest, whatever the threads have set. `run` must not throw.
void share_out(int64_t tasks, int threads, const std::function<void(int, int64_t, int64_t)>& run);

}  // namespace samebits::detail::cpu
