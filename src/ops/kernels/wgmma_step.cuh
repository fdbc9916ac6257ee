// Hopper's wgmma instruction, which extends 64 rows of chains by one step. It reads `b`, and
// perhaps `a`, from shared memory, and runs while its warpgroup goes on.
#pragma once

#include "core/dtypes.hpp"
#include "ops/kernels/steps.hpp"

namespace samebits::detail::cuda {

/// Comes before a run of steps.
__device__ __forceinline__ void begin_steps() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

/// Closes a run of steps, and waits for all earlier runs.
__device__ __forceinline__ void end_steps() {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

/// Keeps the compiler from moving the work on these registers past this place.
template <int N>
__device__ __forceinline__ void pin(float (&totals)[N]) {
#pragma unroll
  for (float& total : totals) asm volatile("" : "+f"(total)::"memory");
}
template <int N>
__device__ __forceinline__ void pin(uint32_t (&words)[N]) {
#pragma unroll
  for (uint32_t& word : words) asm volatile("" : "+r"(word)::"memory");
}

/// Waits for the last run too, and keeps the compiler from reading the totals before that.
template <class... Totals>
__device__ __forceinline__ void wait_for_steps(Totals&... totals) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  (pin(totals), ...);
}

// The instruction names each register, so these spell out the totals for every width. The operands
// %0 to %2 come before them.
// clang-format off
#define SAMEBITS_NAMES_8 "%3, %4, %5, %6"
#define SAMEBITS_NAMES_16 SAMEBITS_NAMES_8 ", %7, %8, %9, %10"
#define SAMEBITS_NAMES_32 SAMEBITS_NAMES_16 ", %11, %12, %13, %14, %15, %16, %17, %18"
#define SAMEBITS_NAMES_64 SAMEBITS_NAMES_32 ", %19, %20, %21, %22, %23, %24, %25, %26" \
    ", %27, %28, %29, %30, %31, %32, %33, %34"
#define SAMEBITS_NAMES_96 SAMEBITS_NAMES_64 ", %35, %36, %37, %38, %39, %40, %41, %42" \
    ", %43, %44, %45, %46, %47, %48, %49, %50"
#define SAMEBITS_NAMES_128 SAMEBITS_NAMES_96 ", %51, %52, %53, %54, %55, %56, %57, %58" \
    ", %59, %60, %61, %62, %63, %64, %65, %66"
#define SAMEBITS_NAMES_160 SAMEBITS_NAMES_128 ", %67, %68, %69, %70, %71, %72, %73, %74" \
    ", %75, %76, %77, %78, %79, %80, %81, %82"
#define SAMEBITS_NAMES_192 SAMEBITS_NAMES_160 ", %83, %84, %85, %86, %87, %88, %89, %90" \
    ", %91, %92, %93, %94, %95, %96, %97, %98"
#define SAMEBITS_NAMES_224 SAMEBITS_NAMES_192 ", %99, %100, %101, %102, %103, %104, %105, %106" \
    ", %107, %108, %109, %110, %111, %112, %113, %114"
#define SAMEBITS_NAMES_256 SAMEBITS_NAMES_224 ", %115, %116, %117, %118, %119, %120, %121, %122" \
    ", %123, %124, %125, %126, %127, %128, %129, %130"
#define SAMEBITS_FOUR(i) "+f"(totals[i]), "+f"(totals[i + 1]), "+f"(totals[i + 2]), "+f"(totals[i + 3])
#define SAMEBITS_SIXTEEN(i) SAMEBITS_FOUR(i), SAMEBITS_FOUR(i + 4), SAMEBITS_FOUR(i + 8), SAMEBITS_FOUR(i + 12)
#define SAMEBITS_TOTALS_8 SAMEBITS_FOUR(0)
#define SAMEBITS_TOTALS_16 SAMEBITS_FOUR(0), SAMEBITS_FOUR(4)
#define SAMEBITS_TOTALS_32 SAMEBITS_SIXTEEN(0)
#define SAMEBITS_TOTALS_64 SAMEBITS_TOTALS_32, SAMEBITS_SIXTEEN(16)
#define SAMEBITS_TOTALS_96 SAMEBITS_TOTALS_64, SAMEBITS_SIXTEEN(32)
#define SAMEBITS_TOTALS_128 SAMEBITS_TOTALS_96, SAMEBITS_SIXTEEN(48)
#define SAMEBITS_TOTALS_160 SAMEBITS_TOTALS_128, SAMEBITS_SIXTEEN(64)
#define SAMEBITS_TOTALS_192 SAMEBITS_TOTALS_160, SAMEBITS_SIXTEEN(80)
#define SAMEBITS_TOTALS_224 SAMEBITS_TOTALS_192, SAMEBITS_SIXTEEN(96)
#define SAMEBITS_TOTALS_256 SAMEBITS_TOTALS_224, SAMEBITS_SIXTEEN(112)

#define SAMEBITS_WGMMA_OF(type, width, orders)                                              \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0;"                                      \
               "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." type "." type          \
               "{" SAMEBITS_NAMES_##width "}, %0, %1, p, 1, 1, " orders "; }"               \
               : "+l"(a), "+l"(b), "+r"(continues), SAMEBITS_TOTALS_##width                 \
               : "n"(int{!AAlongK}), "n"(int{!BAlongK}))
#define SAMEBITS_WGMMA(width, orders)                                                       \
  if constexpr (Columns == width && std::is_same_v<T, Half>) SAMEBITS_WGMMA_OF("f16", width, orders); \
  if constexpr (Columns == width && !std::is_same_v<T, Half>) SAMEBITS_WGMMA_OF("bf16", width, orders)

// With `a` in registers there is one descriptor, so a spare operand keeps the totals' numbers.
#define SAMEBITS_WGMMA_FROM_REGISTERS_OF(type, width, registers, order)                     \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0;"                                      \
               "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." type "." type          \
               "{" SAMEBITS_NAMES_##width "}, {" registers "}, %1, p, 1, 1, " order "; }"   \
               : "+r"(spare), "+l"(b), "+r"(continues), SAMEBITS_TOTALS_##width             \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "n"(int{!BAlongK}))
#define SAMEBITS_WGMMA_FROM_REGISTERS(width, ...)                                           \
  if constexpr (Columns == width && std::is_same_v<T, Half>) SAMEBITS_WGMMA_FROM_REGISTERS_OF("f16", width, __VA_ARGS__); \
  if constexpr (Columns == width && !std::is_same_v<T, Half>) SAMEBITS_WGMMA_FROM_REGISTERS_OF("bf16", width, __VA_ARGS__)
// clang-format on

/// `a` and `b` are descriptors of shared memory. If `continues` is 0, the chains start at +0.0.
template <class T, int Columns, bool AAlongK, bool BAlongK>
__device__ __forceinline__ void wgmma_step(float* totals, uint64_t a, uint64_t b,
                                           uint32_t continues) {
  static_assert(Columns == 8 || Columns == 16 || (Columns % 32 == 0 && Columns <= 256));
  SAMEBITS_WGMMA(8, "%7, %8");
  SAMEBITS_WGMMA(16, "%11, %12");
  SAMEBITS_WGMMA(32, "%19, %20");
  SAMEBITS_WGMMA(64, "%35, %36");
  SAMEBITS_WGMMA(96, "%51, %52");
  SAMEBITS_WGMMA(128, "%67, %68");
  SAMEBITS_WGMMA(160, "%83, %84");
  SAMEBITS_WGMMA(192, "%99, %100");
  SAMEBITS_WGMMA(224, "%115, %116");
  SAMEBITS_WGMMA(256, "%131, %132");
}

/// The same, with each warp's 16 x 16 elements of `a` in its registers, as mma.sync takes them.
template <class T, int Columns, bool BAlongK>
__device__ __forceinline__ void wgmma_step_from_registers(float* totals, const uint32_t (&a)[4],
                                                          uint64_t b) {
  static_assert(Columns == 8 || (Columns % 32 == 0 && Columns <= 256));
  uint32_t spare = 0, continues = 1;
  SAMEBITS_WGMMA_FROM_REGISTERS(8, "%7, %8, %9, %10", "%11");
  SAMEBITS_WGMMA_FROM_REGISTERS(32, "%19, %20, %21, %22", "%23");
  SAMEBITS_WGMMA_FROM_REGISTERS(64, "%35, %36, %37, %38", "%39");
  SAMEBITS_WGMMA_FROM_REGISTERS(96, "%51, %52, %53, %54", "%55");
  SAMEBITS_WGMMA_FROM_REGISTERS(128, "%67, %68, %69, %70", "%71");
  SAMEBITS_WGMMA_FROM_REGISTERS(160, "%83, %84, %85, %86", "%87");
  SAMEBITS_WGMMA_FROM_REGISTERS(192, "%99, %100, %101, %102", "%103");
  SAMEBITS_WGMMA_FROM_REGISTERS(224, "%115, %116, %117, %118", "%119");
  SAMEBITS_WGMMA_FROM_REGISTERS(256, "%131, %132, %133, %134", "%135");
}

/// Tells wgmma the swizzle, the distance of each eight lines and of each box, and the address. Both
/// arguments count packs.
template <int LineBytes>
__device__ __forceinline__ uint64_t box_descriptor(uint32_t address, uint32_t to_next_box) {
  constexpr uint64_t kSwizzle = LineBytes == 128  ? 1
                                : LineBytes == 64 ? 2
                                : LineBytes == 32 ? 3
                                                  : 0;
  constexpr uint64_t kToNextLines = 8 * LineBytes / kPackBytes;
  return kSwizzle << 62 | kToNextLines << 32 | ((to_next_box << 16) + address);
}

}  // namespace samebits::detail::cuda
