// A validated scan, with its axes merged.
#pragma once

#include "core/axes.hpp"
#include "ops/lookup.hpp"
#include "samebits/scan.hpp"

namespace samebits::detail {

/// In the order of Scan.
inline constexpr const char* kScanNames[] = {"cumsum", "cumprod", "logcumsumexp", "cummax",
                                             "cummin"};

struct ScanProblem {
  const char* name;
  OperationInfo operation;
  Conversion conversion;
  DType written;  // one of the operation's Outputs
  Settings settings;
  Device device;
  const char* input;
  char* output;
  Axis scanned;
  /// Sorted by input stride. There is at least one.
  PerAxis<Axis> kept;

  int64_t elements() const { return element_count(kept) * scanned.extent; }

  /// Makes the scan start at the axis's end, as that of a gradient does.
  void reverse();
};

/// How far apart an axis's neighbours lie, in the input and the output together.
inline int64_t reach(const Axis& axis) {
  return std::abs(axis.in_stride) + std::abs(axis.out_stride);
}

ScanProblem make_scan(Scan scan, const View& x, int64_t axis, const MutableView& out,
                      std::optional<DType> dtype);

}  // namespace samebits::detail
