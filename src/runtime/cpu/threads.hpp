// Shares tasks among OpenMP threads.
#pragma once

#include <cfenv>
#include <cstdint>
#include <functional>

namespace samebits::detail::cpu {

/// Rounds to nearest and keeps subnormals, whatever the thread has set.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

/// As many as so many elements are worth.
int threads_for(int64_t elements);

/// Calls `run(thread, first, end)` on ranges of tasks, in the default environment. It must not
/// throw.
void share_out(int64_t tasks, int threads, const std::function<void(int, int64_t, int64_t)>& run);

}  // namespace samebits::detail::cpu
