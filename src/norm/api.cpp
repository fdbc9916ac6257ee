// Validates the calls of norms, and runs them as sweeps.
#include "norm/api.hpp"

namespace samebits {
namespace detail {
namespace {

constexpr auto result = SweepOperand::result;

template <class... Views>
int rank_of_first(const Views&... views) {
  int rank = 0;
  (void)((views && (rank = views->shape.size(), true)) || ...);
  return rank;
}

// The parts that the forward and the backward call share.
class Norm : public NormProblem {
 public:
  Norm(NormKind kind, int64_t groups, const View& input, int parameter_axes, DType accumulator,
       const NormOptions& options)
      : NormProblem(kind, groups, input, parameter_axes, options),
        checks(input.device),
        workspace(input.device, accumulator, options.stream, options.allocator),
        x(elements(input)),
        first(x),
        running_mean(parameter(options.running_mean)),
        running_var(parameter(options.running_var)),
        options_(options) {
    for (int axis = 0; axis < shape.size(); ++axis) {
      if ((row_axes & only_axis(axis)) != 0) first.shape[axis] = std::min<int64_t>(shape[axis], 1);
    }
  }

  /// Checks the running statistics, and then those of the rows. It follows the checks of inputs.
  void check_statistics(bool updates) {
    if (running_mean && updates) {
      checks.output(*options_.running_mean, parameter_shape, "running_mean");
      checks.output(*options_.running_var, parameter_shape, "running_var");
    } else if (running_mean) {
      checks.real_input(*options_.running_mean, parameter_shape, "running_mean");
      checks.real_input(*options_.running_var, parameter_shape, "running_var");
    }
    if (!options_.mean) return;
    mean = checks.statistic(*options_.mean, row_shape(), workspace.accumulator, "mean");
    rstd = checks.statistic(*options_.rstd, row_shape(), workspace.accumulator, "rstd");
  }

  Dims row_shape() const { return collapsed(shape, row_axes); }
  Sweep rows() { return {workspace, shape, row_axes}; }

  /// What the distances in a row are taken from. Float64 has no digits to spare for a first
  /// element that is an outlier, so it takes a pass to find the mean.
  View anchors() {
    if (workspace.accumulator == DType::float32) return first;
    const MutableView means = workspace.arrays<1>(row_shape())[0];
    rows().fold<RowStatistics>({x, first}, {first, 0, 0}, {means, 0, 0, 0}).run();
    return means;
  }

  /// Sets `mean` and `rstd` for evaluation.
  void use_running_statistics() {
    if (mean) Sweep(workspace, row_shape()).write<Copy>({running_mean}, *mean).run();
    if (!rstd) rstd = workspace.arrays<1>(row_shape())[0];
    Sweep(workspace, row_shape())
        .fold<StoredDeviation>({running_var}, {}, {rstd}, options_.eps)
        .run();
    mean = running_mean;
  }

  ArrayChecks checks;
  Workspace workspace;
  View x;
  View first;  // of each row
  std::optional<MutableView> running_mean, running_var, mean, rstd;

 private:
  const NormOptions& options_;
};

DType checked_accumulator(const View& view, const char* name) {
  ArrayChecks(view.device).real_input(view, name);
  return accumulator_of(view.dtype);
}

// The arrays of a backward call beside those of Norm, as operands of its sweeps.
struct Backward {
  View grad;
  std::optional<View> weight;
  std::optional<MutableView> of_x, of_weight, of_bias;
};

void parameter_gradients(Norm& call, const Backward& arrays) {
  if (!arrays.of_weight && !arrays.of_bias) return;
  Sweep(call.workspace, call.shape, call.sharing_axes)
      .fold<NormGradientSums>({call.x, arrays.grad, call.mean, call.rstd, 1}, {},
                              {arrays.of_bias, arrays.of_weight, 0, 0})
      .run();
}

void rms_backward(Norm& call, const Backward& arrays, double eps) {
  const View& g = arrays.grad;
  const SweepOperand weight(arrays.weight, 1);
  // Products of float64 values could overflow, so those are normalized first.
  const bool one_fold = call.workspace.accumulator == DType::float32;
  if (arrays.of_weight || !one_fold) call.rstd = call.workspace.arrays<1>(call.row_shape())[0];
  Sweep rows = call.rows();
  if (one_fold) {
    rows.fold<RmsGradientSums>({call.x, g, weight}, {}, {call.rstd, 0}, eps);
  } else {
    call.rows().fold<RmsGradientSums>({call.x, 0, 0}, {}, {call.rstd, 0}, eps).run();
    rows.fold<NormGradientSums>({call.x, g, 0, call.rstd, weight}, {}, {0, 0, 0, 0});
  }
  if (arrays.of_x) {
    rows.write<NormGradient>(
        {call.x, g, 0, one_fold ? result(0) : call.rstd, 0, result(one_fold ? 1 : 3), weight, 1},
        *arrays.of_x);
  }
  rows.run();
  parameter_gradients(call, arrays);
}

void training_backward(Norm& call, const Backward& arrays, double eps) {
  if (!call.mean) {
    const auto statistics = call.workspace.arrays<2>(call.row_shape());
    call.mean = statistics[0];
    call.rstd = statistics[1];
    const View anchors = call.anchors();
    call.rows()
        .fold<RowStatistics>({call.x, anchors}, {anchors, 0, 0}, {call.mean, call.rstd, 0, 0}, eps)
        .run();
  }
  // Batch norm's rows are its parameters' too, so one fold serves all three gradients.
  const bool one_fold = call.kind == NormKind::batch;
  const SweepOperand weight(arrays.weight, 1);
  const SweepOperand inner = one_fold ? 1 : weight;
  const SweepOperand outer = one_fold ? weight : 1;
  const SweepOperand unstored;
  Sweep rows = call.rows();
  rows.fold<NormGradientSums>(
      {call.x, arrays.grad, call.mean, call.rstd, inner}, {},
      {one_fold ? arrays.of_bias : unstored, one_fold ? arrays.of_weight : unstored, 0, 0});
  if (arrays.of_x) {
    rows.write<NormGradient>(
        {call.x, arrays.grad, call.mean, call.rstd, result(2), result(3), inner, outer},
        *arrays.of_x);
  }
  if (arrays.of_x || one_fold) rows.run();
  if (!one_fold) parameter_gradients(call, arrays);
}

void evaluation_backward(Norm& call, const Backward& arrays) {
  call.mean.reset();  // the saved ones are the caller's, and say nothing new
  call.rstd.reset();
  call.use_running_statistics();
  if (arrays.of_x)
    call.rows()
        .write<ScaledGradient>({arrays.grad, call.rstd, {arrays.weight, 1}}, *arrays.of_x)
        .run();
  parameter_gradients(call, arrays);
}

}  // namespace

void norm(NormKind kind, int64_t groups, const View& x, const std::optional<View>& weight,
          const std::optional<View>& bias, const MutableView& out, const NormOptions& options) {
  Norm call(kind, groups, x, rank_of_first(weight, bias), checked_accumulator(x, "the input"),
            options);
  call.checks.input(x, "the input");
  if (weight) call.checks.real_input(*weight, call.parameter_shape, "weight");
  if (bias) call.checks.real_input(*bias, call.parameter_shape, "bias");
  call.check_statistics(call.training);
  call.checks.output(out, x.shape, "out", x.dtype);
  const bool updates =
      call.training && call.running_mean && checked_count(x.shape, "the input") > 0;
  if (updates && call.length == 1) {
    refuse("a running variance needs more than one element in a row, but the shape is " +
           to_string(x.shape));
  }

  const auto scale = call.parameter(weight);
  const auto shift = call.parameter(bias);
  if (!call.training) {
    call.use_running_statistics();
    return call.rows()
        .write<Normalized>({call.x, call.mean, call.rstd, {scale, 1}, shift}, out)
        .run();
  }
  // Batch norm moves its running statistics at once. Instance norm first averages its rows'.
  const bool averages = updates && kind == NormKind::instance;
  std::optional<MutableView> old_mean, old_var, new_mean, new_var;
  if (averages) {
    const auto of_rows = call.workspace.arrays<2>(call.row_shape());
    new_mean = of_rows[0];
    new_var = of_rows[1];
  } else if (updates) {
    old_mean = new_mean = call.running_mean;
    old_var = new_var = call.running_var;
  }
  const View anchors = call.anchors();
  call.rows()
      .fold<RowStatistics>({call.x, anchors}, {anchors, old_mean, old_var},
                           {call.mean, call.rstd, new_mean, new_var}, options.eps,
                           averages ? 1 : options.momentum)
      .write<Normalized>({call.x, result(0), result(1), {scale, 1}, shift}, call.elements(out))
      .run();
  if (!averages) return;
  Sweep(call.workspace, call.row_shape(), only_axis(0))
      .fold<RunningStatistics>({new_mean, new_var}, {call.running_mean, call.running_var},
                               {call.running_mean, call.running_var}, 0, options.momentum)
      .run();
}

void norm_backward(NormKind kind, int64_t groups, const View& grad, const View& x,
                   const std::optional<View>& weight, const NormGradients& gradients,
                   const NormOptions& options) {
  const bool rms = kind == NormKind::rms;
  Norm call(kind, groups, x, rank_of_first(weight, gradients.weight, gradients.bias),
            rms ? checked_accumulator(grad, "grad") : checked_accumulator(x, "the input"), options);
  call.checks.real_input(x, "the input");
  call.checks.real_input(grad, x.shape, "grad");
  if (weight) call.checks.real_input(*weight, call.parameter_shape, "weight");
  if (rms && (options.mean || gradients.bias))
    refuse("rms_norm has no saved statistics and no bias");
  call.check_statistics(false);
  if (gradients.x) call.checks.output(*gradients.x, x.shape, "the input's gradient");
  if (gradients.weight)
    call.checks.output(*gradients.weight, call.parameter_shape, "the weight's gradient");
  if (gradients.bias)
    call.checks.output(*gradients.bias, call.parameter_shape, "the bias's gradient");

  const Backward arrays{call.elements(grad), call.parameter(weight),
                        gradients.x ? std::optional(call.elements(*gradients.x)) : std::nullopt,
                        call.parameter(gradients.weight), call.parameter(gradients.bias)};
  if (rms) return rms_backward(call, arrays, options.eps);
  call.training ? training_backward(call, arrays, options.eps) : evaluation_backward(call, arrays);
}

std::vector<cuda::KernelSource> norm_kernels(DType input) {
  if (!is_real(input)) return {};
  return kernels_of([&](const Placeholder& array) {
    const auto both_ways = [&](NormKind kind, const Dims& shape, bool channels_last) {
      const auto full = [&] {
        MutableView view = array(shape, input);
        if (channels_last)
          view.byte_strides = {view.byte_strides[0], size_of(input), shape[1] * size_of(input)};
        return view;
      };
      const Dims each{shape[1]};
      NormOptions options;
      if (kind == NormKind::batch) {
        options.running_mean = array(each, input);
        options.running_var = array(each, input);
      }
      NormGradients gradients{full(), array(each, input)};
      if (kind != NormKind::rms) {
        const Dims rows{kind == NormKind::batch ? shape[1]
                                                : shape[0] * (kind == NormKind::group ? 2 : 1)};
        options.mean = array(rows, accumulator_of(input));
        options.rstd = array(rows, accumulator_of(input));
        gradients.bias = array(each, input);
        norm(kind, 2, full(), array(each, input), array(each, input), full(), options);
      }
      norm_backward(kind, 2, full(), full(), array(each, input), gradients, options);
    };
    for (const int64_t length : kUsualLengths) {
      for (const NormKind kind : {NormKind::layer, NormKind::rms})
        both_ways(kind, {4096, length}, false);
    }
    for (const bool channels_last : {false, true}) {
      for (const NormKind kind : {NormKind::group, NormKind::batch})
        both_ways(kind, {64, 64, 1024}, channels_last);
    }
  });
}

}  // namespace detail

using detail::NormKind;

void layer_norm(const View& x, const std::optional<View>& weight, const std::optional<View>& bias,
                const MutableView& out, const NormOptions& options) {
  detail::norm(NormKind::layer, 1, x, weight, bias, out, options);
}

void group_norm(const View& x, std::int64_t groups, const std::optional<View>& weight,
                const std::optional<View>& bias, const MutableView& out,
                const NormOptions& options) {
  detail::norm(NormKind::group, groups, x, weight, bias, out, options);
}

void instance_norm(const View& x, const std::optional<View>& weight,
                   const std::optional<View>& bias, const MutableView& out,
                   const NormOptions& options) {
  detail::norm(NormKind::instance, 1, x, weight, bias, out, options);
}

void batch_norm(const View& x, const std::optional<View>& weight, const std::optional<View>& bias,
                const MutableView& out, const NormOptions& options) {
  detail::norm(NormKind::batch, 1, x, weight, bias, out, options);
}

void layer_norm_backward(const View& grad, const View& x, const std::optional<View>& weight,
                         const NormGradients& gradients, const NormOptions& options) {
  detail::norm_backward(NormKind::layer, 1, grad, x, weight, gradients, options);
}

void group_norm_backward(const View& grad, const View& x, std::int64_t groups,
                         const std::optional<View>& weight, const NormGradients& gradients,
                         const NormOptions& options) {
  detail::norm_backward(NormKind::group, groups, grad, x, weight, gradients, options);
}

void instance_norm_backward(const View& grad, const View& x, const std::optional<View>& weight,
                            const NormGradients& gradients, const NormOptions& options) {
  detail::norm_backward(NormKind::instance, 1, grad, x, weight, gradients, options);
}

void batch_norm_backward(const View& grad, const View& x, const std::optional<View>& weight,
                         const NormGradients& gradients, const NormOptions& options) {
  detail::norm_backward(NormKind::batch, 1, grad, x, weight, gradients, options);
}

void rms_norm_backward(const View& grad, const View& x, const std::optional<View>& weight,
                       const NormGradients& gradients, const NormOptions& options) {
  detail::norm_backward(NormKind::rms, 1, grad, x, weight, gradients, options);
}

}  // namespace samebits
