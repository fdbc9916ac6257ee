// Orders and merges the axes of a sweep.
#include "sweep/problem.hpp"

namespace samebits::detail {
namespace {

constexpr int64_t kShortestRun = 16;
constexpr int64_t kLongestRun = 1024;
constexpr OperandSet kOwnOperands = 1U << kPositionsOperand | 1U << kStatesOperand;

// A broadcast axis counts as the farthest.
int64_t step_of(const SweepAxis& axis, int operand) {
  const int64_t stride = axis.strides[operand];
  return stride == 0 ? std::numeric_limits<int64_t>::max() : std::abs(stride);
}

// An insertion sort, which is stable and allocates nothing.
void sort_by(SweepAxes& axes, int operand) {
  const auto nearer = [&](const SweepAxis& a, const SweepAxis& b) {
    return step_of(a, operand) < step_of(b, operand);
  };
  for (SweepAxis* next = axes.begin(); next != axes.end(); ++next)
    std::rotate(std::upper_bound(axes.begin(), next, *next, nearer), next, next + 1);
}

void set_dense_strides(SweepAxes& axes, int operand, int64_t stride) {
  for (SweepAxis& axis : axes) {
    axis.strides[operand] = stride;
    stride *= axis.extent;
  }
}

}  // namespace

int64_t element_count(const SweepAxes& axes) {
  int64_t count = 1;
  for (const SweepAxis& axis : axes) count *= axis.extent;
  return count;
}

SweepAxes merged(const SweepAxes& axes, OperandSet operands) {
  SweepAxes result;
  for (const SweepAxis& outer : axes) {
    SweepAxis* inner = result.empty() ? nullptr : result.end() - 1;
    bool continues = inner != nullptr;
    for (OperandSet left = operands; left != 0 && continues; left &= left - 1) {
      const int operand = std::countr_zero(left);
      continues = outer.strides[operand] == inner->extent * inner->strides[operand];
    }
    continues ? void(inner->extent *= outer.extent) : result.push_back(outer);
  }
  if (result.empty()) result.push_back({1, {}});
  return result;
}

void SweepProblem::prepare() {
  rows = element_count(kept);
  length = element_count(along);
  constants.count = static_cast<double>(length);
  lead = element_formula >= 0 ? output : inputs.first;
  for (int operand = inputs.end - 1; operand >= inputs.first; --operand) {
    if (streams(operand)) lead = operand;
  }
  sort_by(kept, lead);
  if (std::ranges::count(operands, OperandKind::one_hot, &OperandEntry::kind) > 0)
    set_dense_strides(along, kPositionsOperand, 1);
  if (kept.size() + along.size() < kMaxMergedAxes) return;
  const OperandSet all = fold_operands() | element_operands();
  const int axes = merged(kept, all).size() + merged(along, all).size();
  if (axes > kMaxMergedAxes) {
    refuse(std::to_string(axes) + " axes are left after merging, past the limit of " +
           std::to_string(kMaxMergedAxes));
  }
}

OperandSet SweepProblem::fold_operands() const {
  return kOwnOperands | inputs.set() | row_inputs.set() | results.set();
}

OperandSet SweepProblem::element_operands() const {
  return 1U << kPositionsOperand | element_inputs.set() | 1U << output;
}

bool SweepProblem::streams(int operand) const {
  const auto varies = [&](const SweepAxis& axis) { return axis.strides[operand] != 0; };
  return operands[operand].kind == OperandKind::array && std::ranges::all_of(kept, varies) &&
         std::ranges::all_of(along, varies);
}

int64_t SweepProblem::row_step() const {
  return step_of(kept.empty() ? SweepAxis{} : kept[0], lead);
}

int64_t SweepProblem::position_step() const {
  return step_of(along.empty() ? SweepAxis{} : along[0], lead);
}

SweepAxes SweepProblem::element_axes() const {
  SweepAxes axes = along;
  for (const SweepAxis& axis : kept) axes.push_back(axis);
  sort_by(axes, output);
  axes = merged(axes, element_operands());
  if (axes.size() > kMaxMergedAxes) refuse("the output's axes are too many after merging");
  return axes;
}

void SweepProblem::place_per_row(int operand, char* memory, int64_t bytes) {
  operands[operand] = {OperandKind::array, accumulator, memory};
  set_dense_strides(kept, operand, bytes);
}

int64_t SweepProblem::result_bytes() const {
  int64_t bytes = 0;
  for (const OperandEntry& operand : operands) {
    if (operand.kind == OperandKind::result &&
        operands[results.first + operand.result].kind == OperandKind::constant)
      bytes += round_up(rows * size_of(accumulator), kPackBytes);
  }
  return bytes;
}

void SweepProblem::store_results(char* memory) {
  for (int operand = element_inputs.first; operand < element_inputs.end; ++operand) {
    if (operands[operand].kind != OperandKind::result) continue;
    const int result = results.first + operands[operand].result;
    if (operands[result].kind == OperandKind::constant) {
      place_per_row(result, memory, size_of(accumulator));
      memory += round_up(rows * size_of(accumulator), kPackBytes);
    }
    operands[operand] = operands[result];
    for (SweepAxis& axis : kept) axis.strides[operand] = axis.strides[result];
  }
}

int64_t SweepProblem::run_length() const {
  if (length == 0 || along.size() < 2 || kept.size() + along.size() >= kMaxMergedAxes) return 0;
  const SweepAxes axes = merged(along, fold_operands());
  const int64_t nearest = std::min(row_step(), position_step());
  const bool outer_is_nearest =
      std::any_of(axes.begin() + 1, axes.end(),
                  [&](const SweepAxis& axis) { return step_of(axis, lead) < nearest; });
  const int64_t run = std::min(axes[0].extent & -axes[0].extent, kLongestRun);
  return outer_is_nearest && run >= kShortestRun ? run : 0;
}

SweepProblem SweepProblem::runs(int state_bytes) const {
  const int64_t run = run_length();
  SweepAxes outer = merged(along, fold_operands());
  SweepProblem cut = *this;
  cut.along = {outer[0]};
  cut.along[0].extent = cut.length = run;
  outer[0].extent /= run;
  for (int64_t& stride : outer[0].strides) stride *= run;
  set_dense_strides(outer, kStatesOperand, state_bytes);
  for (const SweepAxis& axis : outer) {
    if (axis.extent > 1) cut.kept.push_back(axis);
  }
  sort_by(cut.kept, lead);
  cut.rows = element_count(cut.kept);
  return cut;
}

int state_bytes(const SweepProblem& problem) {
  int bytes = 0;
  visit_formula(RowFormulas{}, problem.row_formula, [&]<class Formula>(Formula) {
    bytes = problem.accumulator == DType::float32
                ? sizeof(typename Formula::template State<float>)
                : sizeof(typename Formula::template State<double>);
  });
  return bytes;
}

}  // namespace samebits::detail
