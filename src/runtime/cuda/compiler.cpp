#include "runtime/cuda/compiler.hpp"

#include <memory>
#include <vector>

#include "runtime/cpu/threads.hpp"
#include "runtime/cuda/embedded.hpp"
#include "runtime/cuda/nvrtc.hpp"
#include "samebits/samebits.hpp"

namespace samebits::detail::cuda {
namespace {

// The first four are the contract's arithmetic. The last makes plain functions device functions.
constexpr const char* kFlags[] = {"--fmad=false",    "--ftz=false",
                                  "--prec-div=true", "--prec-sqrt=true",
                                  "--std=c++20",     "--device-as-default-execution-space"};

constexpr const char* kStandardHeaders[] = {"cmath",   "concepts", "cstddef", "cstdint",
                                            "cstring", "limits",   "numeric", "type_traits"};

std::string architecture_flag(const KernelSource& source, int architecture) {
  return "--gpu-architecture=sm_" + std::to_string(architecture) +
         (source.is_for_hopper ? "a" : "");
}

// The kernel's name is looked up where the kernels themselves look names up.
std::string main_file(const KernelSource& source) {
  std::string text;
  for (const char* header : source.headers)
    text.append("#include \"").append(header).append("\"\n");
  return text + "using namespace samebits::detail;\nusing namespace samebits::detail::cuda;\n";
}

std::string read_text(Nvrtc::Program program, decltype(Nvrtc::log_size) size_of,
                      decltype(Nvrtc::log) read) {
  std::size_t size = 0;
  size_of(program, &size);
  std::string text(size, 0);
  read(program, text.data());
  return text;
}

}  // namespace

std::string compilation_key(const KernelSource& source, int architecture) {
  // Loading NVRTC takes far longer than loading a kernel. Its size tells its builds apart as well.
  std::error_code unreadable;
  std::string key =
      main_file(source) + source.name + "\nsources " + embedded_digest() + "\nNVRTC of " +
      std::to_string(std::filesystem::file_size(nvrtc_path(), unreadable)) + " bytes\n";
  for (const char* flag : kFlags) key.append(flag).append(" ");
  return key + architecture_flag(source, architecture) + "\n";
}

Binary compile(const KernelSource& source, int architecture) {
  const Nvrtc& calls = nvrtc();
  const cpu::DefaultFloatEnvironment environment;  // the compiler works out constants
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto [name, text] : embedded_files()) {
    names.push_back(name);
    texts.push_back(text);
  }
  for (const char* name : kStandardHeaders) {
    names.push_back(name);
    texts.push_back("#include \"runtime/kernels/standard.cuh\"\n");
  }
  const std::string target = architecture_flag(source, architecture);
  std::vector<const char*> flags(std::begin(kFlags), std::end(kFlags));
  flags.push_back(target.c_str());

  Nvrtc::Program program = nullptr;
  const std::unique_ptr<Nvrtc::Program, decltype(calls.destroy)> owner(&program, calls.destroy);
  const char* symbol = nullptr;
  if (calls.create(&program, main_file(source).c_str(), "kernel.cu", static_cast<int>(names.size()),
                   texts.data(), names.data()) != 0 ||
      calls.add_name(program, source.name.c_str()) != 0 ||
      calls.compile(program, static_cast<int>(flags.size()), flags.data()) != 0 ||
      calls.lowered_name(program, source.name.c_str(), &symbol) != 0) {
    const std::string log = read_text(program, calls.log_size, calls.log);
    throw CudaError(nvrtc_path().string() + " cannot compile " + source.name + " for sm_" +
                    std::to_string(architecture) +
                    ". If it is too old, set SAMEBITS_NVRTC to a newer one:\n" +
                    log.substr(0, log.find('\0')));
  }
  return {symbol, read_text(program, calls.cubin_size, calls.cubin)};
}

}  // namespace samebits::detail::cuda
