// The gradients of softmax, log_softmax and logsumexp, and the softmax of misaligned rows.
#include "rowwise/sweeps.hpp"

#include "core/array_checks.hpp"
#include "samebits/normalize.hpp"
#include "sweep/api.hpp"

namespace samebits {
namespace detail {
namespace {

constexpr auto result = SweepOperand::result;

// The same formulas as below, with each sum taken ahead.
void exact_backward_from_result(RowwiseKind kind, const View& grad, const View& y, int axis,
                                const MutableView& out, Workspace& workspace,
                                Allocator* allocator) {
  const Options exactly{.keepdims = true,
                        .dtype = workspace.accumulator,
                        .order = Order::exact,
                        .stream = workspace.stream,
                        .allocator = allocator};
  const auto [totals, of_y] = workspace.arrays<2>(collapsed(y.shape, only_axis(axis)));
  if (kind == RowwiseKind::log_softmax) {
    sum(grad, {axis}, totals, exactly);
    return Sweep(workspace, y.shape).write<LogSoftmaxGradient>({y, grad, totals}, out).run();
  }
  vecdot(y, grad, axis, totals, exactly);
  if (is_half(y.dtype)) {
    sum(y, {axis}, of_y, exactly);
    Sweep(workspace, totals.shape)
        .write<pointwise::DivideAdd>({-0.0, totals, of_y, 1}, totals)
        .run();
  }
  Sweep(workspace, y.shape).write<SoftmaxGradient>({y, grad, totals}, out).run();
}

void backward_from_result(RowwiseKind kind, const View& grad, const View& y, int64_t axis,
                          const MutableView& out, const Options& options) {
  ArrayChecks checks(y.device);
  checks.real_input(y, "the result");
  checks.real_input(grad, y.shape, "grad");
  checks.output(out, y.shape, "out");
  Workspace workspace(y.device, accumulator_of(grad.dtype), options.stream, options.allocator);
  const int along = checked_axis(axis, y.shape.size());
  if (options.order == Order::exact && !y.shape.empty())
    return exact_backward_from_result(kind, grad, y, along, out, workspace, options.allocator);
  Sweep rows(workspace, y.shape, only_axis(along));
  if (kind == RowwiseKind::log_softmax) {
    return rows.fold<Total<Copy>>({grad}, {1}, {0})
        .write<LogSoftmaxGradient>({y, grad, result(0)}, out)
        .run();
  }
  is_half(y.dtype) ? rows.fold<ExpectedGradient<true>>({y, grad}, {}, {0})
                   : rows.fold<ExpectedGradient<false>>({y, grad}, {}, {0});
  rows.write<SoftmaxGradient>({y, grad, result(0)}, out).run();
}

}  // namespace

void sweep_softmax(const RowwiseProblem& problem, Stream stream, Allocator* allocator) {
  const Device device = problem.factors.device;
  View x(problem.input, problem.factors.conversion.stored, {}, {}, device);
  MutableView out(problem.output, problem.written, {}, {}, device);
  PerAxis<Axis> axes = problem.rows;
  axes.push_back(problem.along);
  for (const Axis& axis : axes) {
    x.shape.push_back(axis.extent);
    x.byte_strides.push_back(axis.in_stride);
    out.byte_strides.push_back(axis.out_stride);
  }
  out.shape = x.shape;
  Workspace workspace(device, accumulator_of(problem.written), stream, allocator);
  Sweep rows(workspace, x.shape, only_axis(axes.size() - 1));
  rows.fold<SoftmaxFactors>({x}, {}, {0, 0, 0});
  problem.kind == RowwiseKind::softmax ? rows.write<Probability>({x, result(0), result(1)}, out)
                                       : rows.write<LogProbability>({x, result(0), result(2)}, out);
  rows.run();
}

std::vector<cuda::KernelSource> softmax_sweep_kernels(DType input) {
  return kernels_of([&](const Placeholder& array) {
    for (const int64_t length : kUsualLengths) {
      const auto full = [&] { return array({4096, length}, input); };
      for (const RowwiseKind kind : {RowwiseKind::softmax, RowwiseKind::log_softmax}) {
        backward_from_result(kind, full(), full(), 1, full(), {});
        if (length % 2 == 1 && length <= kLongestSweptRow)
          sweep_softmax(make_rowwise(kind, full(), 1, {}, 0, full(), {}), nullptr, nullptr);
      }
      logsumexp_backward(array({4096}, input), full(), {1}, full());
    }
  });
}

}  // namespace detail

void softmax_backward(const View& grad, const View& y, std::int64_t axis, const MutableView& out,
                      const Options& options) {
  detail::backward_from_result(detail::RowwiseKind::softmax, grad, y, axis, out, options);
}

void log_softmax_backward(const View& grad, const View& y, std::int64_t axis,
                          const MutableView& out, const Options& options) {
  detail::backward_from_result(detail::RowwiseKind::log_softmax, grad, y, axis, out, options);
}

void logsumexp_backward(const View& grad, const View& x, const Axes& axes, const MutableView& out,
                        const Options& options) {
  using namespace detail;
  ArrayChecks checks(x.device);
  checks.real_input(x, "the input");
  checks.real_input(grad, result_shape(x.shape, axes, options.keepdims), "grad");
  std::optional<View> mask;
  if (options.where != nullptr) {
    checks.input(*options.where, "where");
    if (options.where->dtype != DType::bool8) throw DTypeError("where must be bool");
    mask = broadcast(*options.where, x.shape, "where");
  }
  checks.output(out, x.shape, "out");

  AxisSet reduced = axes.list() ? 0 : axes_from(0);
  for (const int64_t axis : axes.list().value_or(Dims{}))
    reduced |= only_axis(checked_axis(axis, x.shape.size()));
  View of_rows(grad.data, grad.dtype, collapsed(x.shape, reduced), {}, x.device);
  for (int axis = 0, own = 0; axis < x.shape.size(); ++axis) {
    const bool has_axis = options.keepdims || (reduced & only_axis(axis)) == 0;
    of_rows.byte_strides.push_back(has_axis ? grad.byte_strides[own++] : 0);
  }
  Workspace workspace(x.device, accumulator_of(grad.dtype), options.stream, options.allocator);
  if (options.order == Order::exact) {
    const auto [peaks, shares] = workspace.arrays<2>(of_rows.shape);
    Problem totals = make_problem(Reduction::logsumexp, x, axes, shares,
                                  {.keepdims = true,
                                   .dtype = workspace.accumulator,
                                   .order = Order::exact,
                                   .where = options.where});
    totals.settings.result = Result::total;
    totals.second = {
        static_cast<char*>(peaks.data) + (totals.output - static_cast<char*>(shares.data)),
        totals.written, Result::peak, 0};
    run(totals, options.stream, options.allocator);
    Sweep(workspace, shares.shape)
        .write<pointwise::DivideAdd>({-0.0, of_rows, shares, 1}, shares)
        .run();
    return Sweep(workspace, x.shape)
        .write<LogSumExpGradient>({x, {mask, 1}, peaks, shares}, out)
        .run();
  }
  Sweep(workspace, x.shape, reduced)
      .fold<LogSumExpShares>({x, {mask, 1}}, {of_rows}, {0, 0})
      .write<LogSumExpGradient>({x, {mask, 1}, result(0), result(1)}, out)
      .run();
}

}  // namespace samebits
