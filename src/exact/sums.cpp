#include "exact/sums.hpp"

#include <utility>

#include "ops/pair.hpp"

namespace samebits::detail::exact {
namespace {

// Fewer terms than this are not worth a vector loop.
constexpr int kFewTerms = 4;
// An extraction takes about 42 bits. Floats need seven at most, but doubles might need fifty.
template <class T>
constexpr int kMostExtractions = std::is_same_v<T, float> ? 8 : 4;

constexpr float kZeros[cpu::kRun] = {};

}  // namespace

template <class T>
Sums<T>::Sums(int most_lanes)
    : loops_(loops_for<T>(kDTypeOf<T>)),
      of_doubles_(loops_for<double>(DType::float64)),
      wide_(std::make_unique_for_overwrite<WideSum<T>[]>(most_lanes)) {}

template <class T>
void Sums<T>::start(int lanes) {
  std::fill_n(high_, lanes, 0);
  std::fill_n(low_, lanes, 0);
  is_wide_.reset();
}

// The caller is about to add something of up to `size`.
template <class T>
WideSum<T>& Sums<T>::wide(int lane, double size) {
  if (!is_wide_[lane]) {
    wide_[lane].clear();
    wide_sizes_[lane] = 0;
    is_wide_[lane] = true;
  }
  wide_sizes_[lane] += size;
  return wide_[lane];
}

template <class T>
void Sums<T>::add(int lane, double term) {
  const double lost = add_to_pair(high_[lane], low_[lane], term);
  if (lost != 0) wide(lane, std::abs(lost)).add(lost);
}

// The extraction is that of Rump, Ogita and Oishi. Beside an anchor that is far enough above the
// terms, their upper bits are all multiples of one unit, and add up without rounding.
template <class T>
void Sums<T>::add_run(int lane, const T* terms, int count) {
  if (count <= kFewTerms) {
    for (int i = 0; i < count; ++i) add(lane, terms[i]);
    return;
  }
  if constexpr (std::is_same_v<T, float>) {
    if (const double sum = loops_.plain_sum(terms, count); !is_nan(sum)) return add(lane, sum);
  }
  const auto add_slowly = [&](const auto* rest) {
    WideSum<T>& sum = wide(lane);
    for (int i = 0; i < count; ++i) sum.add(rest[i]);
  };
  double peak = loops_.peak(terms, count);
  for (int done = 0; peak != 0; ++done) {
    const uint64_t field = (bit_cast<uint64_t>(peak) >> 52) + 1 + std::bit_width<unsigned>(count);
    if (field >= 0x7FE || done == kMostExtractions<T>)
      return done == 0 ? add_slowly(terms) : add_slowly(rest_);
    const auto anchor = bit_cast<double>(field << 52);
    const Extraction taken = done == 0 ? loops_.extract(terms, count, anchor, rest_)
                                       : of_doubles_.extract(rest_, count, anchor, rest_);
    add(lane, taken.sum);
    peak = taken.peak;
  }
}

template <class T>
template <class Term>
void Sums<T>::add_row(int first, int lanes, const Term* terms, const Loops<Term>& loops) {
  if (lanes <= kFewTerms) {
    for (int i = 0; i < lanes; ++i) add(first + i, terms[i]);
  } else if (loops.add_to_pairs(terms, lanes, high_ + first, low_ + first, lost_)) {
    for (int i = 0; i < lanes; ++i) {
      if (lost_[i] != 0) wide(first + i, std::abs(lost_[i])).add(lost_[i]);
    }
  }
}

template <class T>
void Sums<T>::add_rows(int first, int lanes, const T* const* rows, int live) {
  if constexpr (std::is_same_v<T, float>) {
    if (live > 1 && lanes > kFewTerms) {
      const float* strip[kStripRows];
      for (int i = 0; i < kStripRows; ++i) strip[i] = i < live ? rows[i] : kZeros;
      if (loops_.plain_sums(strip, lanes, rest_)) return add_row(first, lanes, rest_, of_doubles_);
      // Once a good share of the pairs have lost something, they only cost time.
      if (4 * static_cast<int>(is_wide_.count()) > first + lanes) {
        for (int i = 0; i < lanes; ++i)
          wide(first + i).add_each(live, [&](int row) { return rows[row][i]; });
        return;
      }
    }
  }
  for (int i = 0; i < live; ++i) add_row(first, lanes, rows[i], loops_);
}

template <class T>
WideSum<T>& Sums<T>::widened(int lane) {
  WideSum<T>& sum = wide(lane);
  sum.add(std::exchange(high_[lane], 0));
  sum.add(std::exchange(low_[lane], 0));
  return sum;
}

// A wide sum is mostly too small to change the rounding. This gives NaN if it might.
template <class T>
double Sums<T>::rounded_by_pair(int lane, const double* counts) const {
  const auto rounded = [&](double low) {
    return counts == nullptr ? rounded_sum<T>(high_[lane], low)
                             : rounded_quotient<T>(high_[lane], low, counts[lane]);
  };
  const double doubt = 2 * wide_sizes_[lane] + std::abs(low_[lane]) * 0x1p-50;
  const double least = rounded(low_[lane] - doubt);
  return least == rounded(low_[lane] + doubt) ? least : kNan<double>;
}

template <class T>
void Sums<T>::round(const double* counts, int lanes, double* results) {
  loops_.round(high_, low_, counts, lanes, results);
  if (counts == nullptr && is_wide_.none()) return;
  for (int lane = 0; lane < lanes; ++lane) {
    if (is_wide_[lane]) results[lane] = rounded_by_pair(lane, counts);
    if (is_nan(results[lane]))
      results[lane] =
          widened(lane).quotient(counts == nullptr ? 1 : static_cast<int64_t>(counts[lane]));
  }
}

template class Sums<float>;
template class Sums<double>;

}  // namespace samebits::detail::exact
