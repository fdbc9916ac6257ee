// Checks the shapes, strides and address ranges of arrays, and whether two of them overlap.
#include "core/validation.hpp"

#include <algorithm>
#include <cstdlib>

namespace samebits::detail {
namespace {

// Keeps every sum of offsets far from overflow. No machine addresses this much.
constexpr int64_t kMaxSpan = int64_t{1} << 56;
constexpr int kMaxOverlapSteps = 100'000;

// The byte offsets 0, step, ..., last * step.
struct Progression {
  int64_t step;
  int64_t last;
};

void append_progressions(const View& view, PerAxis<Progression>& list) {
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] > 1) {
      list.push_back({std::abs(view.byte_strides[axis]), view.shape[axis] - 1});
    }
  }
  std::sort(list.begin(), list.end(), [](auto a, auto b) { return a.step < b.step; });
}

// Whether one term from each of the first `count` progressions can add up to a value in [low,
// high]. `reach` is their largest sum. The search can be long, so once it has used up `budget`
// steps it gives the safe answer, yes.
bool can_sum_to(const PerAxis<Progression>& terms, int count, int64_t reach, int64_t low,
                int64_t high, int& budget) {
  if (high < 0 || low > reach) return false;
  if (reach == 0) return true;
  const auto [step, last] = terms[count - 1];
  const int64_t rest = reach - step * last;
  const int64_t first = low > rest ? (low - rest + step - 1) / step : 0;
  for (int64_t k = first; k <= std::min(last, high / step); ++k) {
    if (--budget < 0 ||
        can_sum_to(terms, count - 1, rest, low - k * step, high - k * step, budget)) {
      return true;
    }
  }
  return false;
}

// Comparing address ranges is not enough: interleaved views, such as two columns of one table, have
// overlapping ranges but share no byte.
bool may_share_bytes(const View& a, ByteRange a_range, const View& b, ByteRange b_range) {
  if (a_range.begin >= b_range.end || b_range.begin >= a_range.end) return false;
  PerAxis<Progression> all;
  append_progressions(a, all);
  append_progressions(b, all);
  PerAxis<Progression> terms;
  int64_t reach = 0;
  for (const Progression& next : all) {
    reach += next.step * next.last;
    if (!terms.empty() && terms[terms.size() - 1].step == next.step) {
      terms[terms.size() - 1].last += next.last;
    } else {
      terms.push_back(next);
    }
  }
  // Walk up from the first byte of `a` and down from the last byte of `b` until they meet.
  const auto distance = static_cast<int64_t>(b_range.end - 1 - a_range.begin);
  const int slack = size_of(a.dtype) + size_of(b.dtype) - 2;
  int budget = kMaxOverlapSteps;
  return can_sum_to(terms, terms.size(), reach, distance - slack, distance, budget);
}

bool may_overlap_itself(const View& view) {
  PerAxis<Progression> axes;
  append_progressions(view, axes);
  int64_t covered = size_of(view.dtype);
  for (const auto [step, last] : axes) {
    if (step < covered) return true;
    covered += step * last;
  }
  return false;
}

[[noreturn]] void refuse(const char* name, const std::string& cause) {
  throw std::invalid_argument(name + (" " + cause));
}

}  // namespace

std::string to_string(const Dims& shape) {
  std::string text = "(";
  for (const int64_t extent : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(extent);
  return text + (shape.size() == 1 ? ",)" : ")");
}

std::string to_string(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : "cuda:" + std::to_string(device.index);
}

int checked_axis(int64_t axis, int rank) {
  const int bound = std::max(rank, 1);  // as in NumPy and torch, a 0-d array has axis 0 and -1
  if (axis < -bound || axis >= bound) {
    throw std::out_of_range("axis " + std::to_string(axis) + " is out of range for an array of " +
                            std::to_string(rank) + " dimensions");
  }
  return static_cast<int>(axis < 0 ? axis + bound : axis);
}

void check_output(const View& output, const Dims& shape, DType dtype, Device device) {
  if (output.device != device) {
    throw std::invalid_argument("out is on the device " + to_string(output.device) +
                                " but the input is on " + to_string(device));
  }
  if (output.dtype != dtype) {
    throw DTypeError(std::string("out has the dtype ") + name_of(output.dtype) +
                     " but the result is " + name_of(dtype));
  }
  if (!(output.shape == shape)) {
    throw std::invalid_argument("out has the shape " + to_string(output.shape) +
                                " but the result has " + to_string(shape));
  }
}

View broadcast(const View& view, const Dims& shape, const char* name) {
  checked_range_of_any_dtype(view, name);
  View result(view.data, view.dtype, shape, shape, view.device);
  const int missing = shape.size() - view.shape.size();
  bool fits = missing >= 0;
  for (int axis = 0; fits && axis < shape.size(); ++axis) {
    const int64_t extent = axis < missing ? 1 : view.shape[axis - missing];
    fits = extent == 1 || extent == shape[axis];
    result.byte_strides[axis] = extent == 1 ? 0 : view.byte_strides[axis - missing];
  }
  if (!fits) {
    refuse(name, "has the shape " + to_string(view.shape) + ", which does not broadcast to " +
                     to_string(shape));
  }
  return result;
}

int64_t checked_count(const Dims& shape, const char* name) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) refuse(name, "has a negative extent in its shape " + to_string(shape));
    empty |= extent == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) ||
        count > kMaxElements) {
      refuse(name, "has the shape " + to_string(shape) + ", past the limit of 2^48 elements");
    }
  }
  return empty ? 0 : count;
}

ByteRange checked_range(const View& view, const char* name) {
  if (is_float8(view.dtype)) {
    throw DTypeError(std::string(name) + " has the dtype " + name_of(view.dtype) +
                     ", which only the inputs of dense reductions may have");
  }
  return checked_range_of_any_dtype(view, name);
}

ByteRange checked_range_of_any_dtype(const View& view, const char* name) {
  if (view.byte_strides.size() != view.shape.size()) {
    refuse(name, "has the shape " + to_string(view.shape) + " but the strides " +
                     to_string(view.byte_strides));
  }
  const int64_t element = size_of(view.dtype);
  if (checked_count(view.shape, name) == 0) return {0, 0};
  if (view.data == nullptr) refuse(name, "has elements but a null data pointer");
  int64_t below = 0;
  int64_t above = element;
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    int64_t span = 0;
    if (__builtin_mul_overflow(view.byte_strides[axis], view.shape[axis] - 1, &span) ||
        span < -kMaxSpan || span > kMaxSpan || below + above + std::abs(span) > kMaxSpan) {
      refuse(name, "spans more than 2^56 bytes with the strides " + to_string(view.byte_strides));
    }
    (span < 0 ? below : above) += std::abs(span);
  }
  const auto origin = reinterpret_cast<std::uintptr_t>(view.data);
  const ByteRange range{origin - below, origin + above};
  if (range.begin > range.end) {
    refuse(name, "leaves the address space with the strides " + to_string(view.byte_strides));
  }
  return range;
}

void check_no_overlap(const View& input, ByteRange input_range, const View& output,
                      ByteRange output_range, const char* name, const char* output_name) {
  if (output_range.begin == output_range.end) return;
  if (may_overlap_itself(output)) {
    refuse(output_name, "overlaps itself: its shape is " + to_string(output.shape) +
                            " and its byte strides are " + to_string(output.byte_strides));
  }
  if (may_share_bytes(input, input_range, output, output_range)) {
    refuse(output_name, std::string("overlaps ") + name);
  }
}

void check_in_place_or_apart(const View& input, ByteRange input_range, const View& output,
                             ByteRange output_range) {
  bool in_place =
      input.data == output.data && input.dtype == output.dtype && input.shape == output.shape;
  // An axis of extent 1 may carry any stride.
  for (int axis = 0; in_place && axis < output.shape.size(); ++axis)
    in_place = output.shape[axis] == 1 || input.byte_strides[axis] == output.byte_strides[axis];
  check_no_overlap(input, in_place ? ByteRange{0, 0} : input_range, output, output_range);
}

}  // namespace samebits::detail

namespace samebits {

Dims contiguous_strides(const Dims& shape, DType dtype) {
  detail::checked_count(shape, "the array");
  Dims strides = shape;
  std::int64_t stride = size_of(dtype);
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

}  // namespace samebits
