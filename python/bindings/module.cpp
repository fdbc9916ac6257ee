// samebits._core. python/samebits/_core.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "call.hpp"
#include "runtime/cpu/instruction_sets.hpp"
#include "samebits/threads.hpp"
#include "sweep/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

void force(const std::optional<std::string>& route,
           const std::optional<std::array<int, 3>>& shape) {
  detail::Forced choice;
  if (shape) choice.shape = {(*shape)[0], (*shape)[1], (*shape)[2]};
  for (const detail::RouteTraits& known : detail::kRoutes) {
    if (route == known.name && known.reads == detail::Reads::input) choice.route = known.route;
  }
  if (route && !choice.route) throw std::invalid_argument("there is no route named " + *route);
  forced = choice;
}

// Returns the routes that this thread's sweeps have run since the last call.
std::vector<std::string> record_sweeps(bool on) {
  thread_local detail::SweepLog log;
  detail::sweep_log = on ? &log : nullptr;
  return std::exchange(log, {}).routes;
}

}  // namespace

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // torch can keep a program's globals past the end
  bind_errors(module);

  module.attr("VERSION") = SAMEBITS_VERSION;
  nb::list dtypes;
  for (const detail::DTypeTraits& known : detail::kDTypes) dtypes.append(known.name);
  module.attr("DTYPES") = nb::tuple(dtypes);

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
  module.def("placeholder", [](nb::object owner, const nb::tuple& shape, int dtype, int number) {
    // Far from the placeholders that calls make themselves.
    const std::uintptr_t address = (std::uintptr_t{1} << 62) + (std::uintptr_t(number) << 48);
    return Array{std::move(owner),
                 {reinterpret_cast<void*>(address), static_cast<DType>(dtype), to_dims(shape)}};
  });

  nb::class_<Context>(module, "Context")
      .def(nb::init<nb::object, std::optional<std::uintptr_t>, bool, bool, bool>(), "empty"_a,
           "stream"_a = nb::none(), "wait"_a = false, "own_scratch"_a = false, "dry"_a = false);
  nb::class_<Call>(module, "Call").def_ro("explain", &Call::explain);
  bind_reductions(module);
  bind_row_wise(module);
  bind_groups(module);
  bind_bags(module);
  bind_parts(module);
  bind_norms(module);
  bind_losses(module);
  bind_products(module);
  bind_attention(module);
  bind_pointwise(module);
  bind_scans(module);
  bind_compile(module);

  module.def("force", &force, "route"_a.none(), "shape"_a.none());
  module.def("record_sweeps", &record_sweeps, "on"_a);
  module.def("set_num_threads", &set_num_threads);
  module.def("get_num_threads", &get_num_threads);
  module.def("instruction_set", &detail::cpu::instruction_set);
  module.def("instruction_sets", &detail::cpu::instruction_sets);
  module.def("use_instruction_set", &detail::cpu::use_instruction_set);
  module.def("built_with_cuda", &built_with_cuda);
}

}  // namespace samebits::python
