// Plans the route `tiles`, which reorders inputs in shared memory when the contract's order does
// not follow the memory, as in the sum of a whole transposed 1001 x 1001 matrix. The planner
// chooses where neighbouring lanes read and how long windows and splits are. See
// kernels/tile_indexing.hpp.
#pragma once

#include "reduce/plan.hpp"

namespace samebits::detail {

/// Whether the problem is within reach of the route's 32-bit arithmetic.
bool fits_tiles(const Problem& problem);

/// Whether the axis with the smallest stride is an outer reduced one, as in a transposed sum.
bool runs_across_memory(const Geometry& geometry);

TileIndexing choose_tile_indexing(const Problem& problem);

/// Sets the pass's grid, and makes its three layouts take a team's number: `kept` gives the offset
/// of its output's inputs, `reduced` its window's first position, and `written` its offset in the
/// sink. The argument `written` has the kept axes with the sink's strides as `out_stride`.
void lay_out_teams(const Problem& problem, const PerAxis<Axis>& written, Pass& pass);

}  // namespace samebits::detail
