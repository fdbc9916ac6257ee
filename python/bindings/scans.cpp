// The scans of samebits._core.
#include <nanobind/stl/string.h>

#include "call.hpp"
#include "scan/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

struct ScanCall : Call {
  ScanCall(int scan, nb::handle axis, std::optional<int> dtype, bool reverse, bool explain)
      : Call{explain}, scan(scan), axis(to_axis(axis)), dtype(dtype), reverse(reverse) {}

  nb::object run(const Context& context, nb::handle x, nb::object out) const {
    const View input = view_of(x);
    const auto kind = static_cast<Scan>(scan);
    const auto problem_for = [&](const MutableView& output) {
      return detail::make_scan(kind, input, axis, output, to_dtype(dtype));
    };
    if (out.is_none()) {
      // A bad call is refused before its result, which may be huge, is allocated.
      const DType result = result_dtype(reduction_of(kind), input.dtype, to_dtype(dtype));
      const auto problem = problem_for(placeholder_output(input.shape, result, input.device));
      if (explain) return nb::cast(detail::describe(problem));
      out = context.allocator(x).array(input.shape, result);
    }
    detail::ScanProblem problem = problem_for(view_of(out));
    if (explain) return nb::cast(detail::describe(problem));
    if (reverse) problem.reverse();
    LibraryAllocator allocator = context.allocator(x);
    context.run(x, input.device,
                [&](Stream stream) { detail::solve(problem, stream, &allocator); });
    return out;
  }

  nb::object settings() const {
    return dict_of("scan"_a = scan, "axis"_a = axis, "dtype"_a = dtype, "reverse"_a = reverse);
  }

  int scan;
  std::int64_t axis;
  std::optional<int> dtype;
  bool reverse;
};

}  // namespace

void bind_scans(nb::module_& module) {
  module.attr("SCANS") = names_of(detail::kScanNames);
  nb::class_<ScanCall, Call>(module, "ScanCall")
      .def(nb::init<int, nb::handle, std::optional<int>, bool, bool>(), "scan"_a, "axis"_a.none(),
           "dtype"_a = nb::none(), "reverse"_a = false, "explain"_a = false)
      .def_prop_ro("name", [](const ScanCall& call) { return detail::kScanNames[call.scan]; })
      .def_ro("axis", &ScanCall::axis)
      .def_prop_ro("settings", &ScanCall::settings)
      .def("run", &ScanCall::run, "context"_a, "x"_a, nb::kw_only(), "out"_a = nb::none());
}

}  // namespace samebits::python
