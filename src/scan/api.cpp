#include "scan/api.hpp"

#include "scan/cpu.hpp"

namespace samebits {
namespace detail {

void solve(const ScanProblem& problem) {
  if (problem.elements() > 0) cpu::scan(problem);
}

std::string describe(const ScanProblem& problem) {
  return std::string(problem.name) + ": lines " + std::to_string(element_count(problem.kept)) +
         ", length " + std::to_string(problem.scanned.extent) + "\nroute " +
         (cpu::scans_side_by_side(problem) ? "cpu_scan_columns" : "cpu_scan_rows");
}

}  // namespace detail

void scan(Scan scan, const View& x, std::int64_t axis, const MutableView& out,
          const Options& options) {
  detail::solve(detail::make_scan(scan, x, axis, out, options.dtype));
}

}  // namespace samebits
