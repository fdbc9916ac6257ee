// What the calls of samebits._core share. A call object holds the settings of one operation, by
// name. Its method `run` takes a Context, which stands for the arrays' library, and the arrays.
#pragma once

#include <nanobind/stl/optional.h>

#include <optional>
#include <span>

#include "allocator.hpp"
#include "errors.hpp"
#include "reduce/api.hpp"

namespace samebits::python {

/// How an array library makes arrays and orders work on a GPU.
struct Context {
  /// `empty(like, shape, strides, dtype)` makes an array on the device of `like`.
  nb::object empty;
  /// Without one, DLPack's C exchange API tells the current stream.
  std::optional<std::uintptr_t> stream;
  /// Whether a call returns only once the GPU has finished it.
  bool wait;
  /// Whether `empty` makes only results, so that GPU scratch comes from samebits' own pool.
  bool own_scratch;
  /// Whether a call only makes its results and computes nothing, which tells a tracer their shapes.
  bool dry;

  LibraryAllocator allocator(nb::handle like) const { return {empty, like, own_scratch}; }

  Stream stream_for(nb::handle like, Device device) const {
    if (device.kind != Device::Kind::cuda) return nullptr;
    return stream ? reinterpret_cast<Stream>(*stream) : current_stream(like, device);
  }

  /// Runs `work(stream_for(like, device))` without the GIL.
  template <class Work>
  void run(nb::handle like, Device device, Work work) const {
    if (dry) return;
    Stream queue = stream_for(like, device);
    const WithoutGil released;
    work(queue);
    if (wait && device.kind == Device::Kind::cuda) detail::cuda::synchronize(device.index, queue);
  }
};

struct Call {
  /// Whether `run` returns the plan as text instead of running it.
  bool explain = false;
};

/// How a call on a GPU reports a bad index.
enum class IndexCheck : std::uint8_t { deferred, wait, device_assert };

/// The route that `samebits.testing.forced` has chosen for this thread.
inline thread_local detail::Forced forced;

inline std::int64_t to_axis(nb::handle axis, const char* wanted = "an integer") {
  if (PyBool_Check(axis.ptr()) || PyIndex_Check(axis.ptr()) == 0) {
    throw WrongKind(std::string("axis must be ") + wanted + ", not " + nb::inst_name(axis).c_str());
  }
  const Py_ssize_t value = PyNumber_AsSsize_t(axis.ptr(), PyExc_IndexError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

inline Axes to_axes(nb::handle axis) {
  if (axis.is_none()) return Axes::all();
  constexpr const char* kWanted = "None, an integer or a sequence of integers";
  const bool sequence =
      PyTuple_Check(axis.ptr()) || PyList_Check(axis.ptr()) || PyRange_Check(axis.ptr());
  if (!sequence) return {to_axis(axis, kWanted)};
  Dims list;
  for (const nb::handle item : axis) list.push_back(to_axis(item, kWanted));
  return list;
}

inline Dims to_dims(const nb::tuple& values) {
  Dims dims;
  for (const nb::handle value : values) dims.push_back(nb::cast<std::int64_t>(value));
  return dims;
}

/// Python passes a dtype as its index in DTYPES.
inline std::optional<DType> to_dtype(std::optional<int> code) {
  return code ? std::optional(static_cast<DType>(*code)) : std::nullopt;
}

inline std::optional<View> optional_view(nb::handle array) {
  return array.is_none() ? std::nullopt : std::optional<View>(view_of(array));
}

inline std::optional<MutableView> optional_output(nb::handle array) {
  return array.is_none() ? std::nullopt : std::optional(view_of(array));
}

inline void warn(const char* text) {
  const WithGil gil;
  if (PyErr_WarnEx(PyExc_RuntimeWarning, text, 1) != 0) throw nb::python_error();
}

/// A Python dict, from arguments such as `"axis"_a = 1`. A call's `settings` is one.
template <class... Named>
nb::object dict_of(Named&&... named) {
  return nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(std::forward<Named>(named)...);
}

inline nb::tuple names_of(std::span<const char* const> names) {
  nb::list list;
  for (const char* name : names) list.append(name);
  return nb::tuple(list);
}

/// Stands in for the output of a call that is only explained, and so writes nothing. The two
/// outputs of a pair have different numbers, which keeps them from overlapping.
inline MutableView placeholder_output(const Dims& shape, DType dtype, Device device,
                                      int number = 0) {
  return {static_cast<char*>(detail::placeholder_address()) + (int64_t{number} << 60), dtype, shape,
          device};
}

void bind_reductions(nb::module_& module);
void bind_row_wise(nb::module_& module);
void bind_groups(nb::module_& module);
void bind_bags(nb::module_& module);
void bind_parts(nb::module_& module);
void bind_norms(nb::module_& module);
void bind_losses(nb::module_& module);
void bind_products(nb::module_& module);
void bind_attention(nb::module_& module);
void bind_pointwise(nb::module_& module);
void bind_scans(nb::module_& module);
void bind_compile(nb::module_& module);

}  // namespace samebits::python
