#include "scan/api.hpp"

#include "core/validation.hpp"
#include "scan/cpu.hpp"
#include "scan/gpu.hpp"
#include "scan/gpu_plan.hpp"

namespace samebits {
namespace detail {
namespace {

std::string route_of(const ScanProblem& problem) {
  if (is_cpu(problem.device))
    return cpu::scans_side_by_side(problem) ? "cpu_scan_columns" : "cpu_scan_rows";
  if (problem.elements() == 0) return "none";
  const ScanPlan plan = plan_scan(problem);
  return kScanRouteNames[static_cast<int>(plan.route)] +
         (": width " + std::to_string(plan.width) + ", tiles " + std::to_string(plan.args.tiles) +
          ", scratch " + std::to_string(plan.board_bytes));
}

}  // namespace

void solve(const ScanProblem& problem, Stream stream, Allocator* allocator) {
  if (problem.elements() == 0) return;
  is_cpu(problem.device) ? cpu::scan(problem) : cuda::scan(problem, stream, allocator);
}

std::string describe(const ScanProblem& problem) {
  return std::string(problem.name) + ": lines " + std::to_string(element_count(problem.kept)) +
         ", length " + std::to_string(problem.scanned.extent) + "\nroute " + route_of(problem);
}

}  // namespace detail

void scan(Scan scan, const View& x, std::int64_t axis, const MutableView& out,
          const Options& options) {
  detail::solve(detail::make_scan(scan, x, axis, out, options.dtype), options.stream,
                options.allocator);
}

}  // namespace samebits
