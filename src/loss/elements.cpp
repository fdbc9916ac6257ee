// Validates the losses over elements, and runs them as sweeps.
#include "core/array_checks.hpp"
#include "loss/api.hpp"
#include "loss/targets.hpp"
#include "runtime/cuda/alarm.hpp"
#include "runtime/cuda/api.hpp"

namespace samebits {
namespace detail {
namespace {

template <class Visitor>
void visit_loss(ElementLoss loss, Visitor visitor) {
  using enum ElementLoss;
  if (loss == mse) visitor(SquaredError{});
  if (loss == l1 || loss == smooth_l1) visitor(SmoothAbsoluteError{});
  if (loss == huber) visitor(HuberError{});
  if (loss == binary_cross_entropy) visitor(BinaryCrossEntropy{});
  if (loss == binary_cross_entropy_with_logits) visitor(LogitCrossEntropy{});
}

// What the forward and the backward call share. The constructor checks the inputs.
struct ElementProblem {
  ElementProblem(ElementLoss loss, const View& x, const View& target, DType result,
                 const ElementLossOptions& options)
      : checks(x.device),
        workspace(x.device, accumulator_of(result), options.stream, options.allocator),
        parameter(loss == ElementLoss::l1 ? 0 : options.threshold),
        weight(options.weight, 1),
        result_shape(options.reduction == LossReduction::none ? x.shape : Dims{}) {
    checks.real_input(x, "the input");
    divisor = options.reduction == LossReduction::mean
                  ? static_cast<double>(checked_count(x.shape, "the input"))
                  : 1;
    const auto check_broadcast = [&](const View& view, const char* name) {
      checks.input(view, name);
      if (is_complex(view.dtype))
        throw DTypeError(std::string(name) + " must be real, not " + name_of(view.dtype));
      broadcast(view, x.shape, name);
    };
    check_broadcast(target, "the target");
    if (options.weight) check_broadcast(*options.weight, "weight");
    if (options.pos_weight) check_broadcast(*options.pos_weight, "pos_weight");
    if (loss == ElementLoss::binary_cross_entropy_with_logits) {
      parameter = {options.pos_weight, 1};
    } else if (options.pos_weight) {
      refuse("only binary_cross_entropy_with_logits has a pos_weight");
    }
    if (loss == ElementLoss::smooth_l1 && !(options.threshold >= 0))
      refuse("beta must not be negative or NaN");
    if (loss == ElementLoss::huber && !(options.threshold > 0)) refuse("delta must be positive");
  }

  ArrayChecks checks;
  Workspace workspace;
  SweepOperand parameter, weight;
  Dims result_shape;
  double divisor;
};

void check_probabilities(const View& x, const View& target, bool wait, Workspace& workspace) {
  const bool on_gpu = !is_cpu(x.device);
  if (on_gpu && !waits_for_check(wait, workspace)) return;
  std::optional<cuda::Alarm> alarm;
  int64_t on_host = 0;
  int64_t* outside = on_gpu ? alarm.emplace().value() : &on_host;
  // The count is stored as a float64, whose bits are 0 only if it is.
  Sweep(workspace, x.shape, axes_from(0))
      .fold<Total<NotProbabilities>>({x, target}, {1},
                                     {MutableView(outside, DType::float64, {}, x.device)})
      .run();
  if (on_gpu) cuda::synchronize(x.device.index, workspace.stream);
  if (*outside != 0)
    refuse("the input and the target of binary_cross_entropy must lie between 0 and 1");
}

}  // namespace

std::vector<cuda::KernelSource> element_loss_kernels(DType input) {
  if (!is_real(input)) return {};
  return kernels_of([&](const Placeholder& array) {
    const auto full = [&] { return array({1 << 20}, input); };
    for (int loss = 0; loss < std::ssize(kElementLossNames); ++loss) {
      element_loss(static_cast<ElementLoss>(loss), full(), full(), array({}, input));
      element_loss_backward(static_cast<ElementLoss>(loss), array({}, input), full(), full(),
                            full(), {});
    }
  });
}

}  // namespace detail

void element_loss(ElementLoss loss, const View& x, const View& target, const MutableView& out,
                  const ElementLossOptions& options) {
  using namespace detail;
  ElementProblem call(loss, x, target, out.dtype, options);
  check_widens(x.dtype, out.dtype);
  call.checks.output(out, call.result_shape, "out");
  if (loss == ElementLoss::binary_cross_entropy)
    check_probabilities(x, target, options.check, call.workspace);
  visit_loss(loss, [&]<class Loss>(Loss) {
    Sweep all(call.workspace, x.shape, axes_from(0));
    if (options.reduction == LossReduction::none) {
      all.write<LossValue<Loss>>({x, target, call.parameter, call.weight}, out);
    } else {
      all.fold<Total<LossValue<Loss>>>({x, target, call.parameter, call.weight}, {call.divisor},
                                       {out});
    }
    all.run();
  });
}

void element_loss_backward(ElementLoss loss, const View& grad, const View& x, const View& target,
                           const std::optional<MutableView>& of_x,
                           const std::optional<MutableView>& of_target,
                           const ElementLossOptions& options) {
  using namespace detail;
  ElementProblem call(loss, x, target, grad.dtype, options);
  call.checks.real_input(grad, call.result_shape, "grad");
  if (of_x) call.checks.output(*of_x, x.shape, "the input's gradient");
  if (of_target) call.checks.output(*of_target, x.shape, "the target's gradient");
  const auto write = [&]<class Gradient>(Gradient, double divisor, const MutableView& out) {
    Sweep(call.workspace, x.shape)
        .write<Gradient>({x, target, call.parameter, call.weight, grad, divisor}, out)
        .run();
  };
  visit_loss(loss, [&]<class Loss>(Loss) {
    if (of_x) write(LossGradient<Loss>{}, call.divisor, *of_x);
    if (!of_target) return;
    if constexpr (requires { Loss::target_slope(0.0, 0.0); }) {
      write(LossGradient<Loss, true>{}, call.divisor, *of_target);
    } else {
      write(LossGradient<Loss>{}, -call.divisor, *of_target);
    }
  });
}

}  // namespace samebits
