// The choice of routes and rewrites. It affects speed alone.
#pragma once

#include "reduce/routes.hpp"
#include "reduce/strided/rewrites.hpp"

namespace samebits::detail {

/// A route, and the details that it needs.
struct Choice {
  Route route;
  std::optional<Tiling> tiling = {};
  std::optional<Paneling> paneling = {};
  std::optional<PerAxis<Axis>> kept = {};  // in another order, for few_inputs
};

Choice choose_route(const Problem& problem);

/// For a route that can serve the problem.
Choice choice_of(Route route, const Problem& problem);

/// The best of the routes that take a block shape.
Route choose_shaped_route(const Problem& problem);

/// Whether it pays to fold the outputs in the input's order, each once, and then to write them out:
/// if they repeat along broadcast axes, or if the output's layout cuts the input's lines to scraps.
bool should_fold_apart(const Problem& problem);

/// The route that folds one round's subtrees, if that spares enough of the work.
std::optional<Route> route_for_rounds(const Problem& problem, const Rounds& rounds);

/// Whether the result of `as_subtree_columns` is better than the chosen route for the original.
bool subtree_columns_beat(Route chosen, const Problem& subtrees);

/// Whether the chains of inner_tree are so few and long that they should overlap the read.
bool should_follow(int64_t outputs, int64_t parts);

}  // namespace samebits::detail
