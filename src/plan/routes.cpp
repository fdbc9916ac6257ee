#include "plan/routes.hpp"

#include <cstdlib>
#include <limits>

#include "plan/panels.hpp"
#include "plan/tiles.hpp"

namespace samebits::detail {
namespace {

bool is_power_of_two(int n) { return std::has_single_bit(static_cast<unsigned>(n)); }

// Whether every line along the innermost of `along` is made of whole, aligned packs.
bool lines_are_aligned(const Problem& problem, const PerAxis<Axis>& along,
                       const PerAxis<Axis>& across, int pack_bytes) {
  const uint64_t bits = reinterpret_cast<std::uintptr_t>(problem.input) | stride_bits(along, 1) |
                        stride_bits(across, 0) | along[0].extent * along[0].in_stride;
  return bits % pack_bytes == 0;
}

bool output_is_aligned(const Problem& problem) {
  const uint64_t bits = reinterpret_cast<std::uintptr_t>(problem.output) |
                        stride_bits(problem.geometry.kept, 0, &Axis::out_stride);
  return bits % size_of(problem.written) == 0;
}

int64_t slab_columns(const Geometry& geometry, int element_bytes) {
  return geometry.kept[0].in_stride == element_bytes ? geometry.kept[0].extent : 1;
}

// Whether the input is a row-major array of slabs, rows and columns, reduced over its rows.
bool is_dense(const Geometry& geometry, int element_bytes) {
  const int64_t columns = slab_columns(geometry, element_bytes);
  const Axis rows = geometry.reduced[0];
  const int slab_axis = columns > 1 ? 1 : 0;
  if (geometry.reduced.size() > 1 || geometry.kept.size() > slab_axis + 1) return false;
  return rows.in_stride == columns * element_bytes &&
         (geometry.outputs() == columns ||
          geometry.kept[slab_axis].in_stride == rows.extent * rows.in_stride);
}

}  // namespace

uint64_t stride_bits(const PerAxis<Axis>& axes, int first, int64_t Axis::*stride) {
  uint64_t bits = 0;
  for (int i = first; i < axes.size(); ++i) bits |= static_cast<uint64_t>(axes[i].*stride);
  return bits;
}

bool is_repeated(const PerAxis<Axis>& axes) { return stride_bits(axes, 0) == 0; }

bool has_scrap_lines(const PerAxis<Axis>& reduced) {
  const int64_t line_bytes = reduced[0].extent * std::abs(reduced[0].in_stride);
  return reduced.size() > 1 && line_bytes > 0 && line_bytes < kSectorBytes;
}

Work::Work(Route route, const Geometry& geometry, int element_bytes, int state_bytes)
    : route(route),
      element_bytes(element_bytes),
      state_bytes(state_bytes),
      outputs(geometry.outputs()),
      length(geometry.length()),
      line_outputs(route == Route::slabs ? slab_columns(geometry, element_bytes)
                                         : geometry.kept[0].extent) {}

int64_t Work::part_length(Shape shape) const {
  if (route == Route::slabs) return int64_t{shape.y} * loads();
  return int64_t{is_rows(route) ? shape.x * width() : shape.y} * loads() * shape.steps;
}

int64_t Work::shared_bytes(Shape shape) const {
  if (is_rows(route)) return int64_t{shape.x} / kWarpSize * shape.y * shape.steps * state_bytes;
  const int64_t level = int64_t{shape.x} * shape.y * width() * state_bytes;
  const int for_groups = shape.y > 1 ? 1 : 0;
  if (is_columns(route)) {
    return level * std::max(for_groups, std::countr_zero<unsigned>(shape.steps));
  }
  const int64_t tile = std::min(length, part_length(shape)) * shape.x * shape.steps * element_bytes;
  return tile > kMaxSharedBytes ? tile : staged_bytes(static_cast<int>(tile)) + level * for_groups;
}

bool Work::fits(Shape shape) const {
  const auto [x, y, steps] = shape;
  if (shapes_itself(route)) return false;
  if (x < 1 || y < 1 || int64_t{x} * y > kMaxThreads || !is_power_of_two(steps)) return false;
  if (shared_bytes(shape) > kMaxSharedBytes) return false;
  const bool whole = parts(shape) == 1;
  if (is_rows(route)) {
    if (x < kWarpSize) return is_power_of_two(x) && steps == 1 && x * y % kWarpSize == 0;
    return x % kWarpSize == 0 && x / kWarpSize * int64_t{steps} <= kMaxTilesInPart &&
           (whole || is_power_of_two(x));
  }
  if (!whole && !is_power_of_two(y)) return false;
  if (is_columns(route)) return true;
  return whole ? x % line_outputs == 0 : x == line_outputs && steps == 1;
}

bool input_is_aligned(const Problem& problem, int bytes) {
  const uint64_t bits = reinterpret_cast<std::uintptr_t>(problem.input) |
                        stride_bits(problem.geometry.kept, 0) |
                        stride_bits(problem.geometry.reduced, 0);
  return bits % bytes == 0;
}

Source input_source(const Problem& problem) {
  return {.data = problem.input,
          .end = reinterpret_cast<const char*>(problem.input_range.end),
          .plain = !problem.conversion.narrows() &&
                   input_is_aligned(problem, size_of(problem.conversion.stored)),
          .conversion = problem.conversion};
}

int64_t checked_blocks(int64_t blocks) {
  if (blocks >= std::numeric_limits<int>::max()) {
    throw std::invalid_argument("the input needs more than the GPU's limit of 2^31 blocks");
  }
  return blocks;
}

bool can_serve(Route route, const Problem& problem) {
  if (route == Route::general_rows || route == Route::general_columns) return true;
  const auto& [kept, reduced] = problem.geometry;
  const int element = size_of(problem.conversion.stored);
  if (!problem.operation.tuned ||
      !is_compiled(route, element, problem.operation.state_bytes, problem.operation.any_order) ||
      !input_is_aligned(problem, element)) {
    return false;
  }
  const int pack = element * pack_width(route, element, problem.operation.state_bytes);
  switch (route) {
    case Route::rows:
      return reduced[0].in_stride == element && lines_are_aligned(problem, reduced, kept, pack);
    case Route::misaligned_rows:
      return reduced[0].in_stride == element && reduced.size() == 1;
    case Route::columns:
    case Route::misaligned_columns:
      return kept[0].in_stride == element && output_is_aligned(problem) &&
             (route != Route::columns || lines_are_aligned(problem, kept, reduced, pack));
    case Route::tiles:
      return fits_tiles(problem);
    case Route::panels:
      return fits_panels(problem);
    case Route::few_inputs:
      return problem.geometry.length() <= kFewInputs || (!problem.chained && is_repeated(reduced));
    case Route::slabs:
      return is_dense(problem.geometry, element) &&
             slab_columns(problem.geometry, element) <= kWarpSize;
    default:
      return false;
  }
}

}  // namespace samebits::detail
