#pragma once

#include "ops/operation.hpp"
#include "scatter/kernels/index.hpp"

namespace samebits::detail {

inline constexpr int kAtomicThreads = 512;

struct AtomicArgs {
  const uint64_t* verdict;  // of `check_index`; without one, a bad entry fails an assertion
  const char* source;
  char* output;
  Settings settings;
  Index index;
  Layout positions;
  Layout slots;
};

}  // namespace samebits::detail
