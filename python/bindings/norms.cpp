// The norms of samebits._core, and their gradients.
#include "call.hpp"
#include "norm/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

struct NormCall : Call {
  NormCall(int kind, std::int64_t size, double eps, bool training, double momentum)
      : kind(kind), size(size), eps(eps), training(training), momentum(momentum) {}

  nb::object run(const Context& context, nb::handle x, nb::handle weight, nb::handle bias,
                 nb::handle running_mean, nb::handle running_var, nb::handle mean, nb::handle rstd,
                 nb::object out) const {
    const View input = view_of(x);
    const std::optional<View> scale = optional_view(weight);
    const std::optional<View> shift = optional_view(bias);
    LibraryAllocator allocator = context.allocator(x);
    NormOptions options = options_for(running_mean, running_var, mean, rstd, allocator);
    detail::checked_range(input, "the input");
    if (out.is_none()) out = allocator.array(input.shape, input.dtype);
    const MutableView output = view_of(out);
    context.run(x, input.device, [&](Stream queue) {
      options.stream = queue;
      detail::norm(norm(), size, input, scale, shift, output, options);
    });
    return out;
  }

  void backward(const Context& context, nb::handle grad, nb::handle x, nb::handle weight,
                nb::handle running_mean, nb::handle running_var, nb::handle mean, nb::handle rstd,
                nb::handle of_x, nb::handle of_weight, nb::handle of_bias) const {
    const View upstream = view_of(grad);
    const View input = view_of(x);
    const std::optional<View> scale = optional_view(weight);
    const NormGradients gradients{optional_output(of_x), optional_output(of_weight),
                                  optional_output(of_bias)};
    LibraryAllocator allocator = context.allocator(x);
    NormOptions options = options_for(running_mean, running_var, mean, rstd, allocator);
    context.run(x, input.device, [&](Stream queue) {
      options.stream = queue;
      detail::norm_backward(norm(), size, upstream, input, scale, gradients, options);
    });
  }

  detail::NormKind norm() const { return static_cast<detail::NormKind>(kind); }

  NormOptions options_for(nb::handle running_mean, nb::handle running_var, nb::handle mean,
                          nb::handle rstd, Allocator& allocator) const {
    return {.eps = eps,
            .axes = norm() == detail::NormKind::group ? 0 : static_cast<int>(size),
            .running_mean = optional_output(running_mean),
            .running_var = optional_output(running_var),
            .training = training,
            .momentum = momentum,
            .mean = optional_output(mean),
            .rstd = optional_output(rstd),
            .allocator = &allocator};
  }

  nb::object settings() const {
    return dict_of("kind"_a = kind, "size"_a = size, "eps"_a = eps, "training"_a = training,
                   "momentum"_a = momentum);
  }

  int kind;
  std::int64_t size;
  double eps;
  bool training;
  double momentum;
};

}  // namespace

void bind_norms(nb::module_& module) {
  module.attr("NORMS") = names_of(detail::kNormNames);
  nb::class_<NormCall, Call>(module, "NormCall")
      .def(nb::init<int, std::int64_t, double, bool, double>(), "kind"_a, "size"_a, "eps"_a,
           "training"_a = true, "momentum"_a = 0.0)
      .def_prop_ro("name", [](const NormCall& call) { return detail::kNormNames[call.kind]; })
      .def_ro("size", &NormCall::size)
      .def_ro("eps", &NormCall::eps)
      .def_ro("training", &NormCall::training)
      .def_ro("momentum", &NormCall::momentum)
      .def_prop_ro("settings", &NormCall::settings)
      .def("run", &NormCall::run, "context"_a, "x"_a, "weight"_a.none(), "bias"_a.none(),
           "running_mean"_a.none(), "running_var"_a.none(), "mean"_a = nb::none(),
           "rstd"_a = nb::none(), "out"_a = nb::none())
      .def("backward", &NormCall::backward, "context"_a, "grad"_a, "x"_a, "weight"_a.none(),
           "running_mean"_a.none(), "running_var"_a.none(), "mean"_a.none(), "rstd"_a.none(),
           "of_x"_a.none(), "of_weight"_a.none(), "of_bias"_a.none());
}

}  // namespace samebits::python
