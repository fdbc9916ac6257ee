// Scans, whose element i has the bits of the reduction of the first i + 1 inputs. docs/scans.md is
// their manual.
#pragma once

#include "samebits/samebits.hpp"

namespace samebits {

enum class Scan : std::uint8_t { cumsum, cumprod, logcumsumexp, cummax, cummin };

/// The reduction that gives each element: sum, prod, logsumexp, amax or amin.
Reduction reduction_of(Scan scan);

/// `out` has the shape of `x` and the `result_dtype` of that reduction, and may be `x` itself. Of
/// the options, only `dtype`, `stream` and `allocator` apply.
void scan(Scan scan, const View& x, std::int64_t axis, const MutableView& out,
          const Options& options = {});

}  // namespace samebits
