// The choice of routes and rewrites. It affects speed alone.
#pragma once

#include "reduce/routes.hpp"
#include "reduce/strided/rewrites.hpp"

namespace samebits::detail {

/// A route, and the details that it needs.
struct Choice {
  Route route;
  std::optional<TileIndexing> tile_indexing = {};
  std::optional<PanelIndexing> panel_indexing = {};
  std::optional<PerAxis<Axis>> kept = {};  // in another order, for few_inputs
};

Choice choose_route(const Problem& problem);

/// For a route that can serve the problem.
Choice choice_of(Route route, const Problem& problem);

/// The best of the routes that take a block shape.
Route choose_shaped_route(const Problem& problem);

/// Whether it pays to fold each distinct output to a state in the input's order, and let the route
/// `spread` write the results. It can if outputs repeat along a broadcast axis, or if the output's
/// layout keeps contiguous input axes from merging and so leaves lines shorter than a sector.
bool should_fold_then_spread(const Problem& problem);

/// The route that folds one round's splits, if that spares enough of the work.
std::optional<Route> route_for_rounds(const Problem& problem, const Rounds& rounds);

/// Whether the result of `as_split_columns` is better than the chosen route for the original.
bool split_columns_beat(Route chosen, const Problem& split_columns);

/// Whether the chains of inner_tree are so few and long that they should overlap the read.
bool should_follow(int64_t outputs, int64_t splits);

}  // namespace samebits::detail
