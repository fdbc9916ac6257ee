#include "reduce/cpu_rows.hpp"

#include <utility>

namespace samebits::detail::cpu {
namespace {

enum Buffer : std::uint8_t { kLower, kSpare, kUpper, kConverted, kBuffers };

constexpr int kGranuleBits = std::countr_zero<unsigned>(kGranule);
// After this many levels a tile is down to two granules of states, and goes to the upper buffer.
constexpr int kTileLevels = 6;
// A SpanSummer leaves one granule.
constexpr int kSpanLevels = kTileLevels + 1;

}  // namespace

RowFolder::RowFolder(const Problem& problem, const LoopTable& loops, const Values& values,
                     int length)
    : loops_(loops),
      values_(values),
      how_(problem.settings),
      inner_(problem.geometry.reduced[0]),
      reduced_(problem.geometry.reduced, &Axis::in_stride),
      is_one_line_(problem.geometry.reduced.size() == 1),
      any_order_(problem.operation.any_order),
      sum_spans_(length > kShortestSpan / 2 ? span_summer_for(problem.operation) : nullptr),
      depth_(length > kGranule << (kDeepLevels - 1) ? kDeepLevels : 1),
      tile_states_(kStates >> (depth_ - 1)),
      lower_bits_(
          std::max<int>(std::bit_width<unsigned>(std::max(length, 1) - 1) - depth_, kGranuleBits)),
      upper_bits_(any_order_ ? kGranuleBits
                  : sum_spans_ != nullptr
                      ? std::max(lower_bits_ + depth_ - kSpanLevels, kGranuleBits)
                      : std::max(lower_bits_ + depth_ - kTileLevels, 0)),
      buffers_(kBuffers, kCapacity * std::max(loops.state_bytes, 2 * loops.value_bytes)) {}

const char* RowFolder::values_of(const char* row, int64_t first, int count) {
  const auto left_in_line = [&](int64_t position) {
    return position < inner_.extent ? inner_.extent - position
                                    : inner_.extent - position % inner_.extent;
  };
  char* buffer = buffers_[kConverted];
  if (count <= left_in_line(first))
    return values_.at(row + reduced_.offset(first), inner_.in_stride, count, buffer);
  for (int done = 0; done < count;) {
    const int taken = at_most(left_in_line(first + done), count - done);
    values_.read(row + reduced_.offset(first + done), inner_.in_stride, taken,
                 buffer + done * loops_.value_bytes);
    done += taken;
  }
  return buffer;
}

// Joins the first levels while reading. The runs must fit in what is left of the tile, or of the
// upper buffer if they go straight there.
void RowFolder::fold_runs(Runs runs) {
  runs.states_per_run = skips_lower() ? kGranule : std::min(1 << lower_bits_, tile_states_);
  runs.deep = depth_ > 1;
  int& filled = skips_lower() ? upper_filled_ : lower_filled_;
  if (sum_spans_ != nullptr) {
    sum_spans_(runs, std::min(1 << (lower_bits_ + depth_), kTile),
               reinterpret_cast<float*>(buffers_[kUpper]) + filled);
  } else {
    loops_.fold_runs(runs, planes(any_order_ ? kUpper : kLower) + filled, how_);
  }
  filled += runs.runs * runs.states_per_run;
  if (lower_filled_ == tile_states_) halve_tile();
}

// `read_tile(done, count)` returns the run's next values, and the address to prefetch.
template <class ReadTile>
void RowFolder::add_tiles(int count, ReadTile read_tile) {
  const int run_end = upper_filled_ + (1 << upper_bits_);
  int done = 0;
  do {
    const int taken = std::min(count - done, kTile);
    const auto [values, ahead] = read_tile(done, taken);
    fold_runs({values, 0, 1, taken, 0, done, false, ahead});
    if (any_order_ && done > 0) {
      upper_filled_ = run_end;
      loops_.join(planes(kUpper) + (run_end - kGranule), planes(kUpper) + run_end, kGranule);
    }
    done += kTile;
  } while (done < count);
  if ((1 << lower_bits_) > tile_states_ && upper_filled_ < run_end) {
    loops_.pad(planes(kUpper) + upper_filled_, run_end - upper_filled_);
    upper_filled_ = run_end;
  }
}

void RowFolder::add(const char* row, int64_t first, int count, int64_t ahead) {
  add_tiles(count, [&](int done, int taken) {
    return std::pair(taken > 0 ? values_of(row, first + done, taken) : nullptr,
                     row + reduced_.offset(first + done) + ahead);
  });
}

void RowFolder::add_mapped(const MappedValues& mapped, int64_t output, int64_t first, int count) {
  char* const values = buffers_[kConverted];
  add_tiles(count, [&](int done, int taken) {
    mapped.read_row(output, first + done, taken, values);
    return std::pair(values, values);
  });
}

void RowFolder::add_rows(const char* first, int64_t stride, int rows, int length, int64_t ahead) {
  const bool is_short = is_one_line_ && length > 0 && length <= kTile / 2;
  for (int done = 0; done < rows;) {
    const char* row = first + done * stride;
    int runs = is_short ? std::min(rows - done, (tile_states_ - lower_filled_) >> lower_bits_) : 1;
    const auto in_place = [&](const char* run) {
      return values_.are_in_place(run, inner_.in_stride, length);
    };
    if (!is_short) {
      add(row, 0, length, ahead);
    } else if (in_place(row) && in_place(row + (runs - 1) * stride) &&
               stride % loops_.value_bytes == 0) {
      if (skips_lower() && in_place(first + (rows - 1) * stride)) runs = rows - done;
      fold_runs({row, stride, runs, length, 0, 0, false, row + ahead});
    } else {
      // Rows that follow one another in memory are converted in one call.
      const int together = stride == length * inner_.in_stride ? runs : 1;
      const int64_t pitch = int64_t{length} * loops_.value_bytes;
      for (int run = 0; run < runs; run += together) {
        values_.read(row + run * stride, inner_.in_stride, together * length,
                     buffers_[kConverted] + run * pitch);
      }
      fold_runs({buffers_[kConverted], pitch, runs, length, 0, 0, false, row + ahead});
    }
    done += runs;
  }
}

void RowFolder::halve_tile() {
  Planes from = planes(kLower);
  Planes to = planes(kSpare);
  int count = std::exchange(lower_filled_, 0);
  for (int levels = lower_bits_ - upper_bits_; levels > 0; --levels, std::swap(from, to)) {
    loops_.halve(from, levels == 1 ? planes(kUpper) + upper_filled_ : to, count /= 2);
  }
  upper_filled_ += count;
}

Planes RowFolder::fold() {
  if (lower_filled_ > 0) halve_tile();
  Planes from = planes(kUpper);
  Planes to = planes(kSpare);
  int count = std::exchange(upper_filled_, 0);
  for (int levels = upper_bits_; levels > 0; --levels, std::swap(from, to))
    loops_.halve(from, to, count /= 2);
  return from;
}

}  // namespace samebits::detail::cpu
