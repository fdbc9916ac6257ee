#include "runtime/cuda/nvrtc.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <mutex>
#include <vector>

#include "runtime/cuda/api.hpp"

namespace samebits::detail::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kOwnMajor = SAMEBITS_CUDA_MAJOR;

struct Folders {
  std::mutex mutex;
  std::vector<fs::path> list;
};
Folders& added_folders() {
  static Folders& folders = *new Folders;
  return folders;
}

[[noreturn]] void refuse(const std::string& cause) {
  const std::string major = std::to_string(kOwnMajor);
  throw CudaError(
      "samebits compiles its GPU kernels with NVRTC, but " + cause +
      ". Install it with `pip install " +
      (kOwnMajor == 12 ? "nvidia-cuda-nvrtc-cu12" : "'nvidia-cuda-nvrtc==" + major + ".*'") +
      "` or with the CUDA toolkit, or set SAMEBITS_NVRTC to the path of libnvrtc.so." + major);
}

std::vector<fs::path> package_folders() {
  const std::lock_guard lock(added_folders().mutex);
  std::vector<fs::path> folders;
  for (const fs::path& added : added_folders().list) {
    // Where the wheels of CUDA 13 and 12, and conda, put it.
    for (const char* below : {"nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "lib"})
      folders.push_back(added / below);
  }
  return folders;
}

std::vector<fs::path> toolkit_folders() {
  std::vector<fs::path> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* toolkit = std::getenv(variable)) folders.push_back(fs::path(toolkit) / "lib64");
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

fs::path find_nvrtc() {
  std::error_code absent;
  if (const char* chosen = std::getenv("SAMEBITS_NVRTC"); chosen != nullptr && *chosen != 0) {
    if (!fs::is_regular_file(chosen, absent))
      refuse(std::string("SAMEBITS_NVRTC names no file: ") + chosen);
    return fs::absolute(chosen);
  }
  // A framework's wheel suits the GPU that it runs on, where a toolkit may be older. Of two in one
  // place, the library's own version comes first, since the driver is known to suit that one.
  const std::string names[] = {"libnvrtc.so." + std::to_string(kOwnMajor),
                               kOwnMajor == 12 ? "libnvrtc.so.13" : "libnvrtc.so.12"};
  for (const auto& folders : {package_folders(), toolkit_folders()}) {
    for (const std::string& name : names) {
      for (const fs::path& folder : folders) {
        if (fs::is_regular_file(folder / name, absent)) return fs::absolute(folder / name);
      }
    }
  }
  for (const std::string& name : names) {
    Dl_info found{};
    void* on_library_path = dlopen(name.c_str(), RTLD_LAZY);
    if (on_library_path != nullptr && dladdr(dlsym(on_library_path, "nvrtcVersion"), &found) != 0) {
      return fs::absolute(found.dli_fname);
    }
  }
  refuse("found none");
}

Nvrtc load_nvrtc() {
  void* library = dlopen(nvrtc_path().c_str(), RTLD_LAZY);
  if (library == nullptr) refuse(std::string("cannot load it: ") + dlerror());
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function == nullptr) refuse(nvrtc_path().string() + " lacks " + name);
  };

  // NVRTC asks for its built-in functions by name alone, which does not find those of a wheel.
  int (*version)(int*, int*) = nullptr;
  int major = 0;
  int minor = 0;
  find(version, "nvrtcVersion");
  version(&major, &minor);
  const std::string builtins =
      "libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor);
  dlopen((nvrtc_path().parent_path() / builtins).c_str(), RTLD_LAZY);

  Nvrtc calls{};
  find(calls.create, "nvrtcCreateProgram");
  find(calls.destroy, "nvrtcDestroyProgram");
  find(calls.add_name, "nvrtcAddNameExpression");
  find(calls.compile, "nvrtcCompileProgram");
  find(calls.lowered_name, "nvrtcGetLoweredName");
  find(calls.log_size, "nvrtcGetProgramLogSize");
  find(calls.log, "nvrtcGetProgramLog");
  find(calls.cubin_size, "nvrtcGetCUBINSize");
  find(calls.cubin, "nvrtcGetCUBIN");
  return calls;
}

}  // namespace

void add_compiler_folder(const std::string& folder) {
  const std::lock_guard lock(added_folders().mutex);
  added_folders().list.emplace_back(folder);
}

const fs::path& nvrtc_path() {
  static const fs::path& found = *new fs::path(find_nvrtc());
  return found;
}

const Nvrtc& nvrtc() {
  static const Nvrtc calls = load_nvrtc();
  return calls;
}

}  // namespace samebits::detail::cuda
