// What an exact reduction gathers for its outputs: it turns values into terms, adds them, and
// writes results or states.
#pragma once

#include <vector>

#include "exact/sums.hpp"
#include "ops/operands.hpp"

namespace samebits::detail::exact {

/// What is reduced, and how it ends.
struct Goal {
  Family family;    // a kind of sum, or logsumexp
  DType requested;  // what each input is converted to
  bool masked;      // the values are `Selected`
  DType written;
  Settings settings;
};

/// Calls `visitor` with a value of the type of the terms.
template <class Visitor>
void visit_terms(DType requested, Visitor visitor) {
  real_part(accumulator_of(requested)) == DType::float32 ? visitor(float{}) : visitor(double{});
}

/// For one thread, and up to cpu::kRun outputs at a time. Values are of the accumulator's type.
template <class T>
class alignas(cpu::kFalseSharingBytes) Totals {
 public:
  Totals(const Goal& goal, int most_lanes);

  /// Logsumexp needs each lane's peak before its values, unless only states are added.
  void start(int lanes, const T* peaks = nullptr);
  /// Up to kLongestRun values of one output.
  void add_run(int lane, const char* values, int count);
  /// Up to kStripRows rows, each with a value for the lanes from `first` on.
  void add_rows(int first, int lanes, const char* const* rows, int live);
  void add_state(int lane, const char* state);

  void store_state(int lane, char* state);
  /// Comes once, between the last addition and `write`.
  void round();
  void write(int lanes, char* to, int64_t stride) {
    write(lanes, to, stride, goal_.settings.result);
  }
  void write(int lanes, char* to, int64_t stride, Result result);

 private:
  struct Terms {
    const T *first, *second;
    const std::uint8_t* counts;  // null if all count
  };
  Terms terms_of(const char* values, int count, int place, const T* peaks, int peak_step);
  bool has_peaks() const { return goal_.family == Family::logsumexp; }

  Goal goal_;
  Loops<T> loops_;
  Splitting<T> splitting_;
  bool has_second_, may_skip_;
  cpu::Reader narrow_;
  const cpu::LoopTable& finishing_;
  std::vector<Sums<T>> sums_;  // the real part, and perhaps the imaginary one
  int lanes_ = 0;
  // Doubles hold counts exactly, and are what a mean divides by.
  double counts_[cpu::kRun], rounded_[cpu::kRun];
  // Two planes: the results of the two parts, or the peaks and totals of logsumexp.
  T planes_[2][cpu::kRun];
  T first_[kStripRows * cpu::kRun], second_[kStripRows * cpu::kRun];
  std::uint8_t counted_[kLongestRun];
};

}  // namespace samebits::detail::exact
