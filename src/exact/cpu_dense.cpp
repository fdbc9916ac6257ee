// Exact dense reductions. Threads take ranges of outputs, and splits of their inputs if those are
// few.
#include <deque>

#include "exact/cpu.hpp"
#include "exact/totals.hpp"
#include "runtime/cpu/threads.hpp"

namespace samebits::detail::exact {
namespace {

using cpu::at_most;
using cpu::kRun;

// A shorter line costs less when its elements are gathered beside those of other lines.
constexpr int kShortLine = 32;
constexpr int64_t kShortestSplit = 4 * kLongestRun;

// Presents a problem's inputs as accumulator values, for one thread.
class Inputs {
 public:
  explicit Inputs(const Problem& problem)
      : problem_(problem),
        values_(problem.operation.accumulator, problem.conversion, nullptr),
        kept_(problem.geometry.kept, &Axis::in_stride),
        reduced_(problem.geometry.reduced, &Axis::in_stride),
        buffers_(1, kStripRows * kRun * problem.operation.value_bytes) {
    if (problem.map != MapKind::none) mapped_.emplace(problem, cpu::loops_for(problem.operation));
  }

  /// Values of one output, which must lie in one line.
  const char* run(int64_t output, int64_t first, int count) const {
    if (mapped_) return mapped_->read_row(output, first, count, buffers_[0]), buffers_[0];
    return read(address(output, first), problem_.geometry.reduced[0].in_stride, count, buffers_[0]);
  }

  /// A value of each of some outputs in one line. A strip's rows stay valid together.
  const char* row(int64_t output, int lanes, int64_t position) const {
    const Axis& line = problem_.geometry.kept[0];
    char* buffer = buffers_[0] + position % kStripRows * kRun * problem_.operation.value_bytes;
    if (mapped_) return mapped_->read_line(output, position, line, lanes, buffer), buffer;
    const char* from = address(output, position);
    const char* later = from + 2 * kStripRows * problem_.geometry.reduced[0].in_stride;
    for (int64_t byte = 0; line.in_stride <= 16 && byte < lanes * line.in_stride; byte += 64)
      __builtin_prefetch(later + byte);
    return read(from, line.in_stride, lanes, buffer);
  }

 private:
  const char* address(int64_t output, int64_t position) const {
    return problem_.input + kept_.offset(output) + reduced_.offset(position);
  }
  const char* read(const char* from, int64_t stride, int count, char* buffer) const {
    return values_.at(from, stride, count, buffer, 1);
  }

  const Problem& problem_;
  cpu::Values values_;
  Layout kept_, reduced_;
  cpu::Buffers buffers_;
  std::optional<cpu::MappedValues> mapped_;
};

template <class T>
class Reducer {
 public:
  explicit Reducer(const Problem& problem)
      : problem_(problem),
        line_(problem.geometry.kept[0]),
        outputs_(problem.geometry.outputs()),
        length_(problem.geometry.length()),
        state_bytes_(state_bytes(problem.conversion.requested)),
        outputs_at_(problem.geometry.kept, &Axis::out_stride),
        by_columns_(on_cpu::sums_columns(problem.geometry)) {
    if (problem.family == Family::logsumexp) {
      peaks_.resize(outputs_);
      run(peaks_of(problem, peaks_.data()), nullptr, nullptr);
    }
    if (problem.keeps_states) take_given_peaks();
  }

  void reduce() {
    const int threads = cpu::threads_for(outputs_ * length_);
    const int64_t long_rows = by_columns_ ? kRun : ceil_div(16 * kShortestSplit, length_ + 1);
    const int most_lanes = at_most(std::min(line_.extent, long_rows), kRun);
    const int64_t per_line = ceil_div(line_.extent, most_lanes);
    const int64_t ranges = outputs_ / line_.extent * per_line;
    const int64_t wanted = threads > 1 ? ceil_div<int64_t>(4 * threads, ranges) : 1;
    const int64_t split_length =
        ceil_div(ceil_div(length_ + 1, wanted), kShortestSplit) * kShortestSplit;
    const int64_t splits = std::max<int64_t>(ceil_div(length_, split_length), 1);
    const cpu::Buffers states(splits > 1 ? splits : 0, outputs_ * state_bytes_);
    const Goal goal{problem_.family, problem_.conversion.requested, has_mask(problem_.map),
                    problem_.written, problem_.settings};
    std::deque<Totals<T>> totals;
    std::deque<Inputs> inputs;
    for (int thread = 0; thread < threads; ++thread) {
      totals.emplace_back(goal, most_lanes);
      inputs.emplace_back(problem_);
    }
    // Calls `work(thread, first output, lanes, split)` between the start and the end of each range.
    const auto for_each_range = [&](int64_t splits_apart, auto work) {
      cpu::share_out(ranges * splits_apart, threads, [&](int thread, int64_t task, int64_t end) {
        for (; task < end; ++task) {
          const int64_t range = task % ranges, column = range % per_line * most_lanes;
          const int64_t output = range / per_line * line_.extent + column;
          const int lanes = at_most(line_.extent - column, most_lanes);
          totals[thread].start(lanes, peaks_.empty() ? nullptr : &peaks_[output]);
          work(thread, output, lanes, task / ranges);
        }
      });
    };

    for_each_range(splits, [&](int thread, int64_t output, int lanes, int64_t split) {
      const int64_t first = split * split_length, end = std::min(length_, first + split_length);
      by_columns_ ? add_columns(totals[thread], inputs[thread], output, lanes, first, end)
                  : add_rows(totals[thread], inputs[thread], output, lanes, first, end);
      if (splits == 1) return write(totals[thread], output, lanes);
      for (int lane = 0; lane < lanes; ++lane)
        totals[thread].store_state(lane, states[split] + (output + lane) * state_bytes_);
    });
    if (splits == 1) return;
    for_each_range(1, [&](int thread, int64_t output, int lanes, int64_t /*split*/) {
      for (int64_t split = 0; split < splits; ++split) {
        for (int lane = 0; lane < lanes; ++lane)
          totals[thread].add_state(lane, states[split] + (output + lane) * state_bytes_);
      }
      write(totals[thread], output, lanes);
    });
  }

 private:
  void take_given_peaks() {
    const cpu::DefaultFloatEnvironment environment;
    for (int64_t output = 0; output < std::ssize(peaks_); ++output) {
      StateHeader header;
      std::memcpy(&header, problem_.output + outputs_at_.offset(output), sizeof header);
      if (!(peaks_[output] <= header.peak) && !is_nan(header.peak)) {
        refuse("the shard holds " + std::to_string(peaks_[output]) + ", which is above its peak " +
               std::to_string(header.peak));
      }
      peaks_[output] = static_cast<T>(header.peak);
    }
  }

  void add_rows(Totals<T>& totals, const Inputs& inputs, int64_t output, int lanes, int64_t first,
                int64_t end) const {
    const int64_t extent = problem_.geometry.reduced[0].extent;
    // If rows interleave in memory, this takes a run of each while the cache holds it.
    const bool interleave = line_.leading_stride() < problem_.geometry.reduced[0].leading_stride();
    const int together = interleave ? lanes : 1;
    for (int top = 0; top < lanes; top += together) {
      for (int64_t position = first; position < end;) {
        const int64_t in_line = position < extent ? position : position % extent;
        const int count = at_most(std::min(extent - in_line, end - position), kLongestRun);
        for (int lane = top; lane < top + together; ++lane)
          totals.add_run(lane, inputs.run(output + lane, position, count), count);
        position += count;
      }
    }
  }

  static void add_columns(Totals<T>& totals, const Inputs& inputs, int64_t output, int lanes,
                          int64_t first, int64_t end) {
    for (int64_t position = first; position < end; position += kStripRows) {
      const int live = at_most(end - position, kStripRows);
      const char* rows[kStripRows];
      for (int i = 0; i < live; ++i) rows[i] = inputs.row(output, lanes, position + i);
      totals.add_rows(0, lanes, rows, live);
    }
  }

  void write(Totals<T>& totals, int64_t output, int lanes) const {
    const int64_t offset = outputs_at_.offset(output);
    if (problem_.keeps_states) {
      for (int lane = 0; lane < lanes; ++lane)
        totals.store_state(lane, problem_.output + offset + lane * line_.out_stride);
      return;
    }
    totals.round();
    totals.write(lanes, problem_.output + offset, line_.out_stride);
    if (const SecondOutput& second = problem_.second; second.output != nullptr)
      totals.write(lanes, second.output + offset, line_.out_stride, second.result);
  }

  const Problem& problem_;
  Axis line_;
  int64_t outputs_, length_, state_bytes_;
  Layout outputs_at_;
  bool by_columns_;
  std::vector<T> peaks_;
};

}  // namespace

bool on_cpu::sums_columns(const Geometry& geometry) {
  return folds_columns(geometry) ||
         (geometry.reduced[0].extent < kShortLine && geometry.kept[0].extent >= kShortLine);
}

void on_cpu::reduce(const Problem& problem) {
  visit_terms(problem.conversion.requested, [&]<class T>(T) { Reducer<T>(problem).reduce(); });
}

}  // namespace samebits::detail::exact
