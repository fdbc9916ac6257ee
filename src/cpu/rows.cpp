#include "cpu/rows.hpp"

#include <utility>

namespace samebits::detail::cpu {
namespace {

enum Buffer : std::uint8_t { kLower, kSpare, kUpper, kConverted, kBuffers };

constexpr int kGranuleBits = std::countr_zero<unsigned>(kGranule);
// So many halvings leave two granules of a tile.
constexpr int kTileLevels = 5;

}  // namespace

RowFolder::RowFolder(const Problem& problem, const Kernels& kernels, const Values& values,
                     int length)
    : kernels_(kernels),
      values_(values),
      how_(problem.settings),
      inner_(problem.geometry.reduced[0]),
      reduced_(problem.geometry.reduced, &Axis::in_stride),
      any_order_(problem.operation.any_order),
      lower_bits_(
          std::max<int>(std::bit_width<unsigned>(std::max(length, 1) - 1) - 1, kGranuleBits)),
      upper_bits_(any_order_ ? kGranuleBits : std::max(lower_bits_ - kTileLevels, 0)),
      buffers_(kBuffers, kCapacity * std::max(kernels.state_bytes, 2 * kernels.value_bytes)) {}

const char* RowFolder::values_of(const char* row, int64_t first, int count) {
  const auto left_in_line = [&](int64_t position) {
    return position < inner_.extent ? inner_.extent - position
                                    : inner_.extent - position % inner_.extent;
  };
  char* buffer = buffers_[kConverted];
  if (count <= left_in_line(first))
    return values_.at(row + reduced_.offset(first), inner_.in_stride, count, buffer);
  for (int done = 0; done < count;) {
    const int piece = at_most(left_in_line(first + done), count - done);
    values_.read(row + reduced_.offset(first + done), inner_.in_stride, piece,
                 buffer + done * kernels_.value_bytes);
    done += piece;
  }
  return buffer;
}

void RowFolder::add(const char* row, int64_t first, int count, int64_t ahead) {
  const Planes upper = planes(kUpper) + upper_filled_;
  const int run_end = upper_filled_ + (1 << upper_bits_);
  const int slot = std::min(1 << lower_bits_, kStates);
  int done = 0;
  do {
    const int piece = std::min(count - done, kTile);
    const char* values = piece > 0 ? values_of(row, first + done, piece) : nullptr;
    const char* later = row + reduced_.offset(first + done) + ahead;
    if (any_order_) {
      kernels_.fold_values(values, piece, done, later, done == 0 ? upper : planes(kLower), how_);
      if (done > 0) kernels_.join(upper, planes(kLower), kGranule);
    } else {
      const Planes lower = planes(kLower) + lower_filled_;
      const auto used = static_cast<int>(whole_granules((piece + 1) / 2));
      kernels_.fold_values(values, piece, done, later, lower, how_);
      if (used < slot) kernels_.pad(lower + used, slot - used);
      lower_filled_ += slot;
      if (lower_filled_ == kStates) halve_tile();
    }
    done += kTile;
  } while (done < count);
  if (!any_order_ && (1 << lower_bits_) <= kStates) return;
  if (!any_order_ && upper_filled_ < run_end)
    kernels_.pad(planes(kUpper) + upper_filled_, run_end - upper_filled_);
  upper_filled_ = run_end;
}

void RowFolder::halve_tile() {
  Planes from = planes(kLower);
  Planes to = planes(kSpare);
  int count = std::exchange(lower_filled_, 0);
  for (int levels = lower_bits_ - upper_bits_; levels > 0; --levels, std::swap(from, to)) {
    kernels_.halve(from, levels == 1 ? planes(kUpper) + upper_filled_ : to, count /= 2);
  }
  upper_filled_ += count;
}

Planes RowFolder::fold() {
  if (lower_filled_ > 0) halve_tile();
  Planes from = planes(kUpper);
  Planes to = planes(kSpare);
  int count = std::exchange(upper_filled_, 0);
  for (int levels = upper_bits_; levels > 0; --levels, std::swap(from, to))
    kernels_.halve(from, to, count /= 2);
  return from;
}

}  // namespace samebits::detail::cpu
