// samebits._core. python/samebits/_core.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "call.hpp"
#include "run.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

thread_local detail::Forced forced;

Axes to_axes(nb::handle axis) {
  if (axis.is_none()) return Axes::all();
  constexpr const char* kWanted = "None, an integer or a sequence of integers";
  const bool sequence =
      PyTuple_Check(axis.ptr()) || PyList_Check(axis.ptr()) || PyRange_Check(axis.ptr());
  if (!sequence) return {to_axis(axis, kWanted)};
  Dims list;
  for (const nb::handle item : axis) list.push_back(to_axis(item, kWanted));
  return list;
}

Dims to_dims(const nb::tuple& values) {
  Dims dims;
  for (const nb::handle value : values) dims.push_back(nb::cast<std::int64_t>(value));
  return dims;
}

nb::object reduce(int code, nb::handle x, nb::handle axis, bool keepdims, std::optional<int> dtype,
                  nb::object out, bool inner_tree, bool explain, nb::handle empty,
                  std::optional<std::uintptr_t> stream, bool wait) {
  const auto reduction = static_cast<Reduction>(code);
  const View input = view_of(x);
  const Axes axes = to_axes(axis);
  Options options{.keepdims = keepdims, .order = inner_tree ? Order::inner_tree : Order::tree};
  if (dtype) options.dtype = static_cast<DType>(*dtype);

  LibraryAllocator allocator(empty, x);
  MutableView output;
  if (!out.is_none()) {
    output = view_of(out);
  } else {
    const Dims shape = result_shape(input.shape, axes, keepdims);
    const DType result = result_dtype(reduction, input.dtype, options.dtype);
    if (!explain) out = allocator.array(shape, result);
    // A plan touches no memory, so it makes do with an address that no array has.
    output = explain ? MutableView(reinterpret_cast<void*>(std::uintptr_t{1} << 62), result, shape,
                                   input.device)
                     : view_of(out);
  }
  const detail::Problem problem = detail::make_problem(reduction, input, axes, output, options);
  if (explain) return nb::cast(detail::explain(problem, forced));

  run_released(x, input.device, stream, wait,
               [&](Stream queue) { detail::run(problem, queue, &allocator, forced); });
  return out;
}

void force(const std::optional<std::string>& route,
           const std::optional<std::array<int, 3>>& shape) {
  detail::Forced choice;
  if (shape) choice.shape = {(*shape)[0], (*shape)[1], (*shape)[2]};
  for (int i = 0; route && i <= static_cast<int>(detail::Route::slabs); ++i) {
    if (*route == name_of(static_cast<detail::Route>(i))) {
      choice.route = static_cast<detail::Route>(i);
    }
  }
  if (route && !choice.route) throw std::invalid_argument("there is no route named " + *route);
  forced = choice;
}

}  // namespace

NB_MODULE(_core, module) {
  nb::exception<DTypeError>(module, "DTypeError", PyExc_TypeError);   // NOLINT(bugprone-*)
  nb::exception<CudaError>(module, "CudaError", PyExc_RuntimeError);  // NOLINT(bugprone-*)

  nb::list dtypes;
  for (int i = 0; i <= static_cast<int>(DType::complex128); ++i) {
    dtypes.append(name_of(static_cast<DType>(i)));
  }
  module.attr("DTYPES") = nb::tuple(dtypes);
  nb::list reductions;
  for (int i = 0; i <= static_cast<int>(Reduction::prod); ++i) {
    reductions.append(detail::name_of(static_cast<Reduction>(i)));
  }
  module.attr("REDUCTIONS") = nb::tuple(reductions);

  nb::class_<Array>(module, "Array").def_ro("owner", &Array::owner);
  module.def("from_buffer", [](nb::object owner, int dtype) {
    return from_buffer(std::move(owner), static_cast<DType>(dtype));
  });
  module.def("from_dlpack", &from_dlpack);
  module.def("from_cuda_pointer",
             [](nb::object owner, std::uintptr_t pointer, int dtype, const nb::tuple& shape,
                const nb::tuple& byte_strides, int device) {
               return Array{std::move(owner),
                            {reinterpret_cast<void*>(pointer), static_cast<DType>(dtype),
                             to_dims(shape), to_dims(byte_strides), Device::cuda(device)}};
             });
  module.def("reduce", &reduce, "reduction"_a, "x"_a, "axis"_a.none(), "keepdims"_a,
             "dtype"_a.none(), "out"_a.none(), "inner_tree"_a, "explain"_a, "empty"_a,
             "stream"_a.none(), "wait"_a);
  bind_groups(module);
  module.def("force", &force, "route"_a.none(), "shape"_a.none());
  module.def("built_with_cuda", &built_with_cuda);
}

}  // namespace samebits::python
