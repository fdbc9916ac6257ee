// Compiles the loops of exact sums once for each instruction set.
#include "exact/cpu_loops.hpp"

#include <algorithm>
#include <bit>

#include "ops/cpu/planes.hpp"
#include "ops/formulas/softmax.hpp"
#include "ops/pair.hpp"
#include "runtime/cpu/targets.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "exact/cpu_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::exact::HWY_NAMESPACE {
namespace {

template <class T, class Value, bool HasMask>
void split(const char* values, int count, Splitting<T> how, T* first, T* second,
           std::uint8_t* counts) {
  SAMEBITS_LANES
  for (int64_t i = 0; i < count; ++i) {
    Selected<Value> x;
    if constexpr (HasMask) {
      x = cpu::value_at<Selected<Value>>(values, i);
    } else {
      x = {cpu::value_at<Value>(values, i), 1};
    }
    const bool is_kept = (x.chosen != 0) & !(how.skips_nan & is_nan(x.value));
    counts[i] = is_kept;
    if constexpr (kIsComplex<Value>) {
      first[i] = pick(is_kept, x.value.re, 0);
      second[i] = pick(is_kept, x.value.im, 0);
    } else if constexpr (std::is_integral_v<Value>) {
      const auto upper = static_cast<uint32_t>(x.value >> 32);
      const T whole = how.is_signed ? T(static_cast<std::int32_t>(upper)) : T(upper);
      first[i] = pick(is_kept, T(static_cast<uint32_t>(x.value)), 0);
      second[i] = pick(is_kept, whole * 0x1p32, 0);
    } else {
      first[i] = pick(is_kept, x.value, how.skipped);
    }
  }
}

template <class T>
void exponentials(const T* x, const T* peaks, int peak_step, int count, T* terms) {
  const T shared = peaks[0];
  SAMEBITS_LANES
  for (int64_t i = 0; i < count; ++i)
    terms[i] = exp_decay(gap_between(x[i], peak_step == 0 ? shared : peaks[i]));
}

template <class T>
SAMEBITS_SHARED BitsOf<T> size_bits(T x) {
  return bit_cast<BitsOf<T>>(x) & ~BitsOf<T>{0} >> 1;
}

template <class T>
bool add_to_pairs(const T* terms, int lanes, double* high, double* low, double* lost) {
  uint64_t any = 0;
  SAMEBITS_LANES
  for (int64_t i = 0; i < lanes; ++i) {
    lost[i] = add_to_pair(high[i], low[i], terms[i]);
    any |= size_bits(lost[i]);
  }
  return any != 0;
}

// A sum of 2^bits floats fits a double if their exponents are close. Zeros have none: taking one
// from each magnitude, as the caller has for `least`, makes theirs the largest.
SAMEBITS_SHARED bool fits_a_double(uint32_t most, uint32_t least, int bits) {
  const auto upper = static_cast<int>(most >> 23), lower = static_cast<int>(least >> 23);
  return (upper < 255) & (upper - lower + 24 + bits <= 53);
}

// In the sums that follow no addition rounds, so the compiler may take them in any order.
double plain_sum(const float* terms, int count) {
  double sum = 0;
  uint32_t most = 0, least = ~0U;
#pragma omp simd reduction(+ : sum) reduction(max : most) reduction(min : least)
  for (int i = 0; i < count; ++i) {
    const uint32_t size = size_bits(terms[i]);
    sum += terms[i];
    most = size > most ? size : most;
    least = size - 1 < least ? size - 1 : least;
  }
  return fits_a_double(most, least, std::bit_width<unsigned>(count - 1)) ? sum : kNan<double>;
}

bool plain_sums(const float* const* given, int lanes, double* sums) {
  const float* rows[kStripRows];
  std::copy_n(given, kStripRows, rows);
  uint32_t fits = 1;
  SAMEBITS_LANES
  for (int64_t i = 0; i < lanes; ++i) {
    double sum = 0;
    uint32_t most = 0, least = ~0U;
#pragma GCC unroll 8
    for (const float* row : rows) {
      const uint32_t size = size_bits(row[i]);
      sum += row[i];
      most = size > most ? size : most;
      least = size - 1 < least ? size - 1 : least;
    }
    sums[i] = sum;
    fits &= fits_a_double(most, least, std::countr_zero<unsigned>(kStripRows));
  }
  return fits != 0;
}

template <class T>
double peak(const T* terms, int count) {
  BitsOf<T> most = 0;
  for (int i = 0; i < count; ++i) most = size_bits(terms[i]) > most ? size_bits(terms[i]) : most;
  return bit_cast<T>(most);
}

template <class T>
Extraction extract(const T* terms, int count, double anchor, double* rest) {
  double sum = 0, most = 0;
#pragma omp simd reduction(+ : sum) reduction(max : most)
  for (int i = 0; i < count; ++i) {
    const double upper = (anchor + terms[i]) - anchor, lower = terms[i] - upper;
    const double size = std::abs(lower);
    rest[i] = lower;
    sum += upper;
    most = size > most ? size : most;
  }
  return {sum, most};
}

template <class T>
void round(const double* high, const double* low, const double* counts, int lanes,
           double* results) {
  SAMEBITS_LANES
  for (int64_t i = 0; i < lanes; ++i) {
    results[i] = counts == nullptr ? rounded_sum<T>(high[i], low[i])
                                   : rounded_quotient<T>(high[i], low[i], counts[i]);
  }
}

template <class T, class... Values>
Loops<T> loops_among(DType accumulator, bool masked) {
  Loops<T> loops{nullptr,    exponentials<T>, add_to_pairs<T>, plain_sum,
                 plain_sums, peak<T>,         extract<T>,      round<T>};
  visit_type(Types<Values...>{}, accumulator, [&]<class Value>(Value) {
    loops.split = masked ? split<T, Value, true> : split<T, Value, false>;
  });
  return loops;
}

Loops<float> find_floats(DType accumulator, bool masked) {
  return loops_among<float, float, Complex64>(accumulator, masked);
}
Loops<double> find_doubles(DType accumulator, bool masked) {
  return loops_among<double, double, Complex128, uint64_t>(accumulator, masked);
}

}  // namespace
}  // namespace samebits::detail::exact::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::exact {

template <>
Loops<float> loops_for(DType accumulator, bool masked) {
  Loops<float> (*const versions[])(DType, bool) = SAMEBITS_VERSIONS(find_floats);
  return versions[cpu::current_target()](accumulator, masked);
}

template <>
Loops<double> loops_for(DType accumulator, bool masked) {
  Loops<double> (*const versions[])(DType, bool) = SAMEBITS_VERSIONS(find_doubles);
  return versions[cpu::current_target()](accumulator, masked);
}

}  // namespace samebits::detail::exact
#endif
