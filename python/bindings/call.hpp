// What the bound functions share: axes and streams.
#pragma once

#include <optional>

#include "allocator.hpp"
#include "errors.hpp"
#include "plan/memory.hpp"

namespace samebits::python {

inline std::int64_t to_axis(nb::handle axis, const char* wanted = "an integer") {
  if (PyBool_Check(axis.ptr()) || PyIndex_Check(axis.ptr()) == 0) {
    throw WrongKind(std::string("axis must be ") + wanted + ", not " + nb::inst_name(axis).c_str());
  }
  const Py_ssize_t value = PyNumber_AsSsize_t(axis.ptr(), PyExc_IndexError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

/// `stream`, or else the current one of `like`'s library.
inline Stream stream_for(nb::handle like, Device device, std::optional<std::uintptr_t> stream) {
  if (device.kind != Device::Kind::cuda) return nullptr;
  return stream ? reinterpret_cast<Stream>(*stream) : current_stream(like, device);
}

/// Runs `work(stream_for(like, device, stream))` without the GIL.
template <class Work>
void run_released(nb::handle like, Device device, std::optional<std::uintptr_t> stream, bool wait,
                  Work work) {
  const Stream queue = stream_for(like, device, stream);
  const WithoutGil released;
  work(queue);
  if (wait && device.kind == Device::Kind::cuda) detail::cuda::synchronize(device.index, queue);
}

void bind_groups(nb::module_& module);
void bind_parts(nb::module_& module);

}  // namespace samebits::python
