// The exact sums of real terms, for a few hundred outputs at a time.
//
// Each sum is a pair of doubles, which vector code can update, and a wide sum for what the pair
// loses. Most data never touches the wide sum.
#pragma once

#include <bitset>

#include "exact/cpu_loops.hpp"
#include "exact/kernels/wide_sum.hpp"
#include "ops/cpu/fold.hpp"

namespace samebits::detail::exact {

/// The most terms that one call adds to one sum.
inline constexpr int kLongestRun = 1024;

/// For one thread. T is the type of the terms.
template <class T>
class Sums {
 public:
  /// For up to cpu::kRun lanes.
  explicit Sums(int most_lanes);

  void start(int lanes);
  void add_run(int lane, const T* terms, int count);
  /// Adds up to kStripRows rows, each with a term for the lanes from `first` on.
  void add_rows(int first, int lanes, const T* const* rows, int live);

  /// Moves all of a lane's sum into its wide sum.
  WideSum<T>& widened(int lane);
  /// Ends the sums. Each is rounded as in pair.hpp, after a division by its count if there are any.
  void round(const double* counts, int lanes, double* results);

 private:
  WideSum<T>& wide(int lane, double size = kInfinity<double>);
  double rounded_by_pair(int lane, const double* counts) const;
  void add(int lane, double term);
  template <class Term>
  void add_row(int first, int lanes, const Term* terms, const Loops<Term>& loops);

  Loops<T> loops_;
  Loops<double> of_doubles_;
  double high_[cpu::kRun], low_[cpu::kRun], lost_[cpu::kRun], rest_[kLongestRun];
  std::bitset<cpu::kRun> is_wide_;
  double wide_sizes_[cpu::kRun];  // bounds on the magnitudes of the wide sums
  std::unique_ptr<WideSum<T>[]> wide_;
};

}  // namespace samebits::detail::exact
