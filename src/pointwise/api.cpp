#include "pointwise/api.hpp"

#include "core/array_checks.hpp"

namespace samebits::detail::pointwise {
namespace {

DType working_dtype(Precision precision, DType result) {
  if (precision == Precision::accumulator) return accumulator_of(result);
  return precision == Precision::wider && is_half(result) ? DType::float32 : DType::float64;
}

SweepOperand checked(const Operand& operand, const MutableView& out, ByteRange written) {
  const View* array = std::get_if<View>(&operand);
  if (array == nullptr) return std::get<double>(operand);
  ArrayChecks(out.device).real_input(*array, "an operand");
  check_in_place_or_apart(broadcast(*array, out.shape, "an operand"),
                          checked_range(*array, "an operand"), out, written);
  return *array;
}

}  // namespace

std::span<const char* const> function_names() {
  static constexpr auto kNames = []<class... Each>(Types<Each...>) {
    return std::array{Each::kName...};
  }(Functions{});
  return kNames;
}

void evaluate(int function, std::span<const Operand> operands, const MutableView& out,
              Stream stream) {
  ArrayChecks(out.device).real_input(out, "out");
  const ByteRange written = checked_range(out, "out");
  bool is_done = false;
  visit_formula(Functions{}, function, [&]<class Function>(Function) {
    if (std::ssize(operands) != Function::kInputs) return;
    Workspace workspace(out.device, working_dtype(Function::kPrecision, out.dtype), stream,
                        nullptr);
    [&]<int... I>(std::integer_sequence<int, I...>) {
      Sweep(workspace, out.shape)
          .write<Function>({checked(operands[I], out, written)...}, out)
          .run();
    }
    (std::make_integer_sequence<int, Function::kInputs>{});
    is_done = true;
  });
  if (!is_done) refuse("there is no such pointwise function of so many operands");
}

std::vector<cuda::KernelSource> usual_kernels(DType dtype) {
  if (!is_real(dtype)) return {};
  return kernels_of([&](const Placeholder& array) {
    const auto full = [&] { return array({1 << 20}, dtype); };
    for (int function = 0; function < std::ssize(function_names()); ++function) {
      visit_formula(Functions{}, function, [&]<class Function>(Function) {
        const Operand x = View(full());
        if (Function::kInputs == 1) evaluate(function, {&x, 1}, full(), nullptr);
      });
    }
  });
}

}  // namespace samebits::detail::pointwise
