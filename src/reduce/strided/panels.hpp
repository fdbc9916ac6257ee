// Plans the route `panels`.
#pragma once

#include "reduce/plan.hpp"

namespace samebits::detail {

/// Whether the inputs are transposed matrices within reach of the route's 32-bit arithmetic.
bool fits_panels(const Problem& problem);

Paneling choose_paneling(const Problem& problem);

/// The turns that the shared memory takes for the loads of a warp's lanes that read one way.
int bank_conflicts(const Paneling& paneling);

/// Sets the grid of a pass that has its paneling.
void lay_out_panels(const Problem& problem, Pass& pass);

}  // namespace samebits::detail
