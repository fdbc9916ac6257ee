#include "runtime/cpu/instruction_sets.hpp"

#include <atomic>
#include <stdexcept>

#include "runtime/cpu/targets.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/instruction_sets.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::cpu::HWY_NAMESPACE {
namespace {

// It has a version for each target that the compiler could build.
void exists() {}

}  // namespace
}  // namespace samebits::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::cpu {

namespace {

#if defined(SAMEBITS_HIGHWAY) && defined(__aarch64__)
constexpr const char* kBaseline = "NEON";
#else
constexpr const char* kBaseline = "portable";
#endif
constexpr const char* kNames[kTargets] = {"AVX-512", "AVX2", "SSE4", kBaseline};

std::atomic<int>& chosen() {
  static std::atomic<int> target = [] {
    int best = 0;
    while (!is_usable(best)) ++best;
    return best;
  }();
  return target;
}

}  // namespace

bool is_usable(int target) {
#ifdef __x86_64__
  const bool has[kTargets] = {__builtin_cpu_supports("avx512vl") &&
                                  __builtin_cpu_supports("avx512dq") &&
                                  __builtin_cpu_supports("avx512bw"),
                              __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                                  __builtin_cpu_supports("bmi2"),
                              __builtin_cpu_supports("sse4.2") != 0, true};
  if (!has[target]) return false;
#endif
  void (*const versions[])() = SAMEBITS_VERSIONS(exists);
  return versions[target] != nullptr;
}

int current_target() { return chosen(); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (int target = 0; target < kTargets; ++target) {
    if (is_usable(target)) names.emplace_back(kNames[target]);
  }
  return names;
}

std::string instruction_set() { return kNames[chosen()]; }

void use_instruction_set(const std::string& name) {
  for (int target = 0; target < kTargets; ++target) {
    if (name != kNames[target] || !is_usable(target)) continue;
    chosen() = target;
    return;
  }
  throw std::invalid_argument("this build or CPU has no instruction set " + name);
}

}  // namespace samebits::detail::cpu
#endif
