// Validated scatter, index and segment calls, and the grouped index that both back ends fold by.
#pragma once

#include <functional>
#include <memory>

#include "core/axes.hpp"
#include "core/validation.hpp"
#include "ops/lookup.hpp"
#include "runtime/cuda/memory.hpp"
#include "samebits/groups.hpp"
#include "scatter/kernels/args.hpp"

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

/// The commonest come first. An unsigned entry from 2^63 on reads as negative, which is as bad.
using IndexTypes = Types<int64_t, std::int32_t, std::int16_t, std::int8_t, uint64_t, uint32_t,
                         std::uint16_t, std::uint8_t>;

/// An index as `outer x length x inner` positions. Each of its `outer x inner` lines points into
/// `size` slots of its own. Or the offsets of segments, in a source of `size` slices.
struct Index {
  const char* data;
  DType dtype;
  bool offsets;
  bool aligned;
  int64_t count;
  int64_t size;
  int64_t slots;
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
      value = static_cast<int64_t>(read_as<decltype(entry)>(address));
    });
    return value;
  }

  SAMEBITS_SHARED bool is_one_line() const { return length == count; }

  bool fits_one_sort() const { return count <= kMaxIndices && slots <= kMaxSlots; }

  SAMEBITS_SHARED Fault fault_at(int64_t position) const {
    return {position, at(position), size, offsets, dtype == DType::uint64};
  }

  SAMEBITS_SHARED bool is_bad(int64_t position, int64_t value) const {
    if (!offsets) return value < 0 || value >= size;
    return value < 0 || value > size || (position > 0 && value < at(position - 1));
  }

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

  /// Where slots outnumber positions, there is a group for each position, so that memory follows
  /// the index and not the target. Only the first position of a slot then has sources.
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

struct Groups {
  GroupLists lists;
  Device device;
  int64_t sources;
  int64_t size;
  int64_t longest;  // no group that fills a chunk has more sources
  std::shared_ptr<void> memory;

  // The rest is set on a GPU alone.
  const uint32_t* long_groups = nullptr;  // in no order
  const uint32_t* long_count = nullptr;
  int64_t most_long_groups = 0;
  const char* sorted_sources =
      nullptr;  // single elements that were sorted with the index, a word each
  const std::uint16_t* tile_order = nullptr;
  const uint32_t* staged_order = nullptr;
  LastingMemory* lasting = nullptr;  // a plan's `memory`
};

/// `shape` turns the position into coordinates; without it the position stands as it is.
[[noreturn]] void throw_fault(const Fault& fault, const Dims& shape = {});

/// Lanes are the axes along which the index does not change.
struct GroupProblem {
  OperationInfo operation;
  DType stored;
  DType written;
  Settings settings;  // but for its count
  bool include_self;
  bool fills_empty;
  alignas(16) char fill[16];
  Device device;
  const char* source;
  char* target;
  PerAxis<Axis> positions;  // in_stride is the source's
  PerAxis<Axis> slots;      // out_stride is the target's
  PerAxis<Axis> lanes;
  // What `out` starts as, unless it is in place.
  const char* original;
  PerAxis<Axis> copied;
  Index index;
  Dims index_shape;  // with extent 1 along the lanes
};

/// The operation that reduces slots of this dtype. Throws if there is none.
const OperationInfo& operation_for(GroupReduction reduction, DType dtype);

/// Without `index`, the slices of `src` are those of `planned`.
GroupProblem make_scatter(GroupReduction reduction, const View& x, int64_t axis, const View* index,
                          const Groups* planned, bool elementwise, const View& src, const View& out,
                          const GroupOptions& options);
GroupProblem make_segments(GroupReduction reduction, const View& src, int64_t axis,
                           const View& offsets, const View& out, const GroupOptions& options);
Index make_plan_index(const View& index, int64_t size);

/// An element-wise index that does not fit one sort goes in batches of lines, with at most so many
/// entries unless one line has more.
inline constexpr int64_t kBatchEntries = int64_t{1} << 28;

/// Calls `run` on problems that do the work of `whole`, which was made from these arguments.
void for_each_batch(const GroupProblem& whole, GroupReduction reduction, int64_t axis,
                    const View& index, const View& src, const View& out, int64_t most_entries,
                    const std::function<void(const GroupProblem&)>& run);

}  // namespace samebits::detail
