// Views of Python arrays, without copies.
#pragma once

#include <nanobind/nanobind.h>

#include "samebits/samebits.hpp"

namespace samebits::python {

namespace nb = nanobind;

/// A view and the object that keeps its memory alive.
struct Array {
  nb::object owner;
  MutableView view;
};

/// Host memory, by the buffer protocol: unlike DLPack, it allows strides of any number of bytes.
Array from_buffer(nb::object owner, DType dtype);
/// `capsule` is not consumed, so it frees its tensor itself. `owner` keeps the memory.
Array from_dlpack(nb::object owner, const nb::capsule& capsule);

/// `array` must be a numpy.ndarray. This is faster than the buffer protocol.
MutableView view_of_ndarray(nb::handle array, DType dtype);
/// `array` is an Array, or its type offers DLPack's C exchange API.
MutableView view_of(nb::handle array);
/// The current stream of a library with DLPack's C exchange API.
Stream current_stream(nb::handle array, Device device);

}  // namespace samebits::python
