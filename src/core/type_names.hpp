// C++ types as text, from which kernels are named.
#pragma once

#include <string_view>

#include "core/dtypes.hpp"

namespace samebits::detail {

/// Reads the type from __PRETTY_FUNCTION__, which GCC and Clang both end with "T = the type]".
template <class T>
constexpr auto type_name() {
  constexpr std::string_view kFunction = __PRETTY_FUNCTION__;
  constexpr std::size_t kStart = kFunction.find("T = ") + 4;
  return kFunction.substr(kStart, kFunction.size() - 1 - kStart);
}

inline std::string_view type_name(DType dtype) {
  std::string_view name;
  visit_type(AllTypes{}, dtype, [&]<class T>(T) { name = type_name<T>(); });
  return name;
}

}  // namespace samebits::detail
