#include "array.hpp"

#include <nanobind/ndarray.h>

#include <utility>

#include "core/dtypes.hpp"
#include "errors.hpp"

namespace samebits::python {
namespace {

using DLTensor = nb::dlpack::dltensor;

// The function table of DLPack 1.3, as far as it is used here.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older_api;
  const void* managed_tensor_functions[3];
  int (*borrow_tensor)(void* object, DLTensor* tensor);
  int (*current_stream)(int device_type, std::int32_t device, void** stream);
};

// The leading fields of an ndarray, which are part of the C ABI of NumPy 1 and 2.
struct NdarrayHead {
  PyObject object;
  void* data;
  int ndim;
  const Py_ssize_t* shape;
  const Py_ssize_t* byte_strides;
};

const ExchangeApi& find_exchange_api(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__");
  const void* api = PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api");
  if (api == nullptr) throw nb::python_error();
  if (static_cast<const ExchangeApi*>(api)->major_version != 1) {
    throw nb::type_error("the array's library speaks a DLPack version other than 1");
  }
  return *static_cast<const ExchangeApi*>(api);
}

// Remembers the last type, since the look-up shows in the time of a tiny call. The GIL guards it.
const ExchangeApi& exchange_api(nb::handle array) {
  static nb::handle last_type;
  static const ExchangeApi* last_api = nullptr;
  const nb::handle type = array.type();
  if (type.is(last_type)) return *last_api;
  const ExchangeApi& api = find_exchange_api(type);
  last_api = &api;
  // The reference keeps another type from taking this one's address.
  std::exchange(last_type, type.inc_ref()).dec_ref();
  return api;
}

DType dtype_of(nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  const auto code_of = [](const detail::DTypeTraits& known) {
    switch (known.kind) {
      case detail::Kind::boolean:
        return Code::Bool;
      case detail::Kind::signed_integer:
        return Code::Int;
      case detail::Kind::unsigned_integer:
        return Code::UInt;
      case detail::Kind::complex:
        return Code::Complex;
      case detail::Kind::float8:
        return static_cast<Code>(known.dtype == DType::float8_e4m3fn ? 10 : 12);  // of DLPack 1.1
      default:
        return known.dtype == DType::bfloat16 ? Code::Bfloat : Code::Float;
    }
  };
  for (const detail::DTypeTraits& known : detail::kDTypes) {
    if (type.bits == 8 * known.bytes && static_cast<Code>(type.code) == code_of(known) &&
        type.lanes == 1) {
      return known.dtype;
    }
  }
  throw DTypeError("unsupported dtype: DLPack code " + std::to_string(type.code) + " of " +
                   std::to_string(type.bits) + " bits");
}

Device device_of(nb::dlpack::device device) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return Device::cpu();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return Device::cuda(device.device_id);
    default:
      throw std::invalid_argument("the array's device is neither a CPU nor a CUDA GPU");
  }
}

MutableView view_of(const DLTensor& tensor) {
  MutableView view;
  view.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  view.dtype = dtype_of(tensor.dtype);
  view.device = device_of(tensor.device);
  view.shape = Dims(tensor.shape, tensor.shape + tensor.ndim);
  if (tensor.strides == nullptr) {
    view.byte_strides = contiguous_strides(view.shape, view.dtype);
    return view;
  }
  // Unsigned, because an axis of extent 1 may carry any stride.
  const auto element = static_cast<std::uint64_t>(size_of(view.dtype));
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    view.byte_strides.push_back(static_cast<std::int64_t>(tensor.strides[axis] * element));
  }
  return view;
}

}  // namespace

Array from_buffer(nb::object owner, DType dtype) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(owner.ptr(), &buffer, PyBUF_STRIDES) != 0) throw nb::python_error();
  Array array{std::move(owner),
              {buffer.buf, dtype, Dims(buffer.shape, buffer.shape + buffer.ndim),
               Dims(buffer.strides, buffer.strides + buffer.ndim), Device::cpu()}};
  PyBuffer_Release(&buffer);
  return array;
}

Array from_dlpack(nb::object owner, const nb::capsule& capsule) {
  // A DLManagedTensor begins with its DLTensor.
  return {std::move(owner), view_of(*static_cast<const DLTensor*>(capsule.data("dltensor")))};
}

MutableView view_of_ndarray(nb::handle array, DType dtype) {
  const auto& head = *reinterpret_cast<const NdarrayHead*>(array.ptr());
  return {head.data, dtype, Dims(head.shape, head.shape + head.ndim),
          Dims(head.byte_strides, head.byte_strides + head.ndim), Device::cpu()};
}

MutableView view_of(nb::handle array) {
  static const nb::handle array_type = nb::type<Array>();
  if (array.type().is(array_type)) return nb::inst_ptr<Array>(array)->view;
  DLTensor tensor;
  if (exchange_api(array).borrow_tensor(array.ptr(), &tensor) != 0) {
    const nb::python_error cause;
    const std::string reason = nb::str(cause.value()).c_str();
    throw WrongKind("the tensor is not plain strided memory on a CPU or GPU: " +
                    reason.substr(0, reason.find('\n')));
  }
  return view_of(tensor);
}

Stream current_stream(nb::handle array, Device device) {
  void* stream = nullptr;
  if (exchange_api(array).current_stream(nb::device::cuda::value, device.index, &stream) != 0) {
    throw nb::python_error();
  }
  return static_cast<Stream>(stream);
}

}  // namespace samebits::python
