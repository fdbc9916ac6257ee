// Names a loader of ops/kernels/loaders.cuh, for the source of a kernel.
#pragma once

#include <array>

#include "core/type_names.hpp"
#include "ops/operands.hpp"
#include "runtime/cuda/source.hpp"

namespace samebits::detail::cuda {

struct LoaderName {
  enum class Kind : std::uint8_t { converting, element, aligned, misaligned };
  Kind kind = Kind::converting;
  DType stored = {};
  std::uint8_t width = 1;

  auto operator<=>(const LoaderName&) const = default;  // NOLINT(modernize-use-nullptr)

  static LoaderName of_elements(const Source& source) {
    return source.plain ? LoaderName{Kind::element, source.conversion.stored} : LoaderName{};
  }
  static LoaderName of_packs(DType stored, int width, bool aligned = true) {
    return {aligned ? Kind::aligned : Kind::misaligned, stored, static_cast<std::uint8_t>(width)};
  }

  std::string for_operation(std::string_view op) const {
    if (kind == Kind::converting) return instance("ConvertingLoader", op);
    if (kind == Kind::element) return instance("ElementLoader", op, type_name(stored));
    return instance(kind == Kind::aligned ? "AlignedLoader" : "MisalignedLoader", op,
                    type_name(stored), width);
  }
};

/// Both loaders that `of_elements` can give for a stored type.
inline std::array<LoaderName, 2> element_loaders(DType stored) {
  return {LoaderName{}, LoaderName{LoaderName::Kind::element, stored}};
}

}  // namespace samebits::detail::cuda
