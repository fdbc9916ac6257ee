#include "exact/totals.hpp"

#include <numeric>

#include "exact/api.hpp"

namespace samebits::detail::exact {

int state_bytes(DType requested) {
  int bytes = sizeof(StateHeader);
  visit_terms(requested, [&]<class T>(T) {
    bytes += WideSum<T>::kStoredBytes * (is_complex(requested) ? 2 : 1);
  });
  return bytes;
}

template <class T>
Totals<T>::Totals(const Goal& goal, int most_lanes)
    : goal_(goal),
      loops_(loops_for<T>(accumulator_of(goal.requested), goal.masked)),
      splitting_{goal.family == Family::nansum || goal.family == Family::nanmean,
                 goal.settings.signed_input, has_peaks() ? -kInfinity<T> : 0},
      has_second_(!is_real(goal.requested)),
      may_skip_(goal.masked || splitting_.skips_nan),
      // This is the one rounding of a half result.
      narrow_(cpu::reader_for(
          kDTypeOf<T>,
          {DType::float64, is_half(goal.written) && !has_peaks() ? goal.written : kDTypeOf<T>})),
      finishing_(cpu::loops_for(
          find_operation(has_peaks() ? Family::logsumexp : Family::sum, kDTypeOf<T>))) {
  sums_.reserve(2);
  for (int part = 0; part <= is_complex(goal.requested); ++part) sums_.emplace_back(most_lanes);
}

template <class T>
void Totals<T>::start(int lanes, const T* peaks) {
  lanes_ = lanes;
  for (Sums<T>& sums : sums_) sums.start(lanes);
  std::fill_n(counts_, lanes, 0);
  if (peaks != nullptr) std::copy_n(peaks, lanes, planes_[0]);
}

// Terms that must be computed go to the buffers, from `place` on.
template <class T>
auto Totals<T>::terms_of(const char* values, int count, int place, const T* peaks, int peak_step)
    -> Terms {
  Terms terms{reinterpret_cast<const T*>(values), nullptr, nullptr};
  if (has_second_ || may_skip_) {
    loops_.split(values, count, splitting_, first_ + place, second_ + place, counted_);
    terms = {first_ + place, second_ + place, may_skip_ ? counted_ : nullptr};
  }
  if (has_peaks()) {
    loops_.exponentials(terms.first, peaks, peak_step, count, first_ + place);
    terms.first = first_ + place;
  }
  return terms;
}

template <class T>
void Totals<T>::add_run(int lane, const char* values, int count) {
  const auto [first, second, counts] = terms_of(values, count, 0, planes_[0] + lane, 0);
  sums_.front().add_run(lane, first, count);
  if (has_second_) sums_.back().add_run(lane, second, count);
  counts_[lane] += counts == nullptr ? count : std::accumulate(counts, counts + count, 0);
}

template <class T>
void Totals<T>::add_rows(int first, int lanes, const char* const* rows, int live) {
  const T *firsts[kStripRows], *seconds[kStripRows];
  for (int row = 0; row < live; ++row) {
    const Terms terms = terms_of(rows[row], lanes, row * cpu::kRun, planes_[0] + first, 1);
    firsts[row] = terms.first;
    seconds[row] = terms.second;
    for (int i = 0; may_skip_ && i < lanes; ++i) counts_[first + i] += terms.counts[i];
  }
  for (int i = 0; !may_skip_ && i < lanes; ++i) counts_[first + i] += live;
  sums_.front().add_rows(first, lanes, firsts, live);
  if (has_second_) sums_.back().add_rows(first, lanes, seconds, live);
}

template <class T>
void Totals<T>::add_state(int lane, const char* state) {
  StateHeader header;
  std::memcpy(&header, state, sizeof header);
  counts_[lane] += static_cast<double>(std::clamp<int64_t>(header.count, 0, kMaxElements));
  planes_[0][lane] = static_cast<T>(header.peak);
  for (int part = 0; part < std::ssize(sums_); ++part)
    sums_[part].widened(lane).add_stored(state + sizeof header + part * WideSum<T>::kStoredBytes);
}

template <class T>
void Totals<T>::store_state(int lane, char* state) {
  const StateHeader header{static_cast<int64_t>(counts_[lane]), has_peaks() ? planes_[0][lane] : 0};
  std::memcpy(state, &header, sizeof header);
  for (int part = 0; part < std::ssize(sums_); ++part)
    sums_[part].widened(lane).store(state + sizeof header + part * WideSum<T>::kStoredBytes);
}

template <class T>
void Totals<T>::round() {
  if (is_integral(goal_.written)) return;
  const auto initial = goal_.settings.initial<Complex<T>>();
  for (int part = 0; part < std::ssize(sums_); ++part) {
    for (int lane = 0; goal_.settings.has_initial && lane < lanes_; ++lane)
      sums_[part].add_run(lane, part == 0 ? &initial.re : &initial.im, 1);
    sums_[part].round(goal_.settings.result == Result::mean ? counts_ : nullptr, lanes_, rounded_);
    narrow_(reinterpret_cast<const char*>(rounded_), sizeof(double), lanes_,
            reinterpret_cast<char*>(planes_[has_peaks() ? 1 : part]));
  }
}

template <class T>
void Totals<T>::write(int lanes, char* to, int64_t stride, Result result) {
  const auto plane = [&](int number) {
    return cpu::Planes{reinterpret_cast<char*>(planes_[number]), cpu::kRun};
  };
  const DType written = real_part(goal_.written);
  Settings how{};
  how.result = has_peaks() ? result : Result::value;
  if (is_integral(written)) {
    uint64_t wrapped[cpu::kRun];
    for (int i = 0; i < lanes; ++i) wrapped[i] = sums_[0].widened(i).wrapped();
    cpu::write_results(cpu::loops_for(find_operation(Family::sum, written)),
                       {reinterpret_cast<char*>(wrapped), cpu::kRun}, lanes, written, how, to,
                       stride);
  } else if (result == Result::total) {
    cpu::write_run(reinterpret_cast<const char*>(planes_[1]), sizeof(T), lanes, to, stride);
  } else {
    for (int part = 0; part < std::ssize(sums_); ++part)
      cpu::write_results(finishing_, plane(part), lanes, written, how, to + part * sizeof(T),
                         stride);
  }
}

template class Totals<float>;
template class Totals<double>;

}  // namespace samebits::detail::exact
