// Sorts and merges the axes of a call, so that kernels index as few of them as possible.
#include "core/axes.hpp"

#include <cstdlib>

namespace samebits::detail {

PerAxis<Axis> input_axes(const View& view) {
  PerAxis<Axis> axes;
  for (int i = view.shape.size() - 1; i >= 0; --i)
    axes.push_back({view.shape[i], view.byte_strides[i], 0});
  return axes;
}

void sort_by_memory(PerAxis<Axis>& axes) {
  const auto key = [](const Axis& a) {
    return std::pair(a.leading_stride() == 0, std::abs(a.leading_stride()));
  };
  std::sort(axes.begin(), axes.end(), [&](const Axis& a, const Axis& b) {
    return key(a) != key(b) ? key(a) < key(b) : a.out_stride < b.out_stride;
  });
}

PerAxis<Axis> merged(const PerAxis<Axis>& axes, const char* kind) {
  PerAxis<Axis> result;
  for (const Axis& outer : axes) {
    if (outer.extent == 1) continue;
    Axis* inner = result.empty() ? nullptr : result.end() - 1;
    const auto continues = [&](Stride stride) {
      return outer.*stride == inner->extent * (inner->*stride);
    };
    if (inner != nullptr && continues(&Axis::out_stride) &&
        std::ranges::all_of(kOperandStrides, continues)) {
      inner->extent *= outer.extent;
    } else {
      result.push_back(outer);
    }
  }
  if (result.size() > kMaxMergedAxes) {
    throw std::invalid_argument(std::to_string(result.size()) + " " + kind +
                                " axes are left after merging, past the limit of " +
                                std::to_string(kMaxMergedAxes));
  }
  if (result.empty()) result.push_back({1, 0, 0});
  return result;
}

uint64_t stride_bits(const PerAxis<Axis>& axes, int first, Stride stride) {
  uint64_t bits = 0;
  for (int i = first; i < axes.size(); ++i) bits |= static_cast<uint64_t>(axes[i].*stride);
  return bits;
}

bool is_repeated(const PerAxis<Axis>& axes) { return stride_bits(axes, 0) == 0; }

}  // namespace samebits::detail
