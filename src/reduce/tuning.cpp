// The thresholds here were chosen by timing forced routes.
#include "reduce/tuning.hpp"

#include <cstdlib>

#include "reduce/shapes.hpp"
#include "reduce/strided/panels.hpp"
#include "reduce/strided/tiles.hpp"

namespace samebits::detail {
namespace {

// Fewer elements than this make too few tiles to fill a GPU.
constexpr int64_t kTileElements = 1 << 19;
// With fewer outputs than this, the GPU can give each a thread of its own in one wave.
constexpr int64_t kManyOutputs = 1 << 16;

int64_t input_bytes(const Problem& problem) {
  return problem.geometry.outputs() * problem.geometry.length() *
         size_of(problem.conversion.stored);
}

// The row routes pad a short row to a power of two of lanes. Slabs do not.
bool rows_waste_lanes(const Problem& problem, int element_bytes, bool aligned) {
  const int64_t bytes = problem.geometry.length() * element_bytes;
  const int padded = std::max(ceil_pow2(bytes, 4096), kPackBytes * loads_per_step(Route::rows));
  if (problem.geometry.outputs() * bytes <= (bytes < 64 ? kSmallBytes / 8 : kSmallBytes)) {
    return false;
  }
  if (!aligned) return bytes * 10 < int64_t{padded} * 9;
  // Slabs pay for each element, so they lose on narrow ones.
  return bytes < 32 || (element_bytes >= 4 && bytes * 10 < int64_t{padded} * 7);
}

bool slabs_keep_scratch_small(const Problem& problem) {
  const Work work(Route::slabs, problem.geometry, size_of(problem.conversion.stored),
                  problem.operation.state_bytes);
  return work.state_bytes <= 8 || scratch_is_small(work, work.splits(choose_shape(work, 1)));
}

// Whether the scratch for `splits` states of each output is acceptable. The limit follows the
// memory that the input occupies, which for a broadcast or overlapping view is far less than its
// size.
bool can_afford(const Problem& problem, int64_t splits) {
  const auto memory = static_cast<int64_t>(problem.input_range.end - problem.input_range.begin);
  return problem.geometry.outputs() * splits * problem.operation.state_bytes <=
         std::max(memory / (kInputPerScratch - 1), input_bytes(problem) / 1000) + (1 << 20);
}

bool tiles_keep_scratch_small(const Problem& problem, const TileIndexing& indexing) {
  const Work work(Route::tiles, problem.geometry, size_of(problem.conversion.stored),
                  problem.operation.state_bytes);
  const int64_t splits = ceil_div(work.length, int64_t{1} << indexing.split_bits);
  return splits == 1 || (can_afford(problem, splits) &&
                         (runs_across_memory(problem.geometry) || scratch_is_small(work, splits)));
}

// A route that loads whole packs, if one suits.
std::optional<Route> packed_route(const Problem& problem) {
  const Geometry& geometry = problem.geometry;
  const Axis across = geometry.kept[0];
  const Axis along = geometry.reduced[0];
  const int element = size_of(problem.conversion.stored);
  const auto serves = [&](Route route) { return can_serve(route, problem); };

  if (along.in_stride == element) {
    const bool aligned = serves(Route::rows);
    if (rows_waste_lanes(problem, element, aligned) && serves(Route::slabs)) return Route::slabs;
    if (aligned) return Route::rows;
    if (serves(Route::misaligned_rows)) return Route::misaligned_rows;
  } else if (across.in_stride == element) {
    const bool aligned = serves(Route::columns);
    const int64_t line_bytes = across.extent * element;
    if (line_bytes <= (aligned ? kPackBytes : 128) && serves(Route::slabs) &&
        slabs_keep_scratch_small(problem)) {
      return Route::slabs;
    }
    if (aligned) return Route::columns;
    // Packs save work for each element and each output. Single elements start sooner.
    const bool large = input_bytes(problem) > kSmallBytes / 2;
    if (large && geometry.length() >= 32 && serves(Route::word_columns)) return Route::word_columns;
    const bool packs_pay = geometry.length() < 32 || (large && element < 8);
    if (packs_pay && line_bytes >= 32 && serves(Route::misaligned_columns)) {
      return Route::misaligned_columns;
    }
  }
  return {};
}

Route general_route(const Geometry& geometry) {
  const int64_t across = std::abs(geometry.kept[0].leading_stride());
  const auto& reduced = geometry.reduced;
  // If the innermost reduced axis is shorter than a sector, a warp along the reduced axes mostly
  // steps by the next axis's stride, so compare with that one.
  const bool short_lines = has_sub_sector_lines(reduced) && geometry.kept[0].extent >= 8;
  const bool across_is_nearer =
      across != 0 && across < std::abs(reduced[short_lines ? 1 : 0].leading_stride());
  const bool nothing_along = geometry.length() < 4 && geometry.outputs() > 1;
  return across_is_nearer || nothing_along ? Route::general_columns : Route::general_rows;
}

// Whether `route` would waste most of each sector that it reads, or spend more than `tiles` does on
// each element's address.
bool tiles_beat(Route route, const Problem& problem) {
  const auto& [kept, reduced] = problem.geometry;
  const int64_t length = problem.geometry.length();
  if (length < 64 || length * problem.geometry.outputs() < kTileElements) return false;
  if (route == Route::rows) {
    const bool one_by_one = reduced.size() > 1 && reduced[0].in_stride == kPackBytes;
    return one_by_one || has_sub_sector_lines(reduced);
  }
  if (route == Route::general_rows) return reduced.size() > 1 || problem.operation.value_bytes == 4;
  return route == Route::general_columns &&
         (runs_across_memory(problem.geometry) || kept[0].extent < 16 ||
          reduced[0].in_stride < kept[0].in_stride);
}

// Panels have short splits, so they need one pass more than tiles with long splits do. Only a large
// input makes up for that.
bool panels_beat(const Problem& problem, const PanelIndexing& indexing, const Choice& other) {
  const int64_t inputs = indexing.panel_matrices * indexing.panel_rows * indexing.panel_columns;
  const bool long_splits = other.tile_indexing &&
                           other.tile_indexing->arrangement != Lanes::down_lines &&
                           other.tile_indexing->arrangement != Lanes::across_teams;
  const int64_t row_bytes = indexing.columns * indexing.element;
  const bool fills_sectors =
      row_bytes >= std::min<int64_t>(2 * kSectorBytes, indexing.row_stride / 2);
  return fills_sectors && inputs >= 2400 && bank_conflicts(indexing) <= 4 &&
         (!long_splits || input_bytes(problem) > 3 * kSmallBytes);
}

Choice choose_strided_route(const Problem& problem, Route shaped) {
  Choice choice{shaped};
  if (can_serve(Route::tiles, problem)) {
    const Choice tiles = choice_of(Route::tiles, problem);
    if (tiles_keep_scratch_small(problem, *tiles.tile_indexing)) choice = tiles;
  }
  if (can_serve(Route::panels, problem) &&
      can_afford(problem, ceil_div(problem.geometry.length(), kPanelSplit))) {
    const Choice panels = choice_of(Route::panels, problem);
    if (panels_beat(problem, *panels.panel_indexing, choice)) choice = panels;
  }
  return choice;
}

// If the input's lines are short, a block covers several, and its scattered writes fill whole
// sectors anyway. A long patch scatters the reads instead, which pays only with one or two inputs
// for each output.
std::optional<PerAxis<Axis>> interleaving_that_pays(const Problem& problem) {
  const Axis line = problem.geometry.kept[0];
  if (line.extent * size_of(problem.conversion.stored) <= 2 * kCacheLine) return {};
  const auto kept = interleaved_outputs(problem);
  return kept && ((*kept)[0].extent <= kLongestPatch || problem.geometry.length() <= 2)
             ? kept
             : std::nullopt;
}

}  // namespace

Route choose_shaped_route(const Problem& problem) {
  if (problem.map != MapKind::none) {
    const Route general = general_route(problem.geometry);
    const Route packed = is_rows(general) ? Route::rows : Route::columns;
    return can_serve(packed, problem) ? packed : general;
  }
  return packed_route(problem).value_or(general_route(problem.geometry));
}

Choice choice_of(Route route, const Problem& problem) {
  if (route == Route::tiles)
    return {.route = route, .tile_indexing = choose_tile_indexing(problem)};
  if (route == Route::panels)
    return {.route = route, .panel_indexing = choose_panel_indexing(problem)};
  if (route == Route::few_inputs) return {.route = route, .kept = interleaving_that_pays(problem)};
  return {route};
}

Choice choose_route(const Problem& problem) {
  const Geometry& geometry = problem.geometry;
  const Route route = choose_shaped_route(problem);
  const bool repeated = geometry.length() > kFewInputs;
  if ((repeated || geometry.outputs() >= kManyOutputs) && can_serve(Route::few_inputs, problem)) {
    Choice few = choice_of(Route::few_inputs, problem);
    if (repeated || few.kept || is_rows(route) || route == Route::general_columns) return few;
  }
  return tiles_beat(route, problem) ? choose_strided_route(problem, route) : Choice{route};
}

bool should_fold_then_spread(const Problem& problem) {
  const auto& [kept, reduced] = problem.geometry;
  const int element = size_of(problem.conversion.stored);
  const int64_t row_bytes = problem.geometry.length() * element;
  const int state = problem.operation.state_bytes;
  if (input_bytes(problem) <= kSmallBytes || is_repeated(reduced)) return false;
  const Axis last = kept[kept.size() - 1];
  const bool many_inputs = problem.geometry.length() > kFewInputs;
  if (last.in_stride == 0 && last.extent > 1) {
    const bool few_states = problem.geometry.outputs() / last.extent * state <= 1 << 20;
    return row_bytes >= std::max(64, kInputPerScratch * state) ||
           (many_inputs && few_states && last.extent >= 8);
  }

  // Lines shorter than a sector are read an element at a time. For narrow elements that costs more
  // than writing and reading the states does.
  if (element >= 8 || !loads_packs(problem.operation, problem.conversion) || !many_inputs ||
      row_bytes < 6 * state || !can_afford(problem, 1)) {
    return false;
  }
  int64_t line = element;
  for (const Axis& axis : kept) {
    if (axis.in_stride != line) break;
    line *= axis.extent;
  }
  return kept[0].extent * element < kSectorBytes && line >= kCacheLine;
}

std::optional<Route> route_for_rounds(const Problem& problem, const Rounds& rounds) {
  const Geometry& geometry = problem.geometry;
  const int64_t copies = geometry.reduced[geometry.reduced.size() - 1].extent;
  // The general routes load one element at a time, so narrow elements need a larger saving to pay.
  const int64_t least_saving = std::max(2, kPackBytes / size_of(problem.conversion.stored));
  if (copies < least_saving * rounds.distinct || input_bytes(problem) <= 2 * kSmallBytes) return {};
  const int64_t round_length = geometry.length() / copies * rounds.distinct;
  if (!can_afford(problem, ceil_div(round_length, Rounds::kSplit))) return {};
  return geometry.kept[0].extent < kWarpSize ? Route::general_rows : general_route(geometry);
}

bool split_columns_beat(Route chosen, const Problem& split_columns) {
  // So few inputs are read sooner than a second pass starts.
  const bool tiny = split_columns.geometry.outputs() * split_columns.geometry.length() <= 4096;
  if (chosen != Route::tiles && chosen != Route::panels) {
    return chosen != Route::few_inputs && !tiny;
  }
  // Columns load whole packs straight into registers. That wins if their lanes are well used.
  const int element = size_of(split_columns.conversion.stored);
  const bool roomy = split_columns.geometry.length() >= std::max(16, 64 / element) &&
                     split_columns.geometry.kept[0].extent * element >= 64;
  return roomy || (element < 8 && packed_route(split_columns) == Route::slabs);
}

bool should_follow(int64_t outputs, int64_t splits) { return outputs <= 16 && splits >= 512; }

}  // namespace samebits::detail
