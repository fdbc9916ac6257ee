// Validates a matrix product, and finds the largest matrices in its batch.
#include "product/problem.hpp"

#include <utility>

#include "core/array_checks.hpp"

namespace samebits {
namespace detail {
namespace {

// The summed axis of `b`. That of `a` is its last.
int depth_axis(const Dims& b) { return std::max(b.size() - 2, 0); }

int batch_rank(const Dims& shape) { return std::max(shape.size() - 2, 0); }

void check_operand_dtypes(DType a, DType b) {
  for (const DType dtype : {a, b}) {
    if (!is_real(dtype)) {
      throw DTypeError(std::string("matmul takes float16, bfloat16, float32 and float64, not ") +
                       name_of(dtype));
    }
  }
  if (a != b) {
    throw DTypeError(std::string("a is ") + name_of(a) + " but b is " + name_of(b) +
                     "; convert one of them");
  }
}

void check_operand_or_accumulator(DType dtype, DType operands, const char* name) {
  if (dtype == operands || dtype == accumulator_of(operands)) return;
  throw DTypeError(std::string(name) + " must be " + name_of(operands) +
                   (is_half(operands) ? " or float32" : "") + " for these operands, not " +
                   name_of(dtype));
}

// The stride of an operand along one of the result's `rank` batch axes, which align at the end.
int64_t batch_stride(const View& operand, int axis, int rank) {
  const int own = axis - (rank - batch_rank(operand.shape));
  return own < 0 || operand.shape[own] == 1 ? 0 : operand.byte_strides[own];
}

// The result's axes, innermost first. `bias` has the result's shape.
PerAxis<Axis> result_axes(const View& a, const View& b, const std::optional<View>& bias,
                          const View& out) {
  PerAxis<Axis> axes;
  int axis = out.shape.size();
  const auto append = [&](int64_t of_a, int64_t of_b) {
    --axis;
    axes.push_back(
        {out.shape[axis], of_a, out.byte_strides[axis], of_b, bias ? bias->byte_strides[axis] : 0});
  };
  if (b.shape.size() > 1) append(0, b.byte_strides[b.shape.size() - 1]);
  if (a.shape.size() > 1) append(a.byte_strides[a.shape.size() - 2], 0);
  const int rank = axis;
  while (axis > 0) append(batch_stride(a, axis - 1, rank), batch_stride(b, axis - 1, rank));
  return axes;
}

// Takes the longest axis along which an operand does not change, and leaves an extent of 1. So a
// batch of single rows times one matrix runs as one product.
Axis take_longest(PerAxis<Axis>& axes, Stride constant) {
  Axis* longest = nullptr;
  for (Axis& axis : axes) {
    if (axis.*constant == 0 && (longest == nullptr || axis.extent > longest->extent))
      longest = &axis;
  }
  const Axis single(1, 0, 0);
  return longest == nullptr ? single : std::exchange(*longest, single);
}

Axis with_operands_swapped(Axis axis) {
  std::swap(axis.*kStrideOfA, axis.*kStrideOfB);
  return axis;
}

}  // namespace

ProductProblem ProductProblem::transposed() const {
  ProductProblem result = *this;
  std::swap(result.a, result.b);
  result.rows = with_operands_swapped(columns);
  result.columns = with_operands_swapped(rows);
  result.depth = with_operands_swapped(depth);
  for (Axis& axis : result.batch) axis = with_operands_swapped(axis);
  return result;
}

ProductProblem make_product(const View& a, const View& b, const MutableView& out,
                            const MatmulOptions& options) {
  ArrayChecks checks(a.device);
  checks.input(a, "a");
  checks.input(b, "b");
  check_operand_dtypes(a.dtype, b.dtype);
  const Dims shape = matmul_shape(a.shape, b.shape);
  if (options.leaf <= 0 || options.leaf % kChainStep != 0) {
    refuse("leaf must be a positive multiple of 16, not " + std::to_string(options.leaf));
  }
  std::optional<View> bias;
  if (options.bias) {
    checks.input(*options.bias, "bias");
    check_operand_or_accumulator(options.bias->dtype, a.dtype, "bias");
    bias = broadcast(*options.bias, shape, "bias");
  }
  check_operand_or_accumulator(out.dtype, a.dtype, "the result");
  checks.output(out, shape, "out");

  PerAxis<Axis> axes = merged(result_axes(a, b, bias, out), "result");
  const Axis rows = take_longest(axes, kStrideOfB);
  const Axis columns = take_longest(axes, kStrideOfA);
  const int last = a.shape.size() - 1;
  return {.a = static_cast<const char*>(a.data),
          .b = static_cast<const char*>(b.data),
          .bias = bias ? static_cast<const char*>(bias->data) : nullptr,
          .out = static_cast<char*>(out.data),
          .dtype = a.dtype,
          .bias_dtype = bias ? bias->dtype : a.dtype,
          .out_dtype = out.dtype,
          .rows = rows,
          .columns = columns,
          .depth = {a.shape[last], a.byte_strides[last], 0, b.byte_strides[depth_axis(b.shape)]},
          .batch = merged(axes, "batch"),
          .leaf = std::min(options.leaf, kMaxElements),
          .device = a.device};
}

}  // namespace detail

Dims matmul_shape(const Dims& a, const Dims& b) {
  using detail::batch_rank;
  const auto refuse = [&](const char* cause) {
    detail::refuse("a has the shape " + detail::to_string(a) + " and b has " +
                   detail::to_string(b) + ", but " + cause);
  };
  if (a.empty() || b.empty()) refuse("each needs at least one axis");
  if (a[a.size() - 1] != b[detail::depth_axis(b)]) refuse("the summed axes must be equally long");
  Dims shape;
  for (int from_end = std::max(batch_rank(a), batch_rank(b)); from_end > 0; --from_end) {
    const auto extent = [&](const Dims& of) {
      return from_end > batch_rank(of) ? 1 : of[batch_rank(of) - from_end];
    };
    if (extent(a) != extent(b) && extent(a) != 1 && extent(b) != 1)
      refuse("their batch axes must broadcast");
    shape.push_back(extent(a) == 1 ? extent(b) : extent(a));
  }
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b[b.size() - 1]);
  detail::checked_count(shape, "the result");
  return shape;
}

}  // namespace samebits
