// The loops of exact sums, compiled for each instruction set. None reads or writes past its count.
#pragma once

#include "ops/cpu/loops.hpp"

namespace samebits::detail::exact {

using cpu::kStripRows;

/// The upper bits of some terms, summed exactly, and the largest magnitude of what is left.
struct Extraction {
  double sum, peak;
};

/// How accumulator values become terms. A complex value or an integer makes two.
template <class T>
struct Splitting {
  bool skips_nan, is_signed;
  T skipped;  // the term of a value that does not count
};

/// T is the type of the terms.
template <class T>
struct Loops {
  /// Writes each value's terms, and whether it counts.
  void (*split)(const char* values, int count, Splitting<T> how, T* first, T* second,
                std::uint8_t* counts);
  /// `exp(x - peak)`. `peak_step` is 0 for one peak, or 1 for a peak in each lane.
  void (*exponentials)(const T* x, const T* peaks, int peak_step, int count, T* terms);

  /// Adds a term to each pair, as `add_to_pair` does. Returns whether any has lost something.
  bool (*add_to_pairs)(const T* terms, int lanes, double* high, double* low, double* lost);
  /// The plain sum of floats in a double, or NaN if that may have rounded.
  double (*plain_sum)(const float* terms, int count);
  /// The same for each lane of kStripRows rows. Returns false if any may have rounded.
  bool (*plain_sums)(const float* const* rows, int lanes, double* sums);

  /// The largest magnitude, or NaN.
  double (*peak)(const T* terms, int count);
  /// Takes from each term the bits that survive an addition to `anchor`, and writes the rest.
  Extraction (*extract)(const T* terms, int count, double anchor, double* rest);

  /// `rounded_sum` of each pair, or with `counts` its `rounded_quotient`.
  void (*round)(const double* high, const double* low, const double* counts, int lanes,
                double* results);
};

/// For the instruction set in use. `split` reads values of `accumulator`, beside a mask if
/// `masked`.
template <class T>
Loops<T> loops_for(DType accumulator, bool masked = false);
template <>
Loops<float> loops_for(DType accumulator, bool masked);
template <>
Loops<double> loops_for(DType accumulator, bool masked);

}  // namespace samebits::detail::exact
