// Compiles the loops of a matrix product once for each instruction set.
#include "product/cpu_loops.hpp"

#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "ops/convert.hpp"
#include "runtime/cpu/instruction_sets.hpp"
#include "runtime/cpu/targets.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "product/cpu_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
// These have no include guards, since each target needs its own copy. Each uses those before it.
// clang-format off
#include "product/loops/vectors.hpp"
#include "product/loops/copies.hpp"
#include "product/loops/few_rows.hpp"
#include "product/loops/fma_chains.hpp"
#include "product/loops/step_chains.hpp"
// clang-format on

namespace samebits::detail::cpu::HWY_NAMESPACE {
namespace {

ProductLoops product_loops(const ProductProblem& problem) {
  ProductLoops loops{};
  visit_type(Types<Half, BFloat16, float, double>{}, problem.dtype, [&]<class Stored>(Stored) {
    using Value = std::conditional_t<kIsHalf<Stored>, float, Stored>;
    loops.panel_columns = kPanelColumns<Value>;
    loops.copy_operand = copy_rectangle<Stored, Value>;
    loops.copy_bias =
        problem.bias_dtype == problem.dtype ? loops.copy_operand : copy_rectangle<Value, Value>;
    loops.write_row =
        problem.out_dtype == problem.dtype ? write_row<Value, Stored> : write_row<Value, Value>;
    if constexpr (kIsHalf<Stored>) {
      loops.note_exponents = note_exponents<Stored>;
      loops.extend_chains = extend_step_chains<Stored>;
    } else {
      loops.extend_chains = extend_fma_chains<Value>;
      loops.extend_in_place = extend_in_place<Value>;
    }
  });
  return loops;
}

}  // namespace
}  // namespace samebits::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::cpu {

ProductLoops product_loops_for(const ProductProblem& problem) {
  ProductLoops (*const versions[])(const ProductProblem&) = SAMEBITS_VERSIONS(product_loops);
  return versions[current_target()](problem);
}

}  // namespace samebits::detail::cpu
#endif
