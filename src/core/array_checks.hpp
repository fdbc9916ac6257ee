// Validates the arrays of a call that has many, one at a time.
#pragma once

#include <array>

#include "core/validation.hpp"

namespace samebits::detail {

/// Each array must be well formed and on one device, and no output may overlap another array.
/// The inputs come first.
class ArrayChecks {
 public:
  explicit ArrayChecks(Device device) : device_(device) {}

  void input(const View& view, const char* name);
  void real_input(const View& view, const char* name);
  void real_input(const View& view, const Dims& shape, const char* name);
  /// Of any real dtype, unless one is named.
  void output(const View& view, const Dims& shape, const char* name,
              std::optional<DType> dtype = {});

  /// A contiguous array of any shape, which holds one number for each element of `shape`. Returns
  /// it with that shape.
  MutableView statistic(const MutableView& view, const Dims& shape, DType dtype, const char* name);

 private:
  struct Known {
    View view;
    ByteRange range;
    const char* name;
  };

  Device device_;
  std::array<Known, 13> known_;
  int count_ = 0;
};

}  // namespace samebits::detail
