// A validated call in canonical form: all that a back end needs to know.
#pragma once

#include "ops/operation.hpp"
#include "samebits/samebits.hpp"

namespace samebits::detail {

/// The most kept axes, and the most reduced axes, that may be left after merging.
inline constexpr int kMaxMergedAxes = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 48;
/// The inputs in each tree of Order::inner_tree.
inline constexpr int64_t kInnerTreeBlock = 8192;

/// Strides count bytes.
struct Axis {
  int64_t extent;
  int64_t in_stride;
  int64_t out_stride;
};

/// Both lists run from the innermost axis outward and hold at least one axis. Reduced axes are in
/// the contract's order; kept axes are sorted by input stride.
struct Geometry {
  PerAxis<Axis> kept;
  PerAxis<Axis> reduced;

  static int64_t count(const PerAxis<Axis>& axes) {
    int64_t product = 1;
    for (const Axis& axis : axes) product *= axis.extent;
    return product;
  }
  int64_t outputs() const { return count(kept); }
  int64_t length() const { return count(reduced); }
};

/// Smallest input stride first, and broadcast axes last, so that neighbours are near in memory.
void sort_by_memory(PerAxis<Axis>& axes);

/// Joins neighbours whose strides allow it, and drops axes of extent 1. Throws past the limit.
PerAxis<Axis> merged(const PerAxis<Axis>& axes, const char* kind);

/// The addresses from the first byte of an array to just past its last.
struct ByteRange {
  std::uintptr_t begin;
  std::uintptr_t end;
};

/// Whether inner_tree can hand the operation's states over as single words: see cuda/chain.cuh.
template <class Op>
inline constexpr bool kFollowable = Op::chains&& std::is_floating_point_v<typename Op::State>;

/// What the planner knows of an entry of the catalog.
struct OperationInfo {
  int index;
  int value_bytes;
  int state_bytes;
  bool followable;
  bool any_order;
  bool chains;
  bool positional;
  bool tuned;  // the stored type has kernels of its own
};

/// A second output, whose strides in elements are the first one's.
struct Second {
  char* output;  // null if there is none
  DType written;
  Result result;
  int shift;  // log2 of its element's size over the first one's
};

struct Problem {
  const char* name;
  DType input_dtype;
  OperationInfo operation;
  Conversion conversion;
  DType written;  // one of the operation's Outputs
  Settings settings;
  bool chained;  // inner_tree, on a length where it differs from tree
  Device device;
  const char* input;
  ByteRange input_range;
  char* output;
  Second second;
  bool keeps_states = false;  // the output takes each last state, unfinished
  Geometry geometry;
};

[[noreturn]] inline void refuse(const std::string& cause) { throw std::invalid_argument(cause); }
inline bool is_cpu(Device device) { return device.kind == Device::Kind::cpu; }
/// An address that no array has, for validating and planning calls whose memory is elsewhere.
inline void* nowhere() { return reinterpret_cast<void*>(std::uintptr_t{1} << 61); }

DType accumulator_of(DType dtype);
DType without_sign(DType dtype);
enum class Family : std::uint8_t;
OperationInfo find_operation(Family family, Conversion conversion);
int checked_axis(int64_t axis, int rank);
void check_output(const View& output, const Dims& shape, DType dtype, Device device);

/// Throws on any bad input. Of two results, this makes the first.
Problem make_problem(Reduction reduction, const View& input, const Axes& axes,
                     const MutableView& output, const Options& options);

/// One problem for both results, or else one for each.
std::pair<Problem, std::optional<Problem>> make_pair_problems(Reduction reduction,
                                                              const View& input, const Axes& axes,
                                                              const MutableView& first,
                                                              const MutableView& second,
                                                              const Options& options);

const char* name_of(Reduction reduction);
std::string to_string(const Dims& shape);
std::string to_string(Device device);

}  // namespace samebits::detail
