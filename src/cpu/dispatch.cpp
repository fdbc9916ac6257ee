// Chooses the instruction set.
#include <array>
#include <atomic>

#include "cpu/kernels.hpp"

namespace samebits::detail::cpu {

template <>
const Kernels* find_kernels<0>(int, int);
template <>
const Kernels* find_kernels<1>(int, int);
template <>
const Kernels* find_kernels<2>(int, int);
template <>
const Kernels* find_kernels<3>(int, int);

namespace {

#if defined(SAMEBITS_HIGHWAY) && defined(__aarch64__)
constexpr const char* kBaseline = "NEON";
#else
constexpr const char* kBaseline = "portable";
#endif
constexpr const char* kNames[kTargets] = {"AVX-512", "AVX2", "SSE4", kBaseline};
constexpr int kDense = size_of_list(Catalog{});
constexpr int kOperations = kDense + size_of_list(GroupCatalog{});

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
  return find_reader(target, DType::float32, {DType::float32, DType::float32}) != nullptr;
}

struct Choice {
  std::atomic<int> target = kTargets - 1;
  std::array<const Kernels*, kOperations> kernels[kTargets]{};

  Choice() {
    for (int candidate = kTargets - 1; candidate >= 0; --candidate) {
      if (!is_usable(candidate)) continue;
      target = candidate;
      for (const auto find : {find_kernels<0>, find_kernels<1>, find_kernels<2>, find_kernels<3>}) {
        for (int operation = 0; operation < kOperations; ++operation) {
          if (const Kernels* found = find(candidate, operation))
            kernels[candidate][operation] = found;
        }
      }
    }
  }
};

Choice& choice() {
  static Choice made;
  return made;
}

}  // namespace

const Kernels& dense_kernels(int operation) {
  return *choice().kernels[choice().target][operation];
}
const Kernels& group_kernels(int operation) { return dense_kernels(kDense + operation); }

Reader reader_for(DType accumulator, Conversion conversion) {
  return find_reader(choice().target, accumulator, conversion);
}

Scaler scaler_for(Normalization kind, DType accumulator) {
  return find_scaler(choice().target, kind, accumulator);
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (int target = 0; target < kTargets; ++target) {
    if (is_usable(target)) names.emplace_back(kNames[target]);
  }
  return names;
}

std::string instruction_set() { return kNames[choice().target]; }

void use_instruction_set(const std::string& name) {
  for (int target = 0; target < kTargets; ++target) {
    if (name != kNames[target] || !is_usable(target)) continue;
    choice().target = target;
    return;
  }
  throw std::invalid_argument("this build or CPU has no instruction set " + name);
}

}  // namespace samebits::detail::cpu
