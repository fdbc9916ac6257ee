// Checks the class index of a row, and looks up what it names. Both back ends run this.
#pragma once

#include "core/layout.hpp"
#include "ops/convert.hpp"

namespace samebits::detail {

inline constexpr int kTargetThreads = 128;

/// An array with the class axis, or with only that one.
struct ByClass {
  const char* data;  // null if there is none
  int64_t stride;
  DType dtype;
};

struct TargetArgs {
  const char* targets;
  DType target_dtype;
  ByClass values, weights;
  int64_t rows, classes, ignore_index;
  // One for each row. The last three have the accumulator's type.
  int64_t* positions;  // -1 unless the target is a class
  void *picked, *weight, *counted;
  // Where a kernel reports a bad target, or null.
  int* alarm;
  int64_t* bad_target;
  bool asserts;
  Layout target_rows, value_rows;
};

template <class Value, class List>
SAMEBITS_SHARED Value read_as(List types, DType dtype, const char* at) {
  Value value{};
  visit_type(types, dtype, [&](auto stored) {
    memcpy(&stored, at, sizeof stored);
    value = convert<Value>(stored);
  });
  return value;
}

/// Returns false for a target that is neither a class nor ignored, and sets `target` in any case.
template <class T>
SAMEBITS_SHARED bool look_up_target(const TargetArgs& args, int64_t row, int64_t& target) {
  using Integers = Types<int64_t, std::int32_t, std::uint8_t, std::int16_t, std::int8_t, uint64_t,
                         uint32_t, std::uint16_t>;
  using Reals = Types<BFloat16, float, Half, double>;
  target =
      read_as<int64_t>(Integers{}, args.target_dtype, args.targets + args.target_rows.offset(row));
  // An unsigned target from 2^63 on reads as negative.
  const bool ignored =
      target == args.ignore_index && (target >= 0 || args.target_dtype != DType::uint64);
  const bool counts = !ignored && target >= 0 && target < args.classes;
  const T otherwise = ignored ? 0 : kNan<T>;
  const auto named = [&](const ByClass& array, int64_t offset) {
    if (!counts) return otherwise;
    if (array.data == nullptr) return T{1};
    return read_as<T>(Reals{}, array.dtype, array.data + offset + target * array.stride);
  };
  args.positions[row] = counts ? target : -1;
  static_cast<T*>(args.picked)[row] = named(args.values, args.value_rows.offset(row));
  static_cast<T*>(args.weight)[row] = named(args.weights, 0);
  static_cast<T*>(args.counted)[row] = counts ? 1 : otherwise;
  return counts || ignored;
}

}  // namespace samebits::detail
