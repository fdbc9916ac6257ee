// Giving up and taking the GIL, safely in a daemon thread.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace samebits::python {

/// Runs C API code that may ask for the GIL. Once the interpreter is shutting down, Python ends any
/// other thread that asks by unwinding its stack, which aborts the process in C++ frames. So the
/// thread sleeps until the process ends, as Python itself makes it do from 3.14 on.
template <class Call>
__attribute__((noinline)) auto sleeping_at_shutdown(Call call) {
  try {
    return call();
  } catch (...) {  // the C API throws nothing else
    for (;;) pause();
  }
}

/// `function(arguments...)`, whose Python code may let other threads have the GIL for a while.
template <class... Objects>
nanobind::object call_python(nanobind::handle function, const Objects&... arguments) {
  PyObject* const list[] = {arguments.ptr()...};
  PyObject* result = sleeping_at_shutdown(
      [&] { return PyObject_Vectorcall(function.ptr(), list, sizeof...(arguments), nullptr); });
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    sleeping_at_shutdown([&] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = sleeping_at_shutdown([] { return PyGILState_Ensure(); });
};

}  // namespace samebits::python
