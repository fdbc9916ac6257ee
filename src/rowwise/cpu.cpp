// A row-wise operation on the CPU takes two passes: a reduction finds the factors of each row, and
// then the epilogue is applied to every element.
#include "rowwise/cpu.hpp"

#include "ops/cpu/fold.hpp"
#include "runtime/cpu/threads.hpp"

namespace samebits::detail::cpu {
namespace {

// Scales runs of up to kRun lanes: along a row, or across rows that are neighbours in memory.
class RunScaler {
 public:
  RunScaler(const RowwiseProblem& problem, const char* factors)
      : problem_(problem),
        accumulator_(problem.factors.written),
        values_(accumulator_, problem.factors.conversion,
                reinterpret_cast<const char*>(problem.factors.input_range.end)),
        copy_values_(reader_for(accumulator_, {accumulator_, accumulator_})),
        scale_(scaler_for(problem.kind, accumulator_)),
        factors_(factors),
        inputs_(problem.rows, &Axis::in_stride),
        outputs_(problem.rows, &Axis::out_stride),
        weights_(1, (problem.weight.data != nullptr ? problem.along.extent : kRun) *
                        size_of(accumulator_)) {
    const Weight& weight = problem.weight;
    const float one = 1;
    if (weight.data == nullptr) {
      reader_for(accumulator_, {DType::float32, accumulator_})(reinterpret_cast<const char*>(&one),
                                                               0, kRun, weights_[0]);
      return;
    }
    const Reader read = reader_for(accumulator_, {weight.dtype, accumulator_});
    const DefaultFloatEnvironment environment;
    for (int64_t first = 0; first < problem.along.extent; first += kRun) {
      read(weight.data + first * weight.stride, weight.stride,
           at_most(problem.along.extent - first, kRun), weights_at(first));
    }
  }

  /// Scales the positions from `first` up to `end`. With `across`, the lanes are the `rows` rows
  /// from `row` on. Otherwise they lie along the one row.
  void scale(int64_t row, int rows, bool across, int64_t first, int64_t end) const {
    const Axis along = problem_.along;
    const Axis lanes = across ? problem_.rows[0] : along;
    const int64_t bytes = size_of(accumulator_);
    const int written = size_of(problem_.written);
    alignas(64) char buffers[5][kRun * sizeof(double)];
    auto& [values, factors, peaks, weights, results] = buffers;
    const int most = across ? rows : at_most(end - first, kRun);
    const bool weighted = problem_.kind == RowwiseKind::rms_norm;
    copy_values_(factors_ + 2 * row * bytes, across ? 2 * bytes : 0, most, factors);
    if (!weighted)
      copy_values_(factors_ + (2 * row + 1) * bytes, across ? 2 * bytes : 0, most, peaks);
    const char* from = problem_.input + inputs_.offset(row);
    char* to = problem_.output + outputs_.offset(row);
    const bool direct = lanes.out_stride == written &&
                        (reinterpret_cast<std::uintptr_t>(to) | along.out_stride) % written == 0;
    for (int64_t position = first; position < end; position += across ? 1 : kRun) {
      const int count = across ? rows : at_most(end - position, kRun);
      char* output = to + position * along.out_stride;
      if (weighted && across) copy_values_(weights_at(position), 0, count, weights);
      const ScaledRun run{
          values_.at(from + position * along.in_stride, lanes.in_stride, count, values), factors,
          peaks, across ? weights : weights_at(position)};
      scale_(run, count, problem_.written, direct ? output : results);
      if (!direct) write_run(results, written, count, output, lanes.out_stride);
    }
  }

 private:
  char* weights_at(int64_t position) const {
    return weights_[0] + (problem_.weight.data != nullptr ? position * size_of(accumulator_) : 0);
  }

  const RowwiseProblem& problem_;
  DType accumulator_;
  Values values_;
  Reader copy_values_;
  Scaler scale_;
  const char* factors_;
  Layout inputs_;
  Layout outputs_;
  Buffers weights_;
};

}  // namespace

void normalize(const RowwiseProblem& problem) {
  const int64_t rows = element_count(problem.rows);
  if (rows == 0) return;
  const Buffers factors(1, rows * problem.factor_bytes());
  Problem reduction = problem.factors;
  place_factors(reduction, factors[0]);
  run(reduction, nullptr, nullptr);

  const RunScaler scaler(problem, factors[0]);
  const bool across = folds_columns(reduction.geometry);
  const int64_t length = problem.along.extent;
  const int64_t line = across ? problem.rows[0].extent : 1;
  const int64_t per_line = ceil_div(line, kRun);
  const int64_t task_length = across ? kRun : 16 * kRun;
  const int64_t tasks_along = ceil_div(length, task_length);
  share_out(rows / line * per_line * tasks_along, threads_for(rows * length),
            [&](int /*thread*/, int64_t task, int64_t end) {
              for (; task < end; ++task) {
                const int64_t row_run = task / tasks_along;
                const int64_t first = task % tasks_along * task_length;
                const int64_t column = row_run % per_line * kRun;
                scaler.scale(row_run / per_line * line + column, at_most(line - column, kRun),
                             across, first, std::min(length, first + task_length));
              }
            });
}

}  // namespace samebits::detail::cpu
