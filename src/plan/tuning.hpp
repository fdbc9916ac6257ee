// The choices that affect speed alone.
#pragma once

#include "plan/routes.hpp"

namespace samebits::detail {

Route choose_route(const Problem& problem);

/// The best of the routes that take a block shape.
Route choose_shaped_route(const Problem& problem);

/// Whether outputs repeat along broadcast axes so often that it pays to fold each once.
bool should_fold_once(const Problem& problem);

/// Whether the problem that transposed.hpp makes is better than the chosen route for the original.
bool subtree_columns_beat(Route chosen, const Problem& subtrees);

/// A shape that `work.fits`.
Shape choose_shape(const Work& work, int multiprocessors);

/// Whether the chains of inner_tree are so few and long that they should overlap the read.
bool should_follow(int64_t outputs, int64_t parts);

}  // namespace samebits::detail
