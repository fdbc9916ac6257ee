// Plans the route `tiles`.
#pragma once

#include "reduce/plan.hpp"

namespace samebits::detail {

/// Whether the problem is within reach of the route's 32-bit arithmetic.
bool fits_tiles(const Problem& problem);

/// Whether lanes would best lie across an outer reduced axis.
bool runs_across_memory(const Geometry& geometry);

Tiling choose_tiling(const Problem& problem);

/// Sets the pass's grid, and makes its layouts map a team to its row, its window's origin and its
/// sink. `written` has the kept axes with the sink's strides as `out_stride`.
void lay_out_teams(const Problem& problem, const PerAxis<Axis>& written, Pass& pass);

}  // namespace samebits::detail
