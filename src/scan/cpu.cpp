// Runs a scan on the CPU, and reads its input once.
//
// A line is taken in steps of equal length: a run of one line, or one position of many lines. The
// inputs before step s are covered by one subtree for each binary digit of s that is 1. So step 11,
// which is 1011 in binary, joins the totals of the steps 10, 8 to 9 and 0 to 7 before itself, in
// that order. After the first two joins its own last state is the total of the steps 8 to 11, and
// takes their place.
#include "scan/cpu.hpp"

#include <cstdlib>
#include <vector>

#include "ops/cpu/fold.hpp"
#include "runtime/cpu/threads.hpp"
#include "scan/cpu_loops.hpp"

namespace samebits::detail::cpu {
namespace {

// The most states of a step. A power of two, so that a run is a subtree.
constexpr int kStep = 1024;
// Shorter lines would leave most lanes of a run idle.
constexpr int kShortLine = 24;

// What follows a run in memory is the next run, of its own line or of the next.
void prefetch_run(const char* first, int64_t stride, int count) {
  if (stride <= 0 || stride > 16) return;
  for (int64_t byte = 0; byte < count * stride; byte += 64) __builtin_prefetch(first + byte, 0, 2);
}

// One thread's memory, and the steps that it runs.
class Scanner {
 public:
  /// A step has up to `lanes` states, and a total has `total_lanes`.
  Scanner(const ScanProblem& problem, int lanes, int total_lanes, int64_t steps)
      : problem_(problem),
        loops_(loops_for(problem.operation)),
        scan_loops_(scan_loops_for(problem.operation)),
        read_(reader_for(problem.operation.accumulator, problem.conversion)),
        lanes_(whole_granules(lanes)),
        total_lanes_(whole_granules(total_lanes)),
        values_(1, lanes_ * loops_.value_bytes),
        states_(1, lanes_ * loops_.state_bytes),
        totals_(std::bit_width<uint64_t>(steps) + 1, total_lanes_ * loops_.state_bytes) {
    // The loops compute on the lanes past a count too, where stray subnormals would slow them.
    std::fill_n(values(), lanes_ * loops_.value_bytes, 0);
    std::fill(totals_[0], totals_[std::bit_width<uint64_t>(steps) + 1], 0);
  }

  void scan_line(const char* input, char* output) {
    const Axis& axis = problem_.scanned;
    for (int64_t first = 0; first < axis.extent; first += kStep) {
      const int count = at_most(axis.extent - first, kStep);
      read_(input + first * axis.in_stride, axis.in_stride, count, values());
      prefetch_run(input + (first + count) * axis.in_stride, axis.in_stride, count);
      scan_loops_.scan_run(values(), count, problem_.settings, states());
      join_earlier_steps(first / kStep, scan_loops_.prepend_one, count, count - 1);
      write(count, output + first * axis.out_stride, axis.out_stride);
    }
  }

  void scan_side_by_side(const char* input, char* output, int lines) {
    const Axis &axis = problem_.scanned, &across = problem_.kept[0];
    for (int64_t step = 0; step < axis.extent; ++step) {
      read_(input + step * axis.in_stride, across.in_stride, lines, values());
      scan_loops_.load(values(), lines, problem_.settings, states());
      join_earlier_steps(step, scan_loops_.prepend_each, lines, 0);
      write(lines, output + step * axis.out_stride, across.out_stride);
    }
  }

 private:
  char* values() const { return values_[0]; }
  Planes states() const { return {states_[0], lanes_}; }
  Planes total(int level) const { return {totals_[level], total_lanes_}; }

  // The states from `first_of_total` on are the step's own total.
  void join_earlier_steps(uint64_t step, decltype(ScanLoops::prepend_one) prepend, int count,
                          int first_of_total) {
    const auto keep_total = [&](int level) {
      loops_.copy(states() + first_of_total, total(level), count - first_of_total, 0);
    };
    if (problem_.operation.any_order) {
      // One running total gives the same result.
      if (step > 0) prepend(total(0), states(), count);
      return keep_total(0);
    }
    const int merged = std::countr_one(step);
    for (int level = 0; level < merged; ++level) prepend(total(level), states(), count);
    keep_total(merged);
    for (uint64_t digits = step & (step + 1); digits != 0; digits &= digits - 1)
      prepend(total(std::countr_zero(digits)), states(), count);
  }

  void write(int count, char* to, int64_t stride) {
    write_results(loops_, states(), count, problem_.written, problem_.settings, to, stride);
  }

  const ScanProblem& problem_;
  const LoopTable& loops_;
  ScanLoops scan_loops_;
  Reader read_;
  int64_t lanes_, total_lanes_;
  Buffers values_, states_, totals_;
};

// How many lines a task takes side by side.
int lines_side_by_side(const ScanProblem& problem, int threads) {
  const Axis& across = problem.kept[0];
  // Far-apart elements each take a cache line, which must last until the next step.
  const int64_t apart = std::max(std::abs(across.in_stride), std::abs(across.out_stride));
  const int most = apart > 16 ? kStep / 8 : kStep;
  const int64_t others = element_count(problem.kept) / across.extent;
  const int64_t pieces =
      std::max(ceil_div(across.extent, most), ceil_div<int64_t>(threads, others));
  return static_cast<int>(whole_granules(ceil_div(across.extent, pieces)));
}

}  // namespace

bool scans_side_by_side(const ScanProblem& problem) {
  const Axis &scanned = problem.scanned, &across = problem.kept[0];
  if (scanned.extent < kShortLine) return across.extent > scanned.extent;
  return across.extent >= kGranule && reach(across) < reach(scanned);
}

void scan(const ScanProblem& problem) {
  const bool side_by_side = scans_side_by_side(problem);
  const int64_t length = problem.scanned.extent, across = problem.kept[0].extent;
  const int most_threads = threads_for(problem.elements());
  const int lines = side_by_side ? lines_side_by_side(problem, most_threads)
                                 : static_cast<int>(ceil_div<int64_t>(kStep, length));
  const int64_t tasks = element_count(problem.kept) / across * ceil_div(across, lines);
  const int threads = at_most(tasks, most_threads);
  const int lanes = side_by_side ? lines : at_most(length, kStep);
  std::vector<Scanner> scanners;
  scanners.reserve(threads);
  for (int thread = 0; thread < threads; ++thread)
    scanners.emplace_back(problem, lanes, side_by_side ? lines : 1,
                          side_by_side ? length : length / kStep);

  share_out(tasks, threads, [&](int thread, int64_t first, int64_t end) {
    for (int64_t task = first; task < end; ++task) {
      const char* input = problem.input;
      char* output = problem.output;
      int64_t rest = task;
      const auto move_along = [&](const Axis& axis, int taken) {
        const int64_t count = ceil_div(axis.extent, taken), place = rest % count * taken;
        rest /= count;
        input += place * axis.in_stride;
        output += place * axis.out_stride;
        return at_most(axis.extent - place, taken);
      };
      const int own_lines = move_along(problem.kept[0], lines);
      for (int axis = 1; axis < problem.kept.size(); ++axis) move_along(problem.kept[axis], 1);
      if (side_by_side) {
        scanners[thread].scan_side_by_side(input, output, own_lines);
        continue;
      }
      for (int64_t line = 0; line < own_lines; ++line) {
        scanners[thread].scan_line(input + line * problem.kept[0].in_stride,
                                   output + line * problem.kept[0].out_stride);
      }
    }
  });
}

}  // namespace samebits::detail::cpu
