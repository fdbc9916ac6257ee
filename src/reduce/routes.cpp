#include "reduce/routes.hpp"

#include <cstdlib>
#include <limits>

#include "reduce/strided/panels.hpp"
#include "reduce/strided/tiles.hpp"

namespace samebits::detail {
namespace {

bool is_power_of_two(int n) { return std::has_single_bit(static_cast<unsigned>(n)); }

// Whether every line of an operand along the innermost of `along` is made of whole, aligned packs.
bool lines_are_aligned(const Problem& problem, const PerAxis<Axis>& along,
                       const PerAxis<Axis>& across, int pack_bytes, int operand = 0) {
  const Stride stride = kOperandStrides[operand];
  const uint64_t bits = reinterpret_cast<std::uintptr_t>(problem.operand(operand).data) |
                        stride_bits(along, 1, stride) | stride_bits(across, 0, stride) |
                        along[0].extent * (along[0].*stride);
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

// A map loads packs where each operand is either contiguous and aligned, or broadcast, along them.
bool can_map_packs(Route route, const Problem& problem) {
  if (route != Route::rows && (route != Route::columns || !output_is_aligned(problem)))
    return false;
  const auto& [kept, reduced] = problem.geometry;
  const PerAxis<Axis>& along = is_rows(route) ? reduced : kept;
  const int width = pack_width(route, element_bytes(problem), problem.operation.state_bytes);
  bool any_contiguous = false;
  for (int operand = 0; operand < operand_count(problem.map); ++operand) {
    const Conversion conversion = problem.operand(operand).conversion;
    const int element = size_of(conversion.stored);
    if (!input_is_aligned(problem, element, operand) ||
        !(is_mask(problem.map, operand) || loads_packs(problem.operation, conversion)))
      return false;
    if (repeats_in_packs(route, problem, operand)) continue;
    if (along[0].*kOperandStrides[operand] != element ||
        !lines_are_aligned(problem, along, is_rows(route) ? kept : reduced, width * element,
                           operand)) {
      return false;
    }
    any_contiguous = true;
  }
  return any_contiguous;
}

}  // namespace

bool has_kernel(Route route, const OperationInfo& operation, Conversion conversion) {
  if (route == Route::general_rows || route == Route::general_columns) return true;
  if (!loads_packs(operation, conversion)) return false;
  const int element = size_of(conversion.stored);
  switch (route) {
    case Route::panels:
      // Wide states would take too much scratch for its short splits. Where any order will do,
      // nothing is transposed.
      return element == 2 && operation.state_bytes <= 8 && !operation.any_order;
    case Route::word_columns:
      return element < 4;
    // Wide elements load well one by one.
    case Route::misaligned_rows:
      return element < 8;
    case Route::misaligned_columns:
    case Route::slabs:
      return element < kPackBytes;
    default:
      return true;
  }
}

int element_bytes(const Problem& problem) {
  const int first = size_of(problem.conversion.stored);
  return multiplies(problem.map) ? std::max(first, size_of(problem.others[0].conversion.stored))
                                 : first;
}

bool repeats_in_packs(Route route, const Problem& problem, int operand) {
  const Axis& line = is_rows(route) ? problem.geometry.reduced[0] : problem.geometry.kept[0];
  return line.*kOperandStrides[operand] == 0;
}

bool has_sub_sector_lines(const PerAxis<Axis>& reduced) {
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

int64_t Work::split_length(Shape shape) const {
  if (route == Route::slabs) return int64_t{shape.y} * loads();
  return int64_t{is_rows(route) ? shape.x * width() : shape.y} * loads() * shape.steps;
}

int64_t Work::shared_bytes(Shape shape) const {
  if (is_rows(route)) return int64_t{shape.x} / kWarpSize * shape.y * shape.steps * state_bytes;
  const int64_t level = int64_t{shape.x} * shape.y * width() * state_bytes;
  const int for_team = shape.y > 1 ? 1 : 0;
  if (is_columns(route)) {
    return level * std::max(for_team, std::countr_zero<unsigned>(shape.steps));
  }
  const int64_t tile =
      std::min(length, split_length(shape)) * shape.x * shape.steps * element_bytes;
  return tile > kMaxSharedBytes ? tile : staged_bytes(static_cast<int>(tile)) + level * for_team;
}

bool Work::fits(Shape shape) const {
  const auto [x, y, steps] = shape;
  if (shapes_itself(route)) return false;
  if (x < 1 || y < 1 || int64_t{x} * y > kMaxThreads || !is_power_of_two(steps)) return false;
  if (shared_bytes(shape) > kMaxSharedBytes) return false;
  const bool whole = splits(shape) == 1;
  if (is_rows(route)) {
    if (x < kWarpSize) return is_power_of_two(x) && steps == 1 && x * y % kWarpSize == 0;
    return x % kWarpSize == 0 && x / kWarpSize * int64_t{steps} <= kMaxBurstsInSplit &&
           (whole || is_power_of_two(x));
  }
  if (!whole && !is_power_of_two(y)) return false;
  if (is_columns(route)) return true;
  return whole ? x % line_outputs == 0 : x == line_outputs && steps == 1;
}

bool can_serve(Route route, const Problem& problem) {
  if (route == Route::general_rows || route == Route::general_columns) return true;
  if (problem.map != MapKind::none) return can_map_packs(route, problem);
  const auto& [kept, reduced] = problem.geometry;
  const int element = size_of(problem.conversion.stored);
  if (!has_kernel(route, problem.operation, problem.conversion) ||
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
    case Route::word_columns:
    case Route::misaligned_columns:
      return kept[0].in_stride == element && output_is_aligned(problem) &&
             (route == Route::misaligned_columns ||
              lines_are_aligned(problem, kept, reduced, pack));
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
