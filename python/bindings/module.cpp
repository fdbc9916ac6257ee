// samebits._core. python/samebits/_core.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "array.hpp"
#include "cuda/launch.hpp"
#include "run.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

thread_local detail::Forced forced;

std::int64_t to_axis(nb::handle axis) {
  if (PyBool_Check(axis.ptr()) || PyIndex_Check(axis.ptr()) == 0) {
    nb::raise_type_error("axis must be None, an integer or a sequence of integers, not %s",
                         nb::inst_name(axis).c_str());
  }
  const Py_ssize_t value = PyNumber_AsSsize_t(axis.ptr(), PyExc_IndexError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

Axes to_axes(nb::handle axis) {
  if (axis.is_none()) return Axes::all();
  const bool sequence =
      PyTuple_Check(axis.ptr()) || PyList_Check(axis.ptr()) || PyRange_Check(axis.ptr());
  if (!sequence) return {to_axis(axis)};
  Dims list;
  for (const nb::handle item : axis) list.push_back(to_axis(item));
  return list;
}

Dims to_dims(const nb::tuple& values) {
  Dims dims;
  for (const nb::handle value : values) dims.push_back(nb::cast<std::int64_t>(value));
  return dims;
}

nb::object to_tuple(const Dims& dims) {
  nb::object tuple = nb::steal(PyTuple_New(dims.size()));
  for (int i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(dims[i]).release().ptr());
  }
  return tuple;
}

// Takes memory from the input's own library, which orders it on that library's stream.
class LibraryAllocator final : public Allocator {
 public:
  LibraryAllocator(nb::handle empty, nb::handle like) : empty_(empty), like_(like) {}

  nb::object array(const Dims& shape, DType dtype) const {
    const Dims strides = contiguous_strides(shape, DType::uint8);
    return empty_(like_, to_tuple(shape), to_tuple(strides), static_cast<int>(dtype));
  }

  void* allocate(std::size_t bytes, Stream /*stream*/) override {
    const nb::gil_scoped_acquire gil;
    scratch_ = array({static_cast<std::int64_t>(bytes)}, DType::uint8);
    return view_of(scratch_).data;
  }
  // The scratch goes with this object, once the GIL is held again.
  void deallocate(void* /*memory*/, std::size_t /*bytes*/, Stream /*stream*/) noexcept override {}

 private:
  nb::handle empty_;
  nb::handle like_;
  nb::object scratch_;
};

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

  const bool on_gpu = input.device.kind == Device::Kind::cuda;
  if (on_gpu) {
    options.stream = stream ? reinterpret_cast<Stream>(*stream) : current_stream(x, input.device);
  }
  const nb::gil_scoped_release released;
  detail::run(problem, options.stream, &allocator, forced);
  if (on_gpu && wait) detail::cuda::synchronize(input.device.index, options.stream);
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
  module.def("force", &force, "route"_a.none(), "shape"_a.none());
  module.def("built_with_cuda", &built_with_cuda);
}

}  // namespace samebits::python
