// Plans the one launch of a scan on a GPU. Pure host code.
#pragma once

#include "scan/kernels/args.hpp"
#include "scan/problem.hpp"

namespace samebits::detail {

enum class ScanRoute : std::uint8_t { short_rows, rows, columns };

/// The routes' names, which are their kernels' too.
inline constexpr const char* kScanRouteNames[] = {"scan_short_rows", "scan_rows", "scan_columns"};

struct ScanPlan {
  ScanRoute route;
  int width;  // the elements of a pack
  int loads;  // the packs of a thread
  bool reverses_packs;
  int64_t blocks;
  int shared_bytes;
  int64_t board_bytes;
  ScanArgs args;  // `board` is set at launch
};

/// For a problem with at least one element.
ScanPlan plan_scan(const ScanProblem& problem);

}  // namespace samebits::detail
