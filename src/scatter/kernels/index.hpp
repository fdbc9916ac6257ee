// Reads an index of any integer type and layout, on either device.
#pragma once

#include "core/dtypes.hpp"
#include "core/layout.hpp"

namespace samebits::detail {

/// Positions and slots are sorted as 32-bit words, so these are the limits of a line of an index.
inline constexpr int64_t kMaxIndices = (int64_t{1} << 31) - 1;
inline constexpr int64_t kMaxSlots = (int64_t{1} << 32) - 1;

/// The first bad entry of an index.
struct Fault {
  int64_t position;
  int64_t value;
  int64_t size;
  bool offsets;
  bool is_unsigned;  // of `value`
};

/// The most common types come first, since they are tested in order. An unsigned entry from 2^63 on
/// reads as negative, and so is still out of range.
using IndexTypes = Types<int64_t, std::int32_t, std::int16_t, std::int8_t, uint64_t, uint32_t,
                         std::uint16_t, std::uint8_t>;

/// An index, seen as an array of the shape (outer, length, inner) with the scattered axis in the
/// middle. Each of its `outer * inner` lines points into `size` slots of its own.
///
/// With `offsets`, it holds the boundaries of segments instead, in a source of `size` slices.
struct Index {
  const char* data;
  DType dtype;
  bool offsets;
  bool aligned;
  bool is_one_axis;  // so one stride leads from each entry to the next
  int64_t count;     // entries in all
  int64_t size;
  int64_t slots;  // of all lines together
  int64_t length;
  int64_t inner;
  Divisor by_length;
  Divisor by_inner;
  Layout layout;

  SAMEBITS_SHARED int64_t at(int64_t position) const {
    return read(data + layout.offset(position));
  }

  SAMEBITS_SHARED int64_t read(const char* address) const {
    int64_t value = 0;
    visit_type(IndexTypes{}, dtype, [&](auto entry) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 index is a signed number
      value = static_cast<int64_t>(read_as<decltype(entry)>(address));
    });
    return value;
  }

  SAMEBITS_SHARED bool is_one_line() const { return length == count; }

  SAMEBITS_SHARED bool fits_one_sort() const { return count <= kMaxIndices && slots <= kMaxSlots; }

  SAMEBITS_SHARED Fault fault_at(int64_t position) const {
    return {position, at(position), size, offsets, dtype == DType::uint64};
  }

  SAMEBITS_SHARED bool is_bad(int64_t position, int64_t value) const {
    if (!offsets) return value < 0 || value >= size;
    return value < 0 || value > size || (position > 0 && value < at(position - 1));
  }

  /// The slot that an entry points to, numbered across all lines.
  SAMEBITS_SHARED uint32_t slot(int64_t position, int64_t value) const {
    const int64_t row = by_inner.quotient(position);
    const int64_t line = (by_length.quotient(row) - row) * inner + position;
    return static_cast<uint32_t>(line * size + value);
  }

  /// The position of an entry, where entries are counted line after line.
  SAMEBITS_SHARED int64_t position_of(int64_t entry) const {
    const int64_t line = by_length.quotient(entry);
    const int64_t outer = by_inner.quotient(line);
    return (outer * (length - 1) + entry - line * length) * inner + line;
  }

  /// A sparse index has more slots than entries. It gets a group for each sorted entry instead of
  /// each slot, so that memory grows with the index and not with the output. The first entry of a
  /// slot then has all of its sources, and the groups of the others are empty.
  SAMEBITS_SHARED bool is_sparse() const { return !offsets && slots > count; }
  SAMEBITS_SHARED int64_t groups() const { return is_sparse() ? count : slots; }

 private:
  template <class T>
  SAMEBITS_SHARED T read_as(const char* address) const {
    if (aligned) return *reinterpret_cast<const T*>(address);
    uint64_t bits = 0;
    for (int i = sizeof(T) - 1; i >= 0; --i) {
      bits = bits << 8 | static_cast<std::uint8_t>(address[i]);
    }
    return static_cast<T>(bits);
  }
};

}  // namespace samebits::detail
