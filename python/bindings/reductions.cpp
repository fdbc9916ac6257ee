// The dense reductions, vecdot and average of samebits._core.
#include <nanobind/stl/complex.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>

#include "call.hpp"
#include "ops/recipes.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

/// Makes NumPy's outputs with no Python code in between. The CPU takes no scratch from it.
struct NumpyAllocator final : Allocator {
  NumpyAllocator(nb::object empty, nb::tuple dtypes)
      : empty(std::move(empty)), dtypes(std::move(dtypes)) {}

  nb::object array(const Dims& shape, DType dtype) const {
    return call_python(empty, to_tuple(shape), nb::object(dtypes[static_cast<int>(dtype)]));
  }
  static MutableView view(nb::handle array, DType dtype) { return view_of_ndarray(array, dtype); }
  void* allocate(std::size_t /*bytes*/, Stream /*stream*/) override { return nullptr; }
  void deallocate(void* /*memory*/, std::size_t /*bytes*/, Stream /*stream*/) noexcept override {}

  nb::object empty;
  nb::tuple dtypes;
};

/// Returns `out` once the problems have run, or their plans if the call only explains.
nb::object solve(const Call& call, const Context& context, nb::handle like, Device device,
                 Allocator& allocator, nb::object out, const detail::Problem& first,
                 const detail::Problem* second = nullptr) {
  if (call.explain) {
    Stream queue = context.stream_for(like, device);
    return nb::cast(detail::explain(first, queue, forced) +
                    (second != nullptr ? "\n" + detail::explain(*second, queue, forced) : ""));
  }
  context.run(like, device, [&](Stream queue) {
    detail::run(first, queue, &allocator, forced);
    if (second != nullptr) detail::run(*second, queue, &allocator, forced);
  });
  return out;
}

nb::object tuple_of(const Axes& axes) { return axes.list() ? to_tuple(*axes.list()) : nb::none(); }

struct ReduceCall : Call {
  ReduceCall(int reduction, nb::handle axis, bool keepdims, std::optional<int> dtype,
             std::uint8_t order, double parameter, bool explain, std::optional<Scalar> initial)
      : Call{explain},
        reduction(static_cast<Reduction>(reduction)),
        axes(to_axes(axis)),
        keepdims(keepdims),
        dtype(dtype),
        order(static_cast<Order>(order)),
        parameter(parameter),
        initial(initial) {}

  nb::object run(const Context& context, nb::handle x, nb::handle where, nb::object out) const {
    LibraryAllocator allocator = context.allocator(x);
    const View input = view_of(x);
    const std::optional<View> mask = optional_view(where);
    return reduce(context, allocator, x, input, mask ? &*mask : nullptr, std::move(out));
  }

  nb::object settings() const {
    return dict_of("reduction"_a = static_cast<int>(reduction), "axis"_a = tuple_of(axes),
                   "keepdims"_a = keepdims, "dtype"_a = dtype, "order"_a = static_cast<int>(order),
                   "parameter"_a = parameter, "initial"_a = initial);
  }

  nb::object run_on_numpy(NumpyAllocator& allocator, nb::handle x, int stored) const {
    const View input = NumpyAllocator::view(x, static_cast<DType>(stored));
    return reduce(Context{}, allocator, x, input, nullptr, nb::none());
  }

  template <class Outputs>
  nb::object reduce(const Context& context, Outputs& allocator, nb::handle x, const View& input,
                    const View* mask, nb::object out) const {
    Options options{.keepdims = keepdims,
                    .dtype = to_dtype(dtype),
                    .order = order,
                    .correction = parameter,
                    .ord = parameter};
    options.where = mask;
    options.initial = initial;

    // The view of `given`, which becomes a new array if it is None.
    const auto output = [&](nb::object& given, DType result, int number) {
      if (given.is_none()) {
        const Dims shape = result_shape(input.shape, axes, keepdims);
        if (explain) return placeholder_output(shape, result, input.device, number);
        detail::checked_range_of_any_dtype(input, "the input");
        given = allocator.array(shape, result);
      }
      return allocator.view(given, result);
    };

    const DType result = result_dtype(reduction, input.dtype, options.dtype);
    const auto second_result = second_dtype(reduction, input.dtype, options.dtype);
    if (!second_result) {
      const detail::Problem problem =
          detail::make_problem(reduction, input, axes, output(out, result, 0), options);
      return solve(*this, context, x, input.device, allocator, std::move(out), problem);
    }
    nb::object first = out.is_none() ? out : out[0];
    nb::object second = out.is_none() ? out : out[1];
    const auto [problem, other] =
        detail::make_pair_problems(reduction, input, axes, output(first, result, 0),
                                   output(second, *second_result, 1), options);
    return solve(*this, context, x, input.device, allocator, nb::make_tuple(first, second), problem,
                 other ? &*other : nullptr);
  }

  Reduction reduction;
  Axes axes;
  bool keepdims;
  std::optional<int> dtype;
  Order order;
  double parameter;
  std::optional<Scalar> initial;
};

struct VecdotCall : Call {
  VecdotCall(nb::handle axis, bool keepdims, std::optional<int> dtype, std::uint8_t order,
             bool explain)
      : Call{explain},
        axis(to_axis(axis)),
        keepdims(keepdims),
        dtype(dtype),
        order(static_cast<Order>(order)) {}

  nb::object run(const Context& context, nb::handle x, nb::handle y, nb::handle where,
                 nb::object out) const {
    const View left = view_of(x);
    const View right = view_of(y);
    const std::optional<View> mask = optional_view(where);
    Options options{.keepdims = keepdims, .dtype = to_dtype(dtype), .order = order};
    options.where = mask ? &*mask : nullptr;
    const Dims shape = vecdot_shape(left.shape, right.shape, axis, keepdims);
    const DType result = vecdot_dtype(left.dtype, right.dtype, options.dtype);
    LibraryAllocator allocator = context.allocator(x);
    detail::checked_range_of_any_dtype(left, "x");
    detail::checked_range_of_any_dtype(right, "y");
    if (out.is_none() && !explain) out = allocator.array(shape, result);
    const MutableView output =
        out.is_none() ? placeholder_output(shape, result, left.device) : view_of(out);
    const detail::Problem problem = detail::make_vecdot(left, right, axis, output, options);
    return solve(*this, context, x, left.device, allocator, std::move(out), problem);
  }

  nb::object settings() const {
    return dict_of("axis"_a = axis, "keepdims"_a = keepdims, "dtype"_a = dtype,
                   "order"_a = static_cast<int>(order));
  }

  std::int64_t axis;
  bool keepdims;
  std::optional<int> dtype;
  Order order;
};

struct AverageCall : Call {
  AverageCall(nb::handle axis, bool keepdims, int dtype)
      : axes(to_axes(axis)), keepdims(keepdims), dtype(dtype) {}

  nb::object run(const Context& context, nb::handle x, nb::handle weights, nb::object out) const {
    const View input = view_of(x);
    const auto result = static_cast<DType>(dtype);
    LibraryAllocator allocator = context.allocator(x);
    detail::checked_range_of_any_dtype(input, "x");
    const Dims shape = result_shape(input.shape, axes, keepdims);
    if (out.is_none()) out = allocator.array(shape, result);
    const MutableView output = view_of(out);
    detail::check_output(output, shape, result, input.device);
    return solve(
        *this, context, x, input.device, allocator, std::move(out),
        detail::make_average(input, view_of(weights), axes, output, {.keepdims = keepdims}));
  }

  nb::object settings() const {
    return dict_of("axis"_a = tuple_of(axes), "keepdims"_a = keepdims, "dtype"_a = dtype);
  }

  Axes axes;
  bool keepdims;
  int dtype;
};

}  // namespace

void bind_reductions(nb::module_& module) {
  nb::list names;
  for (int i = 0; i < detail::kReductions; ++i) {
    names.append(detail::name_of(static_cast<Reduction>(i)));
  }
  module.attr("REDUCTIONS") = nb::tuple(names);
  module.attr("ORDERS") = names_of(detail::kOrderNames);

  nb::class_<NumpyAllocator>(module, "NumpyAllocator")
      .def(nb::init<nb::object, nb::tuple>(), "empty"_a, "dtypes"_a);

  nb::class_<ReduceCall, Call>(module, "ReduceCall")
      .def(nb::init<int, nb::handle, bool, std::optional<int>, std::uint8_t, double, bool,
                    std::optional<Scalar>>(),
           "reduction"_a, "axis"_a.none(), "keepdims"_a = false, "dtype"_a = nb::none(),
           "order"_a = 0, "parameter"_a = 0.0, "explain"_a = false, "initial"_a = nb::none())
      .def_prop_ro("name", [](const ReduceCall& call) { return detail::name_of(call.reduction); })
      .def_prop_ro("axes", [](const ReduceCall& call) { return tuple_of(call.axes); })
      .def_ro("dtype", &ReduceCall::dtype)
      .def_ro("parameter", &ReduceCall::parameter)
      .def_prop_ro("settings", &ReduceCall::settings)
      .def("run", &ReduceCall::run, "context"_a, "x"_a, "where"_a = nb::none(), nb::kw_only(),
           "out"_a = nb::none())
      .def("run_on_numpy", &ReduceCall::run_on_numpy);

  nb::class_<VecdotCall, Call>(module, "VecdotCall")
      .def(nb::init<nb::handle, bool, std::optional<int>, std::uint8_t, bool>(), "axis"_a.none(),
           "keepdims"_a = false, "dtype"_a = nb::none(), "order"_a = 0, "explain"_a = false)
      .def_ro("axis", &VecdotCall::axis)
      .def_prop_ro("settings", &VecdotCall::settings)
      .def("run", &VecdotCall::run, "context"_a, "x"_a, "y"_a, "where"_a = nb::none(),
           nb::kw_only(), "out"_a = nb::none());

  nb::class_<AverageCall, Call>(module, "AverageCall")
      .def(nb::init<nb::handle, bool, int>(), "axis"_a.none(), "keepdims"_a, "dtype"_a)
      .def_prop_ro("axes", [](const AverageCall& call) { return tuple_of(call.axes); })
      .def_prop_ro("settings", &AverageCall::settings)
      .def("run", &AverageCall::run, "context"_a, "x"_a, "weights"_a, nb::kw_only(),
           "out"_a = nb::none());
}

}  // namespace samebits::python
