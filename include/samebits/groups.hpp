// Scatter, index and segment reductions. docs/groups.md is their manual.
#pragma once

#include <memory>

#include "samebits/samebits.hpp"

namespace samebits {

namespace detail {
struct Groups;
}

/// Each is the dense reduction of that name. Its result must have the sources' dtype.
enum class GroupReduction : std::uint8_t {
  sum,
  prod,
  mean,
  amax,
  amin,
  nansum,
  nanprod,
  nanmean,
  nanmax,
  nanmin,
  var,
  std,
  nanvar,
  nanstd,
  vector_norm,
  logsumexp,
  any,
  all,
  count_nonzero,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
};

struct GroupOptions {
  /// A slot's old value joins last. Segments have none.
  bool include_self = true;
  /// On a GPU, wait for the index to be checked. Otherwise, and during a graph capture, a bad index
  /// makes the call reduce nothing, and `check_indices` reports it.
  bool check = true;
  /// For empty segments: one element of the source's dtype, in host memory.
  const void* fill = nullptr;
  Stream stream = nullptr;
  Allocator* allocator = nullptr;
  /// In a call that does not wait, a bad index fails a device-side assertion, as in PyTorch.
  bool asserts = false;
  /// `exact` is for sums and means. A group has no `inner_tree`.
  Order order = Order::tree;
  double correction = 0;
  double ord = 2;
  /// Entry i of the index or the segments stands for the slice `gather[i]` of `src`, times
  /// `weights[i]`. Both are 1-D. Weights have the sources' dtype, and are for real sums and means.
  /// `scatter_reduce` takes neither.
  const View* gather = nullptr;
  const View* weights = nullptr;
  /// With amax or amin, gets the position along the axis of the source that wins each slot, or -1.
  /// It is int64 and has the shape of `out`, and both are row-major.
  const MutableView* positions = nullptr;
};

/// A 1-D index, checked and grouped once. Making one waits for `stream`; after that it serves any
/// stream and thread, and no longer needs the index. Copies share their memory. On a GPU that is
/// the allocator's, if one is given, which must then outlive the plan, as must `stream`.
class ScatterPlan {
 public:
  ScatterPlan(const View& index, std::int64_t size, Stream stream = nullptr,
              Allocator* allocator = nullptr);
  const detail::Groups& groups() const { return *groups_; }

 private:
  std::shared_ptr<const detail::Groups> groups_;
};

/// `out` becomes `x` with each slice of `src` along `axis` reduced into the slice that `index`
/// names. `out` may be `x` itself. A bad index throws std::out_of_range.
void index_reduce(GroupReduction reduction, const View& x, std::int64_t axis, const View& index,
                  const View& src, const MutableView& out, const GroupOptions& options = {});
void index_reduce(GroupReduction reduction, const View& x, std::int64_t axis,
                  const ScatterPlan& plan, const View& src, const MutableView& out,
                  const GroupOptions& options = {});

/// The same with an index for each element, shaped as in PyTorch.
void scatter_reduce(GroupReduction reduction, const View& x, std::int64_t axis, const View& index,
                    const View& src, const MutableView& out, const GroupOptions& options = {});

/// Slice i of `out` along `axis` reduces the slices of `src` from `offsets[i]` up to `offsets[i +
/// 1]`.
void segment_reduce(GroupReduction reduction, const View& src, std::int64_t axis,
                    const View& offsets, const MutableView& out, const GroupOptions& options = {});

struct GroupSoftmaxOptions {
  bool log = false;
  bool check = true;  // as in GroupOptions
  Stream stream = nullptr;
  Allocator* allocator = nullptr;
};

/// The softmax of the slices of `src` that share a slot or a segment. `out` has the shape of `src`,
/// and may be `src`. A slice outside every segment gives 0.
void index_softmax(const View& src, std::int64_t axis, const View& index, std::int64_t size,
                   const MutableView& out, const GroupSoftmaxOptions& options = {});
void index_softmax(const View& src, std::int64_t axis, const ScatterPlan& plan,
                   const MutableView& out, const GroupSoftmaxOptions& options = {});
void segment_softmax(const View& src, std::int64_t axis, const View& offsets,
                     const MutableView& out, const GroupSoftmaxOptions& options = {});

/// The shape of `segment_reduce`'s output.
Dims segment_shape(const Dims& source, std::int64_t axis, const Dims& offsets);

/// Waits for the GPU, and throws the first bad index that an unchecked call has met since last
/// time.
void check_indices(int device = 0);

}  // namespace samebits
