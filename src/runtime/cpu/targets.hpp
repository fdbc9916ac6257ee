// Comes before Highway's headers. Only those are used, so nothing of Highway is needed at run time.
#pragma once

#ifdef SAMEBITS_HIGHWAY
#include <hwy/detect_compiler_arch.h>
#if HWY_ARCH_X86
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#define HWY_COMPILE_ALL_ATTAINABLE
#else
#define HWY_COMPILE_ONLY_STATIC
#endif
/// One version of `function` for each of kTargets.
#define SAMEBITS_VERSIONS(function)                                                  \
  {                                                                                  \
    HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_SSE4(function), \
        &HWY_STATIC_DISPATCH(function)                                               \
  }
#else
#define HWY_NAMESPACE portable
#define HWY_BEFORE_NAMESPACE() static_assert(true)
#define HWY_AFTER_NAMESPACE() static_assert(true)
#define HWY_ONCE 1
#define SAMEBITS_VERSIONS(function) \
  { nullptr, nullptr, nullptr, &portable::function }
#endif

/// Before a loop whose iterations are independent, so that it becomes vector code unchecked.
#ifdef __clang__
#define SAMEBITS_LANES _Pragma("clang loop vectorize(assume_safety)")
#define SAMEBITS_UNROLLED_LANES SAMEBITS_LANES
#else
#define SAMEBITS_LANES _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
/// The vector loop may be unrolled. With 16 lanes or fewer, GCC would unroll it too early.
#define SAMEBITS_UNROLLED_LANES _Pragma("GCC ivdep")
#endif
