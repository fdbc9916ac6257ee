// samebits._core. python/samebits/_core.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "call.hpp"
#include "cpu/kernels.hpp"
#include "plan/recipes.hpp"
#include "run.hpp"
#include "samebits/threads.hpp"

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

// A plan touches no memory. The second of two outputs lies apart from the first.
MutableView imagined(const Dims& shape, DType dtype, Device device, int number = 0) {
  return {static_cast<char*>(detail::nowhere()) + (int64_t{number} << 60), dtype, shape, device};
}

template <class Outputs>
nb::object reduce_view(int code, nb::handle axis, bool keepdims, std::optional<int> dtype,
                       bool inner_tree, double parameter, bool explain, const View& input,
                       nb::handle x, nb::object out, Outputs& allocator,
                       std::optional<std::uintptr_t> stream, bool wait) {
  const auto reduction = static_cast<Reduction>(code);
  const Axes axes = to_axes(axis);
  Options options{.keepdims = keepdims,
                  .order = inner_tree ? Order::inner_tree : Order::tree,
                  .correction = parameter,
                  .ord = parameter};
  if (dtype) options.dtype = static_cast<DType>(*dtype);

  const auto output = [&](nb::object& given, DType result, int number) {
    if (given.is_none()) {
      const Dims shape = result_shape(input.shape, axes, keepdims);
      if (explain) return imagined(shape, result, input.device, number);
      detail::checked_range(input, "the input");
      given = allocator.array(shape, result);
    }
    return allocator.view(given, result);
  };
  const auto finish = [&](const detail::Problem& problem,
                          const detail::Problem* other) -> nb::object {
    if (explain) {
      const Stream queue = stream_for(x, input.device, stream);
      return nb::cast(detail::explain(problem, queue, forced) +
                      (other != nullptr ? "\n" + detail::explain(*other, queue, forced) : ""));
    }
    run_released(x, input.device, stream, wait, [&](Stream queue) {
      detail::run(problem, queue, &allocator, forced);
      if (other != nullptr) detail::run(*other, queue, &allocator, forced);
    });
    return out;
  };

  const DType result = result_dtype(reduction, input.dtype, options.dtype);
  const auto second_result = second_dtype(reduction, input.dtype, options.dtype);
  if (!second_result) {
    return finish(detail::make_problem(reduction, input, axes, output(out, result, 0), options),
                  nullptr);
  }
  nb::object first = out.is_none() ? out : out[0];
  nb::object second = out.is_none() ? out : out[1];
  const auto [problem, other] = detail::make_pair_problems(
      reduction, input, axes, output(first, result, 0), output(second, *second_result, 1), options);
  out = nb::make_tuple(first, second);
  return finish(problem, other ? &*other : nullptr);
}

nb::object reduce(int code, nb::handle axis, bool keepdims, std::optional<int> dtype,
                  bool inner_tree, double parameter, bool explain, nb::handle x, nb::object out,
                  nb::handle empty, std::optional<std::uintptr_t> stream, bool wait) {
  LibraryAllocator allocator(empty, x);
  return reduce_view(code, axis, keepdims, dtype, inner_tree, parameter, explain, view_of(x), x,
                     std::move(out), allocator, stream, wait);
}

// Makes NumPy's outputs with no Python code in between. The CPU takes no scratch from it.
struct BufferAllocator final : Allocator {
  nb::handle empty;
  nb::handle dtypes;

  nb::object array(const Dims& shape, DType dtype) const {
    return call_python(empty, to_tuple(shape), nb::object(dtypes[static_cast<int>(dtype)]));
  }
  static MutableView view(nb::handle array, DType dtype) {
    return from_buffer(nb::borrow(array), dtype).view;
  }
  void* allocate(std::size_t /*bytes*/, Stream /*stream*/) override { return nullptr; }
  void deallocate(void* /*memory*/, std::size_t /*bytes*/, Stream /*stream*/) noexcept override {}
};

nb::object reduce_buffer(int code, nb::handle axis, bool keepdims, std::optional<int> dtype,
                         bool inner_tree, double parameter, bool explain, nb::handle x, int stored,
                         nb::handle empty, nb::handle dtypes) {
  BufferAllocator allocator;
  allocator.empty = empty;
  allocator.dtypes = dtypes;
  return reduce_view(code, axis, keepdims, dtype, inner_tree, parameter, explain,
                     BufferAllocator::view(x, static_cast<DType>(stored)), x, nb::none(), allocator,
                     {}, false);
}

// `weight` is null or an array.
nb::object normalize(int code, nb::handle axis, std::optional<int> dtype, double eps, bool explain,
                     nb::handle x, nb::handle weight, nb::object out, nb::handle empty,
                     std::optional<std::uintptr_t> stream, bool wait) {
  const View input = view_of(x);
  const Options options{.dtype = dtype ? static_cast<DType>(*dtype) : input.dtype};
  const DType result = options.dtype.value_or(input.dtype);
  const std::int64_t along = to_axis(axis);
  std::optional<View> weights;
  if (weight.is_valid()) weights = view_of(weight);
  LibraryAllocator allocator(empty, x);
  detail::checked_range(input, "the input");
  if (out.is_none() && !explain) out = allocator.array(input.shape, result);
  const detail::Scaling scaling = make_scaling(
      static_cast<detail::Normalization>(code), input, along, weights, eps,
      out.is_none() ? imagined(input.shape, result, input.device) : view_of(out), options);
  if (explain)
    return nb::cast(detail::explain(scaling, stream_for(x, input.device, stream), forced));
  run_released(x, input.device, stream, wait,
               [&](Stream queue) { detail::run(scaling, queue, &allocator, forced); });
  return out;
}

nb::object normalize_unweighted(int code, nb::handle axis, std::optional<int> dtype, double eps,
                                bool explain, nb::handle x, nb::object out, nb::handle empty,
                                std::optional<std::uintptr_t> stream, bool wait) {
  return normalize(code, axis, dtype, eps, explain, x, {}, std::move(out), empty, stream, wait);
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
  nb::set_leak_warnings(false);  // torch can keep a program's globals past the end
  bind_errors(module);

  module.attr("VERSION") = SAMEBITS_VERSION;
  nb::list dtypes;
  for (int i = 0; i <= static_cast<int>(DType::complex128); ++i) {
    dtypes.append(name_of(static_cast<DType>(i)));
  }
  module.attr("DTYPES") = nb::tuple(dtypes);
  nb::list reductions;
  for (int i = 0; i < detail::kReductions; ++i) {
    reductions.append(detail::name_of(static_cast<Reduction>(i)));
  }
  module.attr("REDUCTIONS") = nb::tuple(reductions);

  nb::class_<Array>(module, "Array").def_ro("owner", &Array::owner);
  module.def("from_buffer", [](nb::object owner, int dtype) {
    return from_buffer(std::move(owner), static_cast<DType>(dtype));
  });
  module.def("check_range",
             [](const Array& array) { detail::checked_range(array.view, "an array"); });
  module.def("from_dlpack", &from_dlpack);
  module.def("from_cuda_pointer",
             [](nb::object owner, std::uintptr_t pointer, int dtype, const nb::tuple& shape,
                const nb::tuple& byte_strides, int device) {
               return Array{std::move(owner),
                            {reinterpret_cast<void*>(pointer), static_cast<DType>(dtype),
                             to_dims(shape), to_dims(byte_strides), Device::cuda(device)}};
             });
  module.def("reduce", &reduce, "reduction"_a, "axis"_a.none(), "keepdims"_a, "dtype"_a.none(),
             "inner_tree"_a, "parameter"_a, "explain"_a, "x"_a, "out"_a.none(), "empty"_a,
             "stream"_a.none(), "wait"_a);
  module.def("reduce_buffer", &reduce_buffer, "reduction"_a, "axis"_a.none(), "keepdims"_a,
             "dtype"_a.none(), "inner_tree"_a, "parameter"_a, "explain"_a, "x"_a, "stored"_a,
             "empty"_a, "dtypes"_a);
  module.def("normalize", &normalize_unweighted, "kind"_a, "axis"_a.none(), "dtype"_a.none(),
             "eps"_a, "explain"_a, "x"_a, "out"_a.none(), "empty"_a, "stream"_a.none(), "wait"_a);
  module.def("normalize_weighted", &normalize, "kind"_a, "axis"_a.none(), "dtype"_a.none(), "eps"_a,
             "explain"_a, "x"_a, "weight"_a, "out"_a.none(), "empty"_a, "stream"_a.none(),
             "wait"_a);
  bind_groups(module);
  bind_parts(module);
  module.def("force", &force, "route"_a.none(), "shape"_a.none());
  module.def("set_num_threads", &set_num_threads);
  module.def("get_num_threads", &get_num_threads);
  module.def("instruction_set", &detail::cpu::instruction_set);
  module.def("instruction_sets", &detail::cpu::instruction_sets);
  module.def("use_instruction_set", &detail::cpu::use_instruction_set);
  module.def("built_with_cuda", &built_with_cuda);
}

}  // namespace samebits::python
