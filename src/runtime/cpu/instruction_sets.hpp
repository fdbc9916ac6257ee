// Chooses the instruction set. Loops are compiled once for each, which is called a target.
#pragma once

#include <string>
#include <vector>

namespace samebits::detail::cpu {

inline constexpr int kTargets = 4;  // AVX-512, AVX2, SSE4, and the compiler's own baseline

/// Whether the target is compiled, and this CPU has it.
bool is_usable(int target);
int current_target();

/// Those that are compiled and that this CPU has, best first.
std::vector<std::string> instruction_sets();
std::string instruction_set();
/// For tests: it changes no result.
void use_instruction_set(const std::string& name);

}  // namespace samebits::detail::cpu
