#include "core/array_checks.hpp"

namespace samebits::detail {

void ArrayChecks::input(const View& view, const char* name) {
  const ByteRange range = checked_range(view, name);
  if (view.device != device_) {
    refuse(name + (" is on the device " + to_string(view.device)) + " but the input is on " +
           to_string(device_));
  }
  Known& known = known_.at(count_++);
  known.view = view;
  known.range = range;
  known.name = name;
}

void ArrayChecks::real_input(const View& view, const char* name) {
  input(view, name);
  if (!is_real(view.dtype)) {
    throw DTypeError(std::string(name) + " must be real floating-point, not " +
                     name_of(view.dtype));
  }
}

void ArrayChecks::real_input(const View& view, const Dims& shape, const char* name) {
  real_input(view, name);
  if (!(view.shape == shape)) {
    refuse(name + (" has the shape " + to_string(view.shape)) + " but must have " +
           to_string(shape));
  }
}

void ArrayChecks::output(const View& view, const Dims& shape, const char* name,
                         std::optional<DType> dtype) {
  if (dtype && view.dtype != *dtype) {
    throw DTypeError(std::string(name) + " has the dtype " + name_of(view.dtype) +
                     " but must have " + name_of(*dtype));
  }
  real_input(view, shape, name);
  for (int i = 0; i < count_ - 1; ++i) {
    check_no_overlap(known_[i].view, known_[i].range, view, known_[count_ - 1].range,
                     known_[i].name, name);
  }
}

MutableView ArrayChecks::statistic(const MutableView& view, const Dims& shape, DType dtype,
                                   const char* name) {
  output(view, view.shape, name, dtype);
  const int64_t count = checked_count(shape, name);
  const Dims dense = contiguous_strides(view.shape, dtype);
  bool fits = checked_count(view.shape, name) == count;
  for (int axis = 0; axis < dense.size() && count > 0; ++axis)
    fits &= view.shape[axis] == 1 || view.byte_strides[axis] == dense[axis];
  if (!fits) refuse(name + (" must be contiguous and have " + std::to_string(count)) + " elements");
  return {view.data, dtype, shape, view.device};
}

}  // namespace samebits::detail
