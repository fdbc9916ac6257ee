// Sweeps: the engine behind norms, losses and fused gradients. A sweep runs a row formula over the
// rows of some arrays, or an element formula over their elements, or one and then the other.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/cuda/source.hpp"
#include "sweep/problem.hpp"

namespace samebits::detail {

/// What a sweep reads or writes. It refers to its view, and so lives only as an argument.
class SweepOperand {
 public:
  /// The same number everywhere. The default, as a result, is one that is not stored.
  SweepOperand(double constant = 0) : entry_{.constant = constant} {}
  /// A view that broadcasts to the sweep's shape. The caller has validated it.
  template <class Void>
  SweepOperand(const BasicView<Void>& view) {
    // Only a row without positions can have an empty operand, and reads it as 0.
    if (std::ranges::count(view.shape, 0) > 0) return;
    entry_ = {OperandKind::array, view.dtype,
              static_cast<char*>(const_cast<void*>(static_cast<const void*>(view.data)))};
    shape_ = &view.shape;
    strides_ = &view.byte_strides;
  }
  template <class Void>
  SweepOperand(const std::optional<BasicView<Void>>& view, double otherwise = 0)
      : SweepOperand(view ? SweepOperand(*view) : SweepOperand(otherwise)) {}

  /// For an element formula: a result of the row formula. If that is stored too, then in the
  /// accumulator's type.
  static SweepOperand result(int number) {
    SweepOperand operand;
    operand.entry_ = {.kind = OperandKind::result, .result = number};
    return operand;
  }
  /// 1 at the position that an aligned int64 of the row names, and 0 elsewhere. The rows must have
  /// one axis.
  static SweepOperand one_hot(const MutableView& positions) {
    SweepOperand operand(positions);
    if (operand.entry_.kind == OperandKind::array) operand.entry_.kind = OperandKind::one_hot;
    return operand;
  }

 private:
  friend class Sweep;
  OperandEntry entry_;
  const Dims* shape_ = nullptr;
  const Dims* strides_ = nullptr;
};

/// A set of axes, with a bit for each.
using AxisSet = uint64_t;
inline AxisSet axes_from(int first) { return first < kMaxRank ? ~AxisSet{0} << first : 0; }
inline AxisSet only_axis(int axis) { return AxisSet{1} << axis; }

/// `shape` with the extent 1 along `axes`.
Dims collapsed(Dims shape, AxisSet axes);

/// Where a call runs, and the scratch that its sweeps share. That is freed with the workspace.
class Workspace {
 public:
  Workspace(Device device, DType accumulator, Stream stream, Allocator* allocator)
      : device(device), accumulator(accumulator), stream(stream), allocator_(allocator) {}

  char* bytes(int64_t count);
  /// Row-major arrays of the accumulator's type. One allocation serves them all.
  template <int N>
  std::array<MutableView, N> arrays(const Dims& shape) {
    const int64_t each =
        round_up(checked_count(shape, "scratch") * size_of(accumulator), kPackBytes);
    char* memory = bytes(N * each);
    std::array<MutableView, N> views;
    for (int i = 0; i < N; ++i) views[i] = {memory + i * each, accumulator, shape, device};
    return views;
  }

  const Device device;
  const DType accumulator;
  Stream const stream;  // NOLINT(misc-misplaced-const)

 private:
  Allocator* allocator_;
  std::vector<std::shared_ptr<void>> blocks_;
};

/// Built and run in one expression, as in `Sweep(...).fold<F>(...).write<G>(...).run()`.
class Sweep {
 public:
  using Operands = std::initializer_list<SweepOperand>;

  /// A row runs along the `reduced` axes of `shape`, in row-major order.
  Sweep(Workspace& workspace, const Dims& shape, AxisSet reduced = 0);

  /// `row_inputs` and `results` have the extent 1 along the row.
  template <class Formula>
  Sweep& fold(Operands inputs, Operands row_inputs, Operands results, double eps = 0,
              double momentum = 0) {
    constexpr int kIndex = index_in<Formula>(RowFormulas{});
    problem_.row_formula = kIndex;
    problem_.constants = {0, eps, momentum};
    problem_.inputs = add(inputs, Formula::kInputs);
    problem_.row_inputs = add(row_inputs, Formula::kRowInputs);
    problem_.results = add(results, Formula::kResults);
    return *this;
  }

  /// `out` may be one of the inputs, with the same strides.
  template <class Formula>
  Sweep& write(Operands inputs, const MutableView& out) {
    constexpr int kIndex = index_in<Formula>(ElementFormulas{});
    problem_.element_formula = kIndex;
    problem_.element_inputs = add(inputs, Formula::kInputs);
    problem_.output = add({out}, 1).first;
    return *this;
  }

  void run();

 private:
  OperandRange add(Operands operands, int expected);

  Workspace& workspace_;
  AxisSet reduced_;
  SweepAxes axes_;  // in the order of the shape
  SweepProblem problem_;
};

/// What the sweeps of one thread have run, for tests and for the list of kernels.
struct SweepLog {
  /// Plans for a large GPU, and neither allocates nor runs.
  bool dry = false;
  std::vector<std::string> routes;
  std::vector<cuda::KernelSource> kernels;
};
inline thread_local SweepLog* sweep_log = nullptr;
inline void log_route(const char* name) {
  if (sweep_log != nullptr) sweep_log->routes.emplace_back(name);
}
inline bool is_dry_run() { return sweep_log != nullptr && sweep_log->dry; }

/// Runs `calls` dry, and returns the kernels of their sweeps. It gets a function that makes
/// row-major GPU arrays without memory.
using Placeholder = std::function<MutableView(const Dims&, DType)>;
std::vector<cuda::KernelSource> kernels_of(const std::function<void(const Placeholder&)>& calls);

/// Row lengths that between them take the usual kernels.
inline constexpr int64_t kUsualLengths[] = {64, 128, 197, 256, 512, 1024, 4096, 50257};

}  // namespace samebits::detail
