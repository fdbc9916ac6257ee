// Reductions whose result scales their own input. docs/formulas.md defines them.
#pragma once

#include "samebits/samebits.hpp"

namespace samebits {

// `out` has the shape of `x`, and its dtype unless `options.dtype` names another. It may be `x`
// itself. Of the options, only `dtype`, `stream` and `allocator` apply.

void softmax(const View& x, std::int64_t axis, const MutableView& out, const Options& options = {});
void log_softmax(const View& x, std::int64_t axis, const MutableView& out,
                 const Options& options = {});

/// Over the last axis. `weight` has that axis alone, and any real floating-point dtype.
void rms_norm(const View& x, const std::optional<View>& weight, double eps, const MutableView& out,
              const Options& options = {});

}  // namespace samebits
