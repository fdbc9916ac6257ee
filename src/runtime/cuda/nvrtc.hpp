// Finds and loads NVRTC. Only its library is needed, so the few calls are declared here.
#pragma once

#include <filesystem>

namespace samebits::detail::cuda {

/// The file that will be loaded. Throws, saying what to install, if there is none.
const std::filesystem::path& nvrtc_path();

/// A call returns 0 on success.
struct Nvrtc {
  using Program = void*;
  int (*create)(Program*, const char* text, const char* name, int headers, const char* const* texts,
                const char* const* names);
  int (*destroy)(Program*);
  int (*add_name)(Program, const char* expression);
  int (*compile)(Program, int count, const char* const* options);
  int (*lowered_name)(Program, const char* expression, const char** symbol);
  int (*log_size)(Program, std::size_t*);
  int (*log)(Program, char*);
  int (*cubin_size)(Program, std::size_t*);
  int (*cubin)(Program, char*);
};

const Nvrtc& nvrtc();

}  // namespace samebits::detail::cuda
