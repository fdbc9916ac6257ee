// The routes, and which of them and of their block shapes can serve a pass.
#pragma once

#include "reduce/kernels/args.hpp"
#include "reduce/problem.hpp"

namespace samebits::detail {

enum class Route : std::uint8_t {
  rows,                // lanes along a contiguous reduced axis, in aligned packs
  misaligned_rows,     // the same at any address and length
  general_rows,        // lanes along the reduced axes, an element at a time: any strides and type
  columns,             // lanes across a contiguous kept axis, in aligned packs
  word_columns,        // the same for narrow elements whose lines are aligned to 4 bytes
  misaligned_columns,  // the same at any address and width
  general_columns,     // lanes across the kept axes, an element at a time: any strides and type
  tiles,               // any strides, gathered into shared memory in the memory's order
  panels,              // transposed matrices of narrow elements, staged in shared memory
  few_inputs,          // several outputs for each thread, of a few inputs or of one repeated
  slabs,               // dense input with few columns or short rows, staged in shared memory
  combine,             // the tree over an earlier pass's states
  spread,              // finishes each output from one such state
  chain,               // the left-to-right joins of inner_tree
  mark_pending,        // prepares states for a follower, which makes those joins during the read
};

/// How a route lays its threads out: `along` the reduced axes, `across` the kept ones, over a tile
/// `staged` in shared memory, or in a way of its `own`, which leaves no choice of block shape.
enum class Threads : std::uint8_t { along, across, staged, own };
enum class Reads : std::uint8_t { input, states, nothing };

struct RouteTraits {
  Route route;
  const char* name;
  Threads threads;
  Reads reads;
  bool packs;  // whether a load takes several elements
  int loads;   // of one thread in one step
};

inline constexpr RouteTraits kRoutes[] = {
    {Route::rows, "rows", Threads::along, Reads::input, true, 4},
    {Route::misaligned_rows, "misaligned_rows", Threads::along, Reads::input, true, 4},
    {Route::general_rows, "general_rows", Threads::along, Reads::input, false, 8},
    {Route::columns, "columns", Threads::across, Reads::input, true, 8},
    {Route::word_columns, "word_columns", Threads::across, Reads::input, true, 8},
    {Route::misaligned_columns, "misaligned_columns", Threads::across, Reads::input, true, 4},
    {Route::general_columns, "general_columns", Threads::across, Reads::input, false, 8},
    {Route::tiles, "tiles", Threads::own, Reads::input, false, 8},
    {Route::panels, "panels", Threads::own, Reads::input, false, 8},
    {Route::few_inputs, "few_inputs", Threads::own, Reads::input, false, 8},
    {Route::slabs, "slabs", Threads::staged, Reads::input, false, 32},
    {Route::combine, "combine", Threads::along, Reads::states, false, 8},
    {Route::spread, "spread", Threads::own, Reads::states, false, 8},
    {Route::chain, "chain", Threads::own, Reads::states, false, 8},
    {Route::mark_pending, "mark_pending", Threads::own, Reads::nothing, false, 8},
};
static_assert(std::ranges::all_of(kRoutes, [](const RouteTraits& traits) {
  return &traits == &kRoutes[static_cast<int>(traits.route)];
}));

constexpr const RouteTraits& traits_of(Route route) { return kRoutes[static_cast<int>(route)]; }
constexpr const char* name_of(Route route) { return traits_of(route).name; }
constexpr bool is_rows(Route route) { return traits_of(route).threads == Threads::along; }
constexpr bool is_columns(Route route) { return traits_of(route).threads == Threads::across; }
constexpr bool shapes_itself(Route route) { return traits_of(route).threads == Threads::own; }
constexpr bool reads_states(Route route) { return traits_of(route).reads == Reads::states; }
constexpr int loads_per_step(Route route) { return traits_of(route).loads; }

/// The elements in one load. A column lane holds a state for each, so wide states narrow it.
constexpr int pack_width(Route route, int element_bytes, int state_bytes) {
  if (!traits_of(route).packs) return 1;
  const int full = std::max((route == Route::word_columns ? 4 : kPackBytes) / element_bytes, 1);
  return is_rows(route) ? full
                        : std::min(full, static_cast<int>(std::bit_floor(96U / state_bytes)));
}

/// Whether the route has a kernel for an operation and a stored type.
bool has_kernel(Route route, const OperationInfo& operation, Conversion conversion);

/// The size of the widest operand's elements, by which a pass is planned.
int element_bytes(const Problem& problem);

/// For a map: whether an operand is broadcast along the axis that the route's packs lie along.
bool repeats_in_packs(Route route, const Problem& problem, int operand);

/// A block of x by y threads.
///   rows:    x threads fold one split of a row in `steps` steps; a block holds y such teams.
///   columns: x packs side by side; each has a team of y threads that fold `steps` strips each.
///   slabs:   `steps` batches of x outputs; each has a team of y threads that fold a strip each.
struct Shape {
  int x;
  int y;
  int steps;
};

/// Choices that tests and tuning make for the pass that reads the input. None changes a result.
/// A choice that cannot serve the problem is an error.
struct Forced {
  std::optional<Route> route;
  std::optional<Shape> shape;
};

/// A plan with short splits must read at least this many input bytes for each byte of scratch.
inline constexpr int kInputPerScratch = 8;

/// One pass's input on one route, reduced to the numbers that decide its shape.
struct Work {
  Route route;
  int element_bytes;
  int state_bytes;
  int64_t outputs;
  int64_t length;
  int64_t line_outputs;  // the extent of the innermost kept axis; for slabs, a slab's columns

  Work(Route route, const Geometry& geometry, int element_bytes, int state_bytes);

  int width() const { return pack_width(route, element_bytes, state_bytes); }
  int loads() const { return loads_per_step(route); }
  int64_t bytes() const { return outputs * length * element_bytes; }
  int64_t line_packs() const { return ceil_div(line_outputs, is_columns(route) ? width() : 1); }
  int64_t packs() const { return outputs / line_outputs * line_packs(); }

  int64_t split_length(Shape shape) const;
  int64_t splits(Shape shape) const {
    return std::max<int64_t>(1, ceil_div(length, split_length(shape)));
  }
  int64_t shared_bytes(Shape shape) const;
  bool fits(Shape shape) const;
};

/// Whether there are several reduced axes and the innermost spans less than a sector. Lanes along
/// it would then use only a fraction of each sector that they read.
bool has_sub_sector_lines(const PerAxis<Axis>& reduced);

bool can_serve(Route route, const Problem& problem);

}  // namespace samebits::detail
