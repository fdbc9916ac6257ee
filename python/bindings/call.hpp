// What the bound functions share: axes, memory and streams.
#pragma once

#include <optional>
#include <vector>

#include "array.hpp"
#include "cuda/launch.hpp"
#include "plan/memory.hpp"

namespace samebits::python {

inline std::int64_t to_axis(nb::handle axis, const char* wanted = "an integer") {
  if (PyBool_Check(axis.ptr()) || PyIndex_Check(axis.ptr()) == 0) {
    nb::raise_type_error("axis must be %s, not %s", wanted, nb::inst_name(axis).c_str());
  }
  const Py_ssize_t value = PyNumber_AsSsize_t(axis.ptr(), PyExc_IndexError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

inline nb::object to_tuple(const Dims& dims) {
  nb::object tuple = nb::steal(PyTuple_New(dims.size()));
  for (int i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(dims[i]).release().ptr());
  }
  return tuple;
}

// Takes memory from the input's own library, which orders it on that library's stream. Callers
// check an input's range before they make its output, so that an absurd one is named and not
// allocated for.
class LibraryAllocator final : public Allocator {
 public:
  LibraryAllocator(nb::handle empty, nb::handle like) : empty_(empty), like_(like) {}

  nb::object array(const Dims& shape, DType dtype) const {
    const Dims strides = contiguous_strides(shape, DType::uint8);
    return empty_(like_, to_tuple(shape), to_tuple(strides), static_cast<int>(dtype));
  }

  static MutableView view(nb::handle array, DType /*dtype*/) { return view_of(array); }

  void* allocate(std::size_t bytes, Stream /*stream*/) override {
    const nb::gil_scoped_acquire gil;
    const nb::object scratch = array({static_cast<std::int64_t>(bytes)}, DType::uint8);
    scratch_.push_back(scratch);
    return view_of(scratch).data;
  }
  // The scratch goes with this object, once the GIL is held again.
  void deallocate(void* /*memory*/, std::size_t /*bytes*/, Stream /*stream*/) noexcept override {}

 private:
  nb::handle empty_;
  nb::handle like_;
  std::vector<nb::object> scratch_;
};

/// Runs `work(stream)` without the GIL: on `stream`, or else on the current one of `like`'s
/// library.
template <class Work>
void run_released(nb::handle like, Device device, std::optional<std::uintptr_t> stream, bool wait,
                  Work work) {
  const bool on_gpu = device.kind == Device::Kind::cuda;
  Stream queue = nullptr;
  if (on_gpu) queue = stream ? reinterpret_cast<Stream>(*stream) : current_stream(like, device);
  const nb::gil_scoped_release released;
  work(queue);
  if (on_gpu && wait) detail::cuda::synchronize(device.index, queue);
}

void bind_groups(nb::module_& module);
void bind_parts(nb::module_& module);

}  // namespace samebits::python
