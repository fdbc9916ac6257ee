// A sweep in canonical form, and the choices that both back ends make alike.
#pragma once

#include <array>

#include "core/axes.hpp"
#include "core/validation.hpp"
#include "ops/formulas/catalog.hpp"
#include "sweep/kernels/args.hpp"

namespace samebits::detail {

enum class OperandKind : std::uint8_t { constant, array, one_hot, result };

struct OperandEntry {
  OperandKind kind = OperandKind::constant;
  DType dtype = DType::float64;
  char* data = nullptr;
  double constant = 0;
  int result = 0;
};

/// A set of operands, with a bit for each.
using OperandSet = uint32_t;

struct OperandRange {
  int first = 0;
  int end = 0;

  OperandSet set() const { return (OperandSet{1} << end) - (OperandSet{1} << first); }
};

/// From the innermost axis outward.
using SweepAxes = PerAxis<SweepAxis>;

int64_t element_count(const SweepAxes& axes);

/// Merges the neighbours that each of `operands` can walk with one stride. At least one axis stays.
SweepAxes merged(const SweepAxes& axes, OperandSet operands);

struct SweepProblem {
  DType accumulator;
  int row_formula = -1;
  int element_formula = -1;
  RowConstants constants{};
  OperandEntry operands[kMaxSweepOperands];
  int operand_count = kStatesOperand + 1;
  OperandRange inputs, row_inputs, results, element_inputs;
  int output = 0;
  /// Neither is merged yet, since that depends on which operands a pass touches.
  SweepAxes kept, along;
  int64_t rows = 0;
  int64_t length = 0;
  int lead = 0;  // the operand whose layout decides how the rows are read

  /// Sets the fields that follow from the operands and axes. Throws if there are too many axes.
  void prepare();

  bool folds() const { return row_formula >= 0; }
  bool writes() const { return element_formula >= 0 && length > 0; }
  OperandSet fold_operands() const;
  OperandSet element_operands() const;
  /// Whether an operand is an array with an element of its own at each position.
  bool streams(int operand) const;

  /// The distance in the lead's memory between neighbouring rows, and between positions.
  int64_t row_step() const;
  int64_t position_step() const;

  /// The axes of a pass that only writes elements, with the output's innermost first.
  SweepAxes element_axes() const;

  /// Makes `operand` an array in `memory` with `bytes` for each row.
  void place_per_row(int operand, char* memory, int64_t bytes);
  /// The scratch that `store_results` needs.
  int64_t result_bytes() const;
  /// Has the results that the element formula reads stored, for it to read as arrays.
  void store_results(char* memory);

  /// In a channels-last group, neighbours in memory are channels, which are far apart in the row.
  /// Then it is faster to fold aligned runs of each channel side by side. This gives their length,
  /// or 0 if the problem is not of that kind.
  int64_t run_length() const;
  /// The problem whose rows are those runs. The states must have been placed, in the row's order.
  SweepProblem runs(int state_bytes) const;
};

template <class... Formulas, class Visitor>
void visit_formula(Types<Formulas...> /*catalog*/, int index, Visitor visitor) {
  int next = 0;
  (void)((next++ == index && (visitor(Formulas{}), true)) || ...);
}

int state_bytes(const SweepProblem& problem);

}  // namespace samebits::detail
