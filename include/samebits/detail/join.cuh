// Turns a value type and an operation into a Join for fold.cuh, with the way into its State
// (`enter`) and out (`leave`), and the warp instruction that does the whole job where one exists.
#pragma once

#include <climits>
#include <cstring>
#include <type_traits>

#include "samebits/ops.cuh"

namespace samebits::detail {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
inline constexpr bool kHasIntegerRedux = true;
#else
inline constexpr bool kHasIntegerRedux = false;
#endif
#if defined(__CUDA_ARCH_FEAT_SM100_ALL) ||     \
    (defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && \
     (__CUDA_ARCH_FAMILY_SPECIFIC__ == 1000 || __CUDA_ARCH_FAMILY_SPECIFIC__ == 1030))
inline constexpr bool kHasFloatRedux = true;
#else
inline constexpr bool kHasFloatRedux = false;
#endif

template <class T, class... Ts>
inline constexpr bool kIsOneOf = (std::is_same_v<T, Ts> || ...);
template <class T>
inline constexpr bool kIsReal = kIsOneOf<T, __half, __nv_bfloat16, float, double>;

template <class Op>
inline constexpr bool kIsBitwise = kIsOneOf<Op, BitAnd, BitOr, BitXor>;
template <class Op>
inline constexpr bool kIsNamed =
    kIsOneOf<Op, samebits::Sum, samebits::Prod, Min, Max> || kIsBitwise<Op>;

/// The size and alignment of every State for T: whole words, which also hold a widened half.
template <class T>
struct alignas(sizeof(T) % 8 == 0 ? 8 : 4) Slot {
  unsigned word[(sizeof(T) + 3) / 4];
};

template <class T, class Op>
struct IntegerJoin {
  using State =
      std::conditional_t<sizeof(T) == 8, T, std::conditional_t<std::is_signed_v<T>, int, unsigned>>;
  static constexpr bool commutative = true;
  static constexpr bool padded = true;
  static constexpr bool has_redux =
      kHasIntegerRedux && sizeof(T) <= 4 && !std::is_same_v<Op, samebits::Prod>;
  Op op;

  __device__ State enter(T value) const { return value; }
  __device__ T leave(State state) const { return static_cast<T>(state); }
  __device__ State operator()(State a, State b) const { return op(a, b); }

  __device__ State identity() const {
    const State lowest = std::is_signed_v<T> ? static_cast<State>(~0ULL << (8 * sizeof(T) - 1)) : 0;
    if (std::is_same_v<Op, Max>) return lowest;
    if (std::is_same_v<Op, Min>) return ~lowest;
    return std::is_same_v<Op, BitAnd> ? ~State{0} : State{std::is_same_v<Op, samebits::Prod>};
  }

  __device__ State redux([[maybe_unused]] State value, [[maybe_unused]] unsigned mask) const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<Op, samebits::Sum>) value = __reduce_add_sync(mask, value);
    if constexpr (std::is_same_v<Op, Min>) value = __reduce_min_sync(mask, value);
    if constexpr (std::is_same_v<Op, Max>) value = __reduce_max_sync(mask, value);
    if constexpr (std::is_same_v<Op, BitAnd>) value = __reduce_and_sync(mask, value);
    if constexpr (std::is_same_v<Op, BitOr>) value = __reduce_or_sync(mask, value);
    if constexpr (std::is_same_v<Op, BitXor>) value = __reduce_xor_sync(mask, value);
#endif
    return value;
  }
};

template <class T, class Op>
struct RealJoin {
  using State = std::conditional_t<std::is_same_v<T, double>, double, float>;
  static constexpr bool commutative = true;
  static constexpr bool padded = true;
  static constexpr bool has_redux = kHasFloatRedux && sizeof(T) <= 4 && kIsOneOf<Op, Min, Max>;
  Op op;

  __device__ State enter(T value) const {
    if constexpr (std::is_same_v<T, __half>) {
      return __half2float(value);
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      return __uint_as_float(unsigned{__bfloat16_as_ushort(value)} << 16);
    } else {
      return value;
    }
  }

  /// As the library finishes: a sum is never -0.0, there is one rounding, and there is one NaN.
  __device__ T leave(State state) const {
    const bool nan = state != state;
    if constexpr (std::is_same_v<Op, samebits::Sum>) state = op(state, State{0});
    if constexpr (std::is_same_v<T, __half>) {
      return __ushort_as_half(nan ? 0x7E00 : __half_as_ushort(__float2half_rn(state)));
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      return __ushort_as_bfloat16(nan ? 0x7FC0 : __bfloat16_as_ushort(__float2bfloat16_rn(state)));
    } else if constexpr (std::is_same_v<T, float>) {
      return __uint_as_float(nan ? 0x7FC00000U : __float_as_uint(state));
    } else {
      return __longlong_as_double(nan ? 0x7FF8LL << 48 : __double_as_longlong(state));
    }
  }

  __device__ State operator()(State a, State b) const { return op(a, b); }

  __device__ State identity() const {
    if (std::is_same_v<Op, Min>) return __uint_as_float(0x7F800000U);
    if (std::is_same_v<Op, Max>) return __uint_as_float(0xFF800000U);
    return std::is_same_v<Op, samebits::Prod> ? 1 : 0;
  }

  __device__ State redux(State value, unsigned mask) const {
    if constexpr (std::is_same_v<Op, Min>) {
      asm volatile("redux.sync.min.NaN.f32 %0, %0, %1;" : "+f"(value) : "r"(mask));
    } else {
      asm volatile("redux.sync.max.NaN.f32 %0, %0, %1;" : "+f"(value) : "r"(mask));
    }
    return value;
  }
};

/// Any other functor or type. Nothing is assumed: not commutativity, not an identity, and not a
/// default constructor.
template <class T, class Op>
struct PlainJoin {
  using State = Slot<T>;
  static constexpr bool commutative = false;
  static constexpr bool padded = false;
  static constexpr bool has_redux = false;
  Op op;

  __device__ State enter(T value) const {
    State state{};
    memcpy(&state, &value, sizeof value);
    return state;
  }
  __device__ T leave(State state) const {
    union Unset {
      __device__ Unset() {}
      T value;
    } result;
    memcpy(&result.value, &state, sizeof(T));
    return result.value;
  }
  __device__ State operator()(State a, State b) {
    const T left = leave(a);
    const T right = leave(b);
    return enter(op(left, right));
  }
};

template <class T, class Op, class = void>
inline constexpr bool kJoins = false;
template <class T, class Op>
inline constexpr bool kJoins<T, Op,
                             std::void_t<decltype(T(std::declval<Op&>()(
                                 std::declval<const T&>(), std::declval<const T&>())))>> = true;

template <class T, class Op>
__device__ __forceinline__ auto make_join(Op op) {
  static_assert(
      std::is_trivially_copyable_v<T> || kIsOneOf<T, __half2, __nv_bfloat162> || kIsReal<T>,
      "samebits: the value type must be trivially copyable");
  static_assert(!(kIsNamed<Op> && kIsOneOf<T, __half2, __nv_bfloat162>),
                "samebits: pass the halves of a pair to a _batch or _items call");
  static_assert(!(kIsBitwise<Op> && kIsReal<T>),
                "samebits: BitAnd, BitOr and BitXor need an integer type");
  static_assert(!(std::is_same_v<T, bool> && kIsOneOf<Op, samebits::Sum, samebits::Prod>),
                "samebits: convert bool to an integer for Sum and Prod, or use BitOr and BitAnd");
  if constexpr (kIsNamed<Op> && kIsInteger<T>) {
    return IntegerJoin<T, Op>{op};
  } else if constexpr (kIsNamed<Op> && kIsReal<T>) {
    return RealJoin<T, Op>{op};
  } else {
    static_assert(kJoins<T, Op>, "samebits: the operation must be callable as T(T, T)");
    return PlainJoin<T, Op>{op};
  }
}

/// The default count of valid threads or items: more than any call has.
inline constexpr int kAllValid = INT_MAX / 2;

}  // namespace samebits::detail
