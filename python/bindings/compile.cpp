// Lists GPU kernels and compiles them ahead of their first use.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "attention/api.hpp"
#include "call.hpp"
#include "exact/api.hpp"
#include "loss/api.hpp"
#include "norm/api.hpp"
#include "pointwise/api.hpp"
#include "product/api.hpp"
#include "rowwise/api.hpp"
#include "scan/api.hpp"
#include "scatter/api.hpp"
#include "shard/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;
using detail::cuda::KernelSource;

std::vector<KernelSource> kernels_for(int code, bool masked, int architecture) {
  using namespace detail;
  const auto dtype = static_cast<DType>(code);
  std::vector<KernelSource> all = reduce_kernels(dtype, masked);
  if (masked || is_float8(dtype)) return all;
  for (const auto list :
       {rowwise_kernels, scatter_kernels, shard_kernels, norm_kernels, class_loss_kernels,
        element_loss_kernels, pointwise::usual_kernels, scan_kernels, exact::usual_kernels}) {
    std::ranges::move(list(dtype), std::back_inserter(all));
  }
  std::ranges::move(product_kernels(dtype, architecture), std::back_inserter(all));
  std::ranges::move(attention::usual_kernels(dtype, architecture), std::back_inserter(all));
  return all;
}

}  // namespace

void bind_compile(nb::module_& module) {
  nb::class_<KernelSource>(module, "Kernel")
      .def_ro("name", &KernelSource::name)
      .def("compile", &detail::cuda::precompile, "architecture"_a, nb::call_guard<WithoutGil>());
  module.def("kernels_for", &kernels_for, "dtype"_a, "masked"_a, "architecture"_a);
  module.def("architecture_of", &detail::cuda::architecture_of, "device"_a);
  module.def("add_compiler_folder",
             [](const nb::bytes& folder) { detail::cuda::add_compiler_folder(folder.c_str()); });
}

}  // namespace samebits::python
