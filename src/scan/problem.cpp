#include "scan/problem.hpp"

#include "core/validation.hpp"
#include "ops/recipes.hpp"

namespace samebits {

Reduction reduction_of(Scan scan) {
  constexpr Reduction kReductions[] = {Reduction::sum, Reduction::prod, Reduction::logsumexp,
                                       Reduction::amax, Reduction::amin};
  if (static_cast<std::size_t>(scan) >= std::size(kReductions)) detail::refuse("unknown scan");
  return kReductions[static_cast<int>(scan)];
}

namespace detail {

void ScanProblem::reverse() {
  if (elements() == 0) return;
  input += (scanned.extent - 1) * scanned.in_stride;
  output += (scanned.extent - 1) * scanned.out_stride;
  scanned = {scanned.extent, -scanned.in_stride, -scanned.out_stride};
}

ScanProblem make_scan(Scan scan, const View& x, int64_t axis, const MutableView& out,
                      std::optional<DType> dtype) {
  const Reduction reduction = reduction_of(scan);
  const char* name = kScanNames[static_cast<int>(scan)];
  const ByteRange range = checked_range(x, "the input");
  const int scanned_axis = checked_axis(axis, x.shape.size());
  const DType requested = requested_dtype(reduction, x.dtype, dtype);
  check_output(out, x.shape, result_dtype(reduction, x.dtype, dtype), x.device);
  check_in_place_or_apart(x, range, out, checked_range(out, "out"));

  Axis scanned(1, 0, 0);
  PerAxis<Axis> kept;
  for (int a = 0; a < x.shape.size(); ++a) {
    const Axis own(x.shape[a], x.byte_strides[a], out.byte_strides[a]);
    if (a == scanned_axis) {
      scanned = own;
    } else {
      kept.push_back(own);
    }
  }
  // The strides of an empty array mean nothing and have not been checked.
  if (range.begin == range.end) kept = {{0, 0, 0}};
  sort_by_memory(kept);
  const Recipe recipe = recipe_for(reduction);
  return {.name = name,
          .operation = find_operation(recipe.family_for(requested, scanned.extent), requested),
          .conversion = conversion_of(x.dtype, requested),
          .written = without_sign(out.dtype),
          .settings = settings_for(recipe, requested, scanned.extent, {}),
          .device = x.device,
          .input = static_cast<const char*>(x.data),
          .output = static_cast<char*>(out.data),
          .scanned = scanned,
          .kept = merged(kept, "kept")};
}

}  // namespace detail
}  // namespace samebits
