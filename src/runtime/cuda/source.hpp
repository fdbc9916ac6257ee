// How a kernel is named before it is compiled.
#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

namespace samebits::detail::cuda {

struct KernelSource {
  std::vector<const char*> headers;  // the embedded files that define it and its arguments
  std::string name;  // with its template arguments, as seen from samebits::detail::cuda
  /// Whether it uses instructions that sm_90 alone has, and so is compiled as sm_90a.
  bool is_for_hopper = false;
};

inline KernelSource probe_source() { return {{"runtime/kernels/probe.cuh"}, "probe"}; }

/// "name<a, b>", of arguments that are texts or integers.
template <class... Arguments>
std::string instance(std::string_view name, const Arguments&... arguments) {
  std::string text(name);
  const char* separator = "<";
  const auto add = [&]<class Argument>(const Argument& argument) {
    text += separator;
    separator = ", ";
    if constexpr (std::is_integral_v<Argument>) {
      text += std::to_string(argument);
    } else {
      text += argument;
    }
  };
  (add(arguments), ...);
  return text + ">";
}

}  // namespace samebits::detail::cuda
