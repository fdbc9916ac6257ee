// A validated call in canonical form: all that a back end needs to know.
#pragma once

#include "core/axes.hpp"
#include "core/validation.hpp"
#include "ops/lookup.hpp"
#include "ops/maps.hpp"
#include "ops/operands.hpp"

namespace samebits::detail {

/// The inputs in each tree of Order::inner_tree.
inline constexpr int64_t kInnerTreeBlock = 8192;

/// Both lists run from the innermost axis outward and hold at least one axis. Reduced axes are in
/// the contract's order; kept axes are sorted by input stride.
struct Geometry {
  PerAxis<Axis> kept;
  PerAxis<Axis> reduced;

  int64_t outputs() const { return element_count(kept); }
  int64_t length() const { return element_count(reduced); }
};

/// An array that a map reads. The axes of the geometry have its strides.
struct Operand {
  const char* data;
  Conversion conversion;
};

/// A reduction is map, fold, finish. Without a map, it folds `input` itself.
struct Problem {
  const char* name;
  DType input_dtype;
  OperationInfo operation;
  Conversion conversion;
  DType written;  // one of the operation's Outputs
  Settings settings;
  bool chained;  // inner_tree, on a length where it differs from tree
  bool exact = false;
  Family family = Family::sum;  // of the recipe, for Order::exact
  Device device;
  const char* input;
  ByteRange input_range;
  char* output;
  SecondOutput second;
  MapKind map = MapKind::none;
  Operand others[kMaxOperands - 1];  // the map's operands after `input`
  bool keeps_states = false;         // the output takes each last state, unfinished
  int64_t origin = 0;  // on a CPU, states that are kept count their positions from here
  Geometry geometry;

  Operand operand(int number) const {
    return number == 0 ? Operand{input, conversion} : others[number - 1];
  }
};

/// Whether an operand's address and strides are all multiples of `bytes`.
bool input_is_aligned(const Problem& problem, int bytes, int operand = 0);

Source input_source(const Problem& problem, int operand = 0);

/// Throws on any bad input. Of two results, this makes the first.
Problem make_problem(Reduction reduction, const View& input, const Axes& axes,
                     const MutableView& output, const Options& options);

/// One problem for both results, or else one for each.
std::pair<Problem, std::optional<Problem>> make_pair_problems(Reduction reduction,
                                                              const View& input, const Axes& axes,
                                                              const MutableView& first,
                                                              const MutableView& second,
                                                              const Options& options);

Problem make_vecdot(const View& x, const View& y, int64_t axis, const MutableView& output,
                    const Options& options);

Problem make_average(const View& x, const View& weights, const Axes& axes,
                     const MutableView& output, const Options& options);

}  // namespace samebits::detail
