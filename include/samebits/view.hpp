// Strided views of memory that the caller owns.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "samebits/dtype.hpp"

namespace samebits {

struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };
  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  friend bool operator==(const Device&, const Device&) = default;
};

inline constexpr int kMaxRank = 64;

/// One value an axis, held inline so that a call allocates nothing for its shapes.
template <class T>
class PerAxis {
 public:
  PerAxis() {}  // NOLINT(modernize-use-equals-default): that would zero all the slots
  PerAxis(std::initializer_list<T> values) : PerAxis(values.begin(), values.end()) {}
  template <class Iterator>
  PerAxis(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }
  PerAxis(const PerAxis& other) { *this = other; }
  PerAxis& operator=(const PerAxis& other) {
    size_ = other.size_;
    if (this != &other) std::copy(other.begin(), other.end(), values_);
    return *this;
  }

  void push_back(const T& value) {
    if (size_ == kMaxRank) {
      throw std::invalid_argument("more than " + std::to_string(kMaxRank) + " axes");
    }
    values_[size_++] = value;
  }
  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](int i) { return values_[i]; }
  const T& operator[](int i) const { return values_[i]; }
  T* begin() { return values_; }
  T* end() { return values_ + size_; }
  const T* begin() const { return values_; }
  const T* end() const { return values_ + size_; }
  friend bool operator==(const PerAxis& a, const PerAxis& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  int size_ = 0;
  T values_[kMaxRank];
};

using Dims = PerAxis<std::int64_t>;

/// The byte strides of a row-major array.
Dims contiguous_strides(const Dims& shape, DType dtype);

/// `data` points at the element whose indices are all 0. Strides count bytes and may be zero or
/// negative. Neither has to be aligned.
template <class Void>
struct BasicView {
  Void* data = nullptr;
  DType dtype = DType::float32;
  Dims shape;
  Dims byte_strides;
  Device device;

  BasicView() = default;
  BasicView(Void* data, DType dtype, const Dims& shape, const Dims& byte_strides, Device device)
      : data(data), dtype(dtype), shape(shape), byte_strides(byte_strides), device(device) {}
  /// A row-major array.
  BasicView(Void* data, DType dtype, const Dims& shape, Device device = Device::cpu())
      : BasicView(data, dtype, shape, contiguous_strides(shape, dtype), device) {}
  /// What can be written can be read.
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicView(const BasicView<Other>& other)
      : BasicView(other.data, other.dtype, other.shape, other.byte_strides, other.device) {}
};

using View = BasicView<const void>;
using MutableView = BasicView<void>;

}  // namespace samebits
