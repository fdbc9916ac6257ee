// Computes the constants with which layout.hpp divides and finds addresses.
#include "core/layout.hpp"

#include "core/axes.hpp"

namespace samebits::detail {

Divisor::Divisor(int64_t divisor) : divisor_(std::max<int64_t>(divisor, 1)) {
  const auto d = static_cast<uint64_t>(divisor_);
  shift_ = static_cast<int>(std::bit_width(d - 1));
  magic_ = static_cast<uint64_t>(((__uint128_t{1} << (63 + shift_)) + d - 1) / d);
  near_magic_ = divisor_ < kNear ? ceil_div(magic_, uint64_t{1} << 32) : 1U << 31;
}

Divisor32::Divisor32(int64_t divisor)
    : divisor_(static_cast<uint32_t>(divisor)),
      shift_(static_cast<int>(std::bit_width(divisor_ - 1))),
      magic_(static_cast<uint32_t>(ceil_div(uint64_t{1} << (31 + shift_), divisor_))) {}

Layout::Layout(const PerAxis<Axis>& axes, Stride stride, int width)
    : stride_(static_cast<uint64_t>(axes[0].*stride) * width), wraps_(axes.size() - 1) {
  int64_t period = 1;
  uint64_t inner_stride = stride_;
  for (int i = 0; i < wraps_; ++i) {
    const int64_t extent = i == 0 ? ceil_div(axes[0].extent, width) : axes[i].extent;
    const auto outer_stride = static_cast<uint64_t>(axes[i + 1].*stride);
    period *= extent;
    wrap_[i] = {Divisor(period), outer_stride - extent * inner_stride};
    inner_stride = outer_stride;
  }
}

}  // namespace samebits::detail
