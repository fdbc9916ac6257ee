#include "product/tensor_cores.hpp"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <tuple>

#include "core/type_names.hpp"
#include "runtime/cuda/alarm.hpp"
#include "runtime/cuda/api.hpp"
#include "samebits/product.hpp"

namespace samebits {
namespace detail {
namespace {

// Each compares 128 chains of three steps.
constexpr int kCheckBlocks = 4096;

std::atomic<bool> is_native_allowed = false;
std::atomic<bool> is_imitating = false;
std::atomic<bool> has_warned = false;

bool follows_contract(DType dtype, int device, bool in_halves) {
  static std::mutex mutex;
  // Never destroyed, since other threads may still run when statics are.
  static auto& known = *new std::map<std::tuple<DType, int, bool>, bool>;
  const std::lock_guard lock(mutex);
  if (const auto found = known.find({dtype, device, in_halves}); found != known.end())
    return found->second;
  const cuda::Kernel& check = cuda::load_kernel(check_source(dtype, in_halves), device);
  const cuda::Alarm differs;
  const int* flag = differs.word();
  cuda::run_now(check, {kCheckBlocks, kWarpSize}, static_cast<const void*>(&flag));
  return known[{dtype, device, in_halves}] = *flag == 0;
}

}  // namespace

cuda::KernelSource check_source(DType dtype, bool in_halves) {
  return {{"product/kernels/check.cuh"},
          cuda::instance("check_tensor_cores", type_name(dtype), in_halves)};
}

StepUnit step_unit(DType dtype, int device) {
  if (!is_half(dtype)) return StepUnit::portable;
  // Turing's instruction has 8 products, and only of float16.
  if (cuda::architecture_of(device) < 80) {
    return is_native_allowed && dtype == DType::float16 ? StepUnit::tensor_cores_in_halves
                                                        : StepUnit::portable;
  }
  const bool in_halves = is_imitating;
  if (!is_native_allowed && !follows_contract(dtype, device, in_halves)) return StepUnit::portable;
  return in_halves ? StepUnit::tensor_cores_in_halves : StepUnit::tensor_cores;
}

void print_warning(const char* text) { std::fprintf(stderr, "samebits: %s\n", text); }

void warn_once_of_portable_steps(Warn warn) {
  if (has_warned) return;
  // If the warning is raised as an error, the next call raises it again.
  warn(
      "this GPU's tensor cores do not give the contract's bits, so 16-bit matrix products and "
      "attention run on a "
      "far slower portable kernel. samebits.use_native_tensor_cores(True) runs them on the tensor "
      "cores (on Turing, float16 alone): fast, and the same in any batch and layout, but not equal "
      "across kinds of GPU");
  has_warned = true;
}

void imitate_other_tensor_cores(bool on) {
  is_imitating = on;
  has_warned = false;
}

}  // namespace detail

void use_native_tensor_cores(bool allowed) { detail::is_native_allowed = allowed; }

}  // namespace samebits
