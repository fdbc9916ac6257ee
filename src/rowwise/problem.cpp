// Validates a row-wise call, and sets up the reduction that finds each row's factors.
#include "rowwise/problem.hpp"

namespace samebits::detail {
namespace {

Weight checked_weight(const View& weight, int64_t length, const View& out, ByteRange out_range) {
  const ByteRange range = checked_range(weight, "weight");
  if (!is_real(weight.dtype)) {
    throw DTypeError(std::string("weight must be real floating-point, not ") +
                     name_of(weight.dtype));
  }
  if (!(weight.shape == Dims{length})) {
    throw std::invalid_argument("weight has the shape " + to_string(weight.shape) +
                                " but the last axis has " + std::to_string(length) + " elements");
  }
  if (weight.device != out.device) {
    throw std::invalid_argument("weight is on the device " + to_string(weight.device) +
                                " but the input is on " + to_string(out.device));
  }
  check_no_overlap(weight, range, out, out_range, "weight");
  return {static_cast<const char*>(weight.data), weight.byte_strides[0], weight.dtype};
}

void set_axes(RowwiseProblem& problem, const View& x, int axis, const View& out) {
  problem.along = {1, 0, 0};
  for (int i = 0; i < x.shape.size(); ++i) {
    const Axis own{x.shape[i], x.byte_strides[i], out.byte_strides[i]};
    i == axis ? void(problem.along = own) : problem.rows.push_back(own);
  }
  if (problem.along.extent == 0 || element_count(problem.rows) == 0) {
    problem.rows = {{0, 0, 0}};
    problem.along = {problem.along.extent, 0, 0};
  }
  if (problem.along.extent == 1) problem.along = {1, size_of(x.dtype), size_of(out.dtype)};
  sort_by_memory(problem.rows);
  problem.rows = merged(problem.rows, "kept");
}

void set_factors(RowwiseProblem& problem, const View& x, ByteRange range, DType requested,
                 double eps) {
  const bool rms = problem.kind == RowwiseKind::rms_norm;
  Problem& factors = problem.factors;
  factors.name = kRowwiseNames[static_cast<int>(problem.kind)];
  factors.input_dtype = x.dtype;
  factors.conversion = {x.dtype, requested};
  factors.family = rms ? Family::squares : Family::logsumexp;
  factors.operation = find_operation(factors.family, requested);
  factors.written = accumulator_of(requested);
  factors.settings = {problem.along.extent, eps, 0, 0, Result::value, false};
  visit_epilogue(problem.kind, factors.written,
                 [&](auto scale) { factors.settings.result = scale.factor; });
  factors.chained = false;
  factors.device = x.device;
  factors.input = problem.input;
  factors.input_range = range;
  factors.output = nullptr;
  factors.second = {nullptr, factors.written, rms ? Result::value : Result::peak, 0};
  factors.geometry = {problem.rows, {{problem.along.extent, problem.along.in_stride, 0}}};
  int64_t stride = problem.factor_bytes();
  for (Axis& axis : factors.geometry.kept) {
    axis.out_stride = stride;
    stride *= axis.extent;
  }
}

}  // namespace

RowwiseProblem make_rowwise(RowwiseKind kind, const View& x, int64_t named_axis,
                            const std::optional<View>& weight, double eps, const View& out,
                            const Options& options) {
  const std::string name = kRowwiseNames[static_cast<int>(kind)];
  const DType requested = options.dtype.value_or(x.dtype);
  const ByteRange range = checked_range(x, "the input");
  const int axis = checked_axis(named_axis, x.shape.size());
  if (!is_real(requested) || is_complex(x.dtype)) {
    throw DTypeError(name + " needs real floating-point input, not " +
                     name_of(is_complex(x.dtype) ? x.dtype : requested) +
                     (is_integral(x.dtype) ? "; set dtype to convert it" : ""));
  }
  const bool is_exact = options.order == Order::exact && kind != RowwiseKind::rms_norm;
  if (options.order != Order::tree && !is_exact)
    refuse(name + " has only the order tree" +
           (kind == RowwiseKind::rms_norm ? "" : " and the order exact"));
  if (options.where != nullptr) throw std::invalid_argument(name + " takes no where");
  if (is_nan(eps)) throw std::invalid_argument("eps must not be NaN");
  check_output(out, x.shape, requested, x.device);
  const ByteRange out_range = checked_range(out, "out");
  check_in_place_or_apart(x, range, out, out_range);

  RowwiseProblem problem;
  problem.kind = kind;
  problem.input = static_cast<const char*>(x.data);
  problem.output = static_cast<char*>(const_cast<void*>(out.data));
  problem.written = requested;
  set_axes(problem, x, axis, out);
  problem.weight =
      weight ? checked_weight(*weight, problem.along.extent, out, out_range) : Weight{};
  set_factors(problem, x, range, requested, eps);
  problem.factors.exact = is_exact;
  return problem;
}

void place_factors(Problem& factors, char* memory) {
  factors.output = memory;
  if (factors.second.result == Result::peak)
    factors.second.output = memory + size_of(factors.written);
}

}  // namespace samebits::detail
