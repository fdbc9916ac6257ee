// Validates the losses over classes, and runs them as sweeps.
#include "core/array_checks.hpp"
#include "loss/api.hpp"
#include "loss/targets.hpp"

namespace samebits {
namespace detail {
namespace {

constexpr auto result = SweepOperand::result;

int class_axis(ClassLoss loss, const Dims& shape, const ClassLossOptions& options) {
  if (shape.empty()) refuse("the input needs a class axis, but is 0-d");
  const int usual = loss == ClassLoss::token_log_prob || shape.size() == 1 ? -1 : 1;
  return checked_axis(options.axis.value_or(usual), shape.size());
}

LossReduction reduction_of(ClassLoss loss, const ClassLossOptions& options) {
  return loss == ClassLoss::token_log_prob ? LossReduction::none : options.reduction;
}

Dims without_axis(Dims shape, int axis) {
  std::rotate(shape.begin() + axis, shape.begin() + axis + 1, shape.end());
  return {shape.begin(), shape.end() - 1};
}

// What the forward and the backward call share. The constructor checks the inputs.
class ClassProblem {
 public:
  ClassProblem(ClassLoss loss, const View& x, const View& target, DType result,
               const ClassLossOptions& options)
      : checks(x.device),
        workspace(x.device, accumulator_of(result), options.stream, options.allocator),
        axis(class_axis(loss, x.shape, options)),
        reduction(reduction_of(loss, options)),
        row_shape(collapsed(x.shape, only_axis(axis))),
        by_index(!is_real(target.dtype)),
        is_soft(!by_index || options.label_smoothing != 0),
        sign(loss == ClassLoss::token_log_prob ? 1 : -1),
        kept(1 - options.label_smoothing),
        spread(options.label_smoothing / static_cast<double>(x.shape[axis])),
        weight(options.weight),
        x_(x),
        target_(target),
        options_(options) {
    const std::string name = kClassLossNames[static_cast<int>(loss)];
    const bool may_be_soft = loss == ClassLoss::cross_entropy;
    if (is_nan(options.label_smoothing) || options.label_smoothing < 0 ||
        options.label_smoothing > 1)
      refuse("label_smoothing must be from 0 to 1, not " + std::to_string(options.label_smoothing));
    if (options.label_smoothing != 0 && !may_be_soft) refuse(name + " has no label_smoothing");
    check_target(name, may_be_soft);
    if (!weight) return;
    checks.real_input(*weight, {x.shape[axis]}, "weight");
    for (int later = axis + 1; later < x.shape.size(); ++later) {
      weight->shape.push_back(1);
      weight->byte_strides.push_back(0);
    }
  }

  /// Checks `options.statistics`, after all inputs.
  void check_statistics() {
    if (!options_.statistics) return;
    const int64_t rows = checked_count(row_shape, "the target");
    const DType dtype = workspace.accumulator;
    char* data = static_cast<char*>(
        checks.statistic(*options_.statistics, {2, rows}, dtype, "statistics").data);
    peak.emplace(data, dtype, row_shape, x_.device);
    reciprocal.emplace(data + rows * size_of(dtype), dtype, row_shape, x_.device);
  }

  void make_room_for_statistics() {
    const auto statistics = workspace.arrays<2>(row_shape);
    peak = statistics[0];
    reciprocal = statistics[1];
  }

  void look_up(bool picks) {
    if (by_index)
      targets = look_up_targets(with_class_axis(target_), x_, picks, axis, options_, workspace);
  }

  /// A view of one element for each row, or of one in all.
  template <class Void>
  BasicView<Void> with_class_axis(BasicView<Void> view) const {
    if (view.shape.empty() && x_.shape.size() > 1) return view;
    view.shape.push_back(1);
    view.byte_strides.push_back(0);
    for (Dims* dims : {&view.shape, &view.byte_strides})
      std::rotate(dims->begin() + axis, dims->end() - 1, dims->end());
    return view;
  }

  Sweep over_classes() { return {workspace, x_.shape, only_axis(axis)}; }
  Sweep over_rows() { return {workspace, row_shape, axes_from(0)}; }
  SweepOperand probability() const {
    return by_index ? SweepOperand::one_hot(targets.positions) : target_;
  }
  SweepOperand counted() const { return by_index ? SweepOperand(targets.counted) : 1; }
  double rows() const { return static_cast<double>(checked_count(row_shape, "the target")); }

  ArrayChecks checks;
  Workspace workspace;
  int axis;
  LossReduction reduction;
  Dims row_shape;
  bool by_index;
  bool is_soft;  // every class has a share in the loss
  double sign, kept, spread;
  std::optional<View> weight;
  std::optional<MutableView> peak, reciprocal;
  Targets targets;

 private:
  void check_target(const std::string& name, bool may_be_soft) {
    if (!by_index && may_be_soft)
      return checks.real_input(target_, x_.shape, "a target of probabilities");
    checks.input(target_, "the target");
    if (!is_integral(target_.dtype) || target_.dtype == DType::bool8) {
      throw DTypeError("the target of " + name + " must hold integers, not " +
                       name_of(target_.dtype));
    }
    if (const Dims shape = without_axis(x_.shape, axis); !(target_.shape == shape)) {
      refuse("the target has the shape " + to_string(target_.shape) + " but must have " +
             to_string(shape));
    }
  }

  const View& x_;
  const View& target_;
  const ClassLossOptions& options_;
};

}  // namespace

Dims class_loss_shape(ClassLoss loss, const Dims& x, const ClassLossOptions& options) {
  const int axis = class_axis(loss, x, options);
  return reduction_of(loss, options) == LossReduction::none ? without_axis(x, axis) : Dims{};
}

void class_loss(ClassLoss loss, const View& x, const View& target, const MutableView& out,
                const ClassLossOptions& options) {
  ArrayChecks(x.device).real_input(x, "the input");
  check_widens(x.dtype, out.dtype);
  ClassProblem call(loss, x, target, out.dtype, options);
  call.checks.input(x, "the input");
  call.check_statistics();
  call.checks.output(out, class_loss_shape(loss, x.shape, options), "out");
  if (options.total_weight) call.checks.output(*options.total_weight, {}, "total_weight");
  call.look_up(true);

  const Targets& targets = call.targets;
  const bool reduces = call.reduction != LossReduction::none;
  const MutableView losses =
      reduces ? call.workspace.arrays<1>(call.row_shape)[0] : call.with_class_axis(out);
  if (loss == ClassLoss::nll_loss) {
    call.over_rows()
        .write<TargetLoss>({targets.picked, targets.weight, targets.counted, -1}, losses)
        .run();
  } else if (!call.is_soft) {
    call.over_classes()
        .fold<IndexCrossEntropy>({x}, {targets.picked, targets.weight, targets.counted, call.sign},
                                 {call.peak, call.reciprocal, losses})
        .run();
  } else {
    if (!call.peak) call.make_room_for_statistics();
    const MutableView log_total = call.workspace.arrays<1>(call.row_shape)[0];
    call.over_classes()
        .fold<SoftmaxFactors>({x}, {}, {call.peak, call.reciprocal, log_total})
        .run();
    call.over_classes()
        .fold<SoftCrossEntropy>(
            {x, call.peak, log_total, call.probability(), {call.weight, 1}, call.kept, call.spread},
            {call.counted()}, {losses})
        .run();
  }

  const bool averages = call.reduction == LossReduction::mean;
  if (averages && call.by_index) {
    call.over_rows().fold<WeightedMean>({losses, targets.weight}, {}, {out}).run();
  } else if (reduces) {
    call.over_rows().fold<Total<Copy>>({losses}, {averages ? call.rows() : 1}, {out}).run();
  }
  if (options.total_weight && call.by_index)
    call.over_rows().fold<Total<Copy>>({targets.weight}, {1}, {options.total_weight}).run();
}

void class_loss_backward(ClassLoss loss, const View& grad, const View& x, const View& target,
                         const MutableView& gradient, const ClassLossOptions& options) {
  const bool reads_x = loss != ClassLoss::nll_loss;
  ArrayChecks(x.device).real_input(x, "the input");
  ClassProblem call(loss, x, target, grad.dtype, options);
  if (reads_x) call.checks.input(x, "the input");
  call.checks.real_input(grad, class_loss_shape(loss, x.shape, options), "grad");
  call.check_statistics();
  call.checks.output(gradient, x.shape, "the gradient");
  call.look_up(false);

  const Targets& targets = call.targets;
  const bool averages = call.reduction == LossReduction::mean;
  const MutableView factor = call.workspace.arrays<1>(call.row_shape)[0];
  Sweep rows = call.over_rows();
  SweepOperand divisor = averages ? call.rows() : -call.sign;
  if (averages && call.by_index) {
    rows.fold<Total<Copy>>({targets.weight}, {1}, {0});
    divisor = result(0);
  }
  rows.write<RowFactor>({call.with_class_axis(grad), divisor,
                         call.is_soft ? call.counted() : targets.weight, call.counted()},
                        factor)
      .run();

  if (!reads_x)
    return call.over_classes()
        .write<LikelihoodGradient>({call.probability(), factor}, gradient)
        .run();
  if (!call.peak) {
    call.make_room_for_statistics();
    call.over_classes().fold<SoftmaxFactors>({x}, {}, {call.peak, call.reciprocal, 0}).run();
  }
  Sweep classes = call.over_classes();
  if (call.is_soft) {
    classes
        .fold<Total<SoftTarget>>({call.probability(), {call.weight, 1}, call.kept, call.spread},
                                 {1}, {0})
        .write<SoftCrossEntropyGradient>({x,
                                          call.peak,
                                          call.reciprocal,
                                          factor,
                                          result(0),
                                          call.probability(),
                                          {call.weight, 1},
                                          call.kept,
                                          call.spread},
                                         gradient);
  } else {
    classes.write<IndexCrossEntropyGradient>(
        {x, call.peak, call.reciprocal, call.probability(), factor}, gradient);
  }
  classes.run();
}

std::vector<cuda::KernelSource> class_loss_kernels(DType input) {
  if (!is_real(input)) return {};
  return kernels_of([&](const Placeholder& array) {
    constexpr int64_t kRows = 8192;
    const auto both_ways = [&](ClassLoss loss, int64_t classes, double smoothing) {
      const View x = array({kRows, classes}, input);
      const View target = array({kRows}, DType::int64);
      const ClassLossOptions options{.label_smoothing = smoothing,
                                     .statistics = array({2, kRows}, accumulator_of(input))};
      class_loss(loss, x, target, array({}, input), options);
      class_loss_backward(loss, array({}, input), x, target, array(x.shape, input), options);
    };
    for (const int64_t classes : kUsualLengths) both_ways(ClassLoss::cross_entropy, classes, 0);
    both_ways(ClassLoss::cross_entropy, 1000, 0.1);
    both_ways(ClassLoss::nll_loss, 1000, 0);
  });
}

}  // namespace detail

using detail::ClassLoss;

void cross_entropy(const View& logits, const View& target, const MutableView& out,
                   const ClassLossOptions& options) {
  detail::class_loss(ClassLoss::cross_entropy, logits, target, out, options);
}

void nll_loss(const View& log_probabilities, const View& target, const MutableView& out,
              const ClassLossOptions& options) {
  detail::class_loss(ClassLoss::nll_loss, log_probabilities, target, out, options);
}

void token_log_prob(const View& logits, const View& target, const MutableView& out,
                    const ClassLossOptions& options) {
  detail::class_loss(ClassLoss::token_log_prob, logits, target, out, options);
}

void cross_entropy_backward(const View& grad, const View& logits, const View& target,
                            const MutableView& gradient, const ClassLossOptions& options) {
  detail::class_loss_backward(ClassLoss::cross_entropy, grad, logits, target, gradient, options);
}

void nll_loss_backward(const View& grad, const View& target, const MutableView& gradient,
                       const ClassLossOptions& options) {
  detail::class_loss_backward(ClassLoss::nll_loss, grad, gradient, target, gradient, options);
}

void token_log_prob_backward(const View& grad, const View& logits, const View& target,
                             const MutableView& gradient, const ClassLossOptions& options) {
  detail::class_loss_backward(ClassLoss::token_log_prob, grad, logits, target, gradient, options);
}

}  // namespace samebits
