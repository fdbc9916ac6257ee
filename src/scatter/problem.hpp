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
#include "scatter/kernels/index.hpp"

namespace samebits::detail {

/// An index that has been checked and sorted by slot.
struct Groups {
  GroupLists lists;
  Device device;
  int64_t sources;
  int64_t size;
  int64_t longest;  // an upper bound for the groups that hold a whole chunk
  std::shared_ptr<void> memory;

  // The rest is set on a GPU alone.
  const uint32_t* long_groups = nullptr;  // in no order
  const uint32_t* long_count = nullptr;
  int64_t most_long_groups = 0;
  /// If the sort carried the sources themselves, they are here, in a 32-bit word each.
  const char* sorted_sources = nullptr;
  /// For staging: the order of the rows within each tile, and `lists.order` for the staged copy.
  const std::uint16_t* tile_order = nullptr;
  const uint32_t* staged_order = nullptr;
  LastingMemory* lasting = nullptr;  // the owner of `memory`, for a ScatterPlan

  Terms terms = {};
};

/// Throws the error for a bad entry. With `shape`, the message gives its position as coordinates.
[[noreturn]] void throw_fault(const Fault& fault, const Dims& shape = {});

/// A validated grouped call. Each index entry moves one row of the source into one row of the
/// output.
struct GroupProblem {
  OperationInfo operation;
  DType stored;
  DType written;
  Settings settings;  // its count is set for each slot
  bool exact;
  bool include_self;
  bool fills_empty;
  alignas(16) char fill[16];
  Device device;
  const char* source;
  char* output;
  PerAxis<Axis> positions;  // in_stride is the source's
  PerAxis<Axis> slots;      // out_stride is the output's
  PerAxis<Axis> columns;    // the axes along which the index does not change
  // `x`, which is first copied to the output along the axes `copied`. Null for a call in place.
  const char* original;
  PerAxis<Axis> copied;
  Index index;
  Dims index_shape;  // with extent 1 along the columns
};

inline constexpr int kGroupReductions = static_cast<int>(GroupReduction::bitwise_xor) + 1;

/// The dense reduction that a slot's sources go through.
Reduction dense_reduction(GroupReduction reduction);

/// The operation that reduces slots of this dtype. Throws DTypeError if there is none.
const OperationInfo& operation_for(GroupReduction reduction, DType dtype, double ord = 2);

/// Validates a scatter_reduce (`elementwise`) or an index_reduce. If `index` is null, `planned`
/// takes its place.
GroupProblem make_scatter(GroupReduction reduction, const View& x, int64_t axis, const View* index,
                          const Groups* planned, bool elementwise, const View& src, const View& out,
                          const GroupOptions& options);
GroupProblem make_segments(GroupReduction reduction, const View& src, int64_t axis,
                           const View& offsets, const View& out, const GroupOptions& options);
/// Its `slots` are the slices of `out`, one for each source. The groups come from `planned`, or
/// else from `index`, which holds offsets if there is no `size`.
GroupProblem make_softmax(const View& src, int64_t axis, const View* index,
                          std::optional<int64_t> size, const Groups* planned, const View& out);
Index make_plan_index(const View& index, int64_t size);
/// The boundaries of segments in a source of `size` slices.
Index make_offsets(const View& offsets, int64_t size);
/// For a call that picks rows of the matrix `src` through `GroupLists::order`. It has no index.
GroupProblem make_gathered(GroupReduction reduction, const View& src, const View& out);
/// All the entries of `index`, row-major, as one line.
Index make_flat_index(const View& index, const char* name, int64_t size);
/// Checks that `view` is on the device of `out`, and does not overlap it.
void check_beside(const View& view, const char* name, const View& out);

/// An element-wise index that is too large for one sort is run in batches of whole lines. A batch
/// has at most this many entries, unless a single line has more.
inline constexpr int64_t kBatchEntries = int64_t{1} << 28;

/// Calls `run` on problems that do the work of `whole`, which was made from these arguments.
void for_each_batch(const GroupProblem& whole, GroupReduction reduction, int64_t axis,
                    const View& index, const View& src, const View& out, int64_t most_entries,
                    const std::function<void(const GroupProblem&)>& run);

}  // namespace samebits::detail
