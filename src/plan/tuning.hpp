// The choices that affect speed alone.
#pragma once

#include "plan/routes.hpp"

namespace samebits::detail {

Route choose_route(const Problem& problem);

/// A shape that `work.fits`.
Shape choose_shape(const Work& work, int multiprocessors);

/// How many of the `left` blocks of an inner_tree to read before chaining them.
int64_t choose_slice(int64_t left, int64_t outputs);

}  // namespace samebits::detail
