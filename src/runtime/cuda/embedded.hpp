// The sources of the kernels. cmake/embed.cmake writes the file that defines these.
#pragma once

#include <span>

namespace samebits::detail::cuda {

struct EmbeddedFile {
  const char* name;
  const char* text;
};

std::span<const EmbeddedFile> embedded_files();

/// The SHA-256 of their names and texts.
const char* embedded_digest();

}  // namespace samebits::detail::cuda
