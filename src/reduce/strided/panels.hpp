// Plans the route `panels`, which copies rectangles of a transposed matrix of 2-byte elements to
// shared memory and folds down their columns, as in the sum of a whole transposed 3002 x 3002
// float16 matrix. See kernels/panel_indexing.hpp.
#pragma once

#include "reduce/plan.hpp"

namespace samebits::detail {

/// Whether the inputs are transposed matrices within reach of the route's 32-bit arithmetic.
bool fits_panels(const Problem& problem);

PanelIndexing choose_panel_indexing(const Problem& problem);

/// Estimates how many ways a warp's loads from a panel conflict in the banks; 1 means no conflict.
int bank_conflicts(const PanelIndexing& indexing);

/// Sets the grid and the shared memory of a pass whose `panel_indexing` is set.
void lay_out_panels(const Problem& problem, Pass& pass);

}  // namespace samebits::detail
