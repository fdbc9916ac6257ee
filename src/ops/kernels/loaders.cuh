// The ways to read global memory. A loader turns N addresses into N packs of kWidth items. It
// issues every load before it uses any, so that their latencies overlap. Only the first `live`
// packs are read, and the others are unspecified.
#pragma once

#include "ops/kernels/fold.cuh"
#include "ops/operands.hpp"

namespace samebits::detail::cuda {

template <class Op, int Width>
struct InputLoader {
  static constexpr int kWidth = Width;
  /// Whether a line always ends where a pack does.
  static constexpr bool kWholePacks = true;

  /// Makes the state of one input. `place` is relative to the thread's run of inputs, and `placed`
  /// adds the run's start after the fold. Until then, positions are compile-time constants.
  template <class T>
  static __device__ __forceinline__ typename Op::State to_state(T item, int place,
                                                                const Settings& how) {
    return moved<Op>(Op::load(convert<typename Op::Value>(item), how), place);
  }
  static __device__ __forceinline__ typename Op::State placed(typename Op::State run,
                                                              int64_t start) {
    return moved<Op>(run, start);
  }
};

template <class T, int N>
__device__ __forceinline__ void load_each(const char* const (&at)[N], int live, T (&items)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) items[i] = i < live ? *reinterpret_cast<const T*>(at[i]) : T{};
}

/// The tree over the first `live` of the N inputs from `item(first)` on.
template <class Op, int N, class Item>
__device__ __forceinline__ typename Op::State fold_first(Item item, int first, int live,
                                                         const Settings& how) {
  if constexpr (N > 4) {
    const auto left = fold_first<Op, N / 2>(item, first, live, how);
    if (live <= N / 2) return left;
    return Op::join(left, fold_first<Op, N / 2>(item, first + N / 2, live - N / 2, how));
  } else {
    typename Op::State items[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      items[i] =
          i < live ? InputLoader<Op, 1>::to_state(item(first + i), first + i, how) : Op::identity();
    }
    return fold_items<N>(items, Join<Op>{});
  }
}

/// Folds the first `live` of N packs element by element, giving one tree for each element of a
/// pack. The first pack is at the position `row`.
template <class Op, class Loader, int N>
__device__ __forceinline__ Pack<typename Op::State, Loader::kWidth> fold_packs(
    const typename Loader::Items (&packs)[N], int64_t row, int live, const Settings& how) {
  Pack<typename Op::State, Loader::kWidth> states;
#pragma unroll
  for (int j = 0; j < Loader::kWidth; ++j) {
    typename Op::State items[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      items[i] = i < live ? Loader::to_state(packs[i][j], i, how) : Op::identity();
    }
    states.at[j] = Loader::placed(fold_items<N>(items, Join<Op>{}), row);
  }
  return states;
}

/// The tree over one burst: Loads packs from each of `lanes` lanes, where neighbouring lanes hold
/// neighbouring packs. The calling lane's first input is at `position`, and `left` inputs remain
/// from there. Only the first `live` packs count. A Full burst needs no bounds checks.
template <class Op, class Loader, bool Full, int Loads>
__device__ __forceinline__ typename Op::State fold_striped_packs(
    const typename Loader::Items (&packs)[Loads], int64_t position, int left, int live, int lanes,
    const Settings& how) {
  constexpr int kWidth = Loader::kWidth;
  const int pitch = lanes * kWidth;
  typename Op::State states[Loads];
#pragma unroll
  for (int i = 0; i < Loads; ++i) {
    states[i] = Op::identity();
    if (i >= live) continue;
    typename Op::State items[kWidth];
#pragma unroll
    for (int j = 0; j < kWidth; ++j) {
      const bool inside = Full || Loader::kWholePacks || j < left - i * pitch;
      items[j] = inside ? Loader::to_state(packs[i][j], j, how) : Op::identity();
    }
    states[i] = Loader::placed(fold_items<kWidth>(items, Join<Op>{}), position + i * pitch);
  }
  return fold_striped(states, lanes, Join<Op>{});
}

/// A pack held as words, so that narrow elements stay packed until they are used.
template <class T, int Width>
struct alignas(Width * sizeof(T)) Words {
  static constexpr int kCount = Width * sizeof(T) / 4;
  uint32_t word[kCount];

  __device__ __forceinline__ T operator[](int i) const {
    if constexpr (sizeof(T) >= 4) {
      T item;
      memcpy(&item, word + i * (sizeof(T) / 4), sizeof item);
      return item;
    } else {
      using Bits = std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>;
      return bit_cast<T>(static_cast<Bits>(word[i * sizeof(T) / 4] >> (i * sizeof(T) % 4 * 8)));
    }
  }
};

/// A pack of less than a word.
template <class T, int Width>
struct alignas(Width * sizeof(T)) Elements {
  T at[Width];
  __device__ __forceinline__ T operator[](int i) const { return at[i]; }
};

/// For packs that are aligned to their size: one load each.
template <class Op, class T, int Width>
struct AlignedLoader : InputLoader<Op, Width> {
  using Items = std::conditional_t<(Width * sizeof(T) < 4), Elements<T, Width>, Words<T, Width>>;

  template <int N>
  static __device__ __forceinline__ void load(const Source&, const char* const (&at)[N], int live,
                                              Items (&packs)[N]) {
    load_each(at, live, packs);
  }
};

// Loads element by element, for a pack that may reach past the end of the array.
template <class T, int Width>
__device__ __noinline__ Words<T, Width> load_last_pack(const T* at, const T* end) {
  T items[Width];
#pragma unroll
  for (int i = 0; i < Width; ++i) items[i] = at + i < end ? at[i] : T{};
  return bit_cast<Words<T, Width>>(items);
}

/// For packs that are not aligned to their size. The usual remedy, handling the first few elements
/// apart, would change the tree. So this loads the aligned 32-bit words that cover a pack and
/// shifts them into place. The cache merges those loads, which is cheaper than picking words out of
/// wider ones. Items past the end of a line are unspecified.
template <class Op, class T, int Width>
struct MisalignedLoader : InputLoader<Op, Width> {
  static constexpr bool kWholePacks = false;
  using Items = Words<T, Width>;

  template <int N>
  static __device__ __forceinline__ void load(const Source& source, const char* const (&at)[N],
                                              int live, Items (&packs)[N]) {
    constexpr int kWords = Items::kCount + (sizeof(T) < 4);
    const char* last_safe = source.end - 4 * kWords;
    uint32_t words[N][Items::kCount + 1] = {};
    bool all_safe = true;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const bool safe = at[i] <= last_safe;
      all_safe &= safe | (i >= live);
      const auto* first = reinterpret_cast<const uint32_t*>(at[i] - skew(at[i]));
      if (safe & (i < live)) {
#pragma unroll
        for (int j = 0; j < kWords; ++j) words[i][j] = first[j];
      }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
#pragma unroll
      for (int j = 0; j < Items::kCount; ++j) {
        packs[i].word[j] = __funnelshift_r(words[i][j], words[i][j + 1], 8 * skew(at[i]));
      }
    }
    if (all_safe) return;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < live && at[i] > last_safe) {
        packs[i] = load_last_pack<T, Width>(reinterpret_cast<const T*>(at[i]),
                                            reinterpret_cast<const T*>(source.end));
      }
    }
  }

 private:
  static __device__ __forceinline__ unsigned skew(const char* at) {
    return sizeof(T) < 4 ? reinterpret_cast<std::uintptr_t>(at) % 4 : 0;
  }
};

template <class T>
struct Single {
  T item;
  __device__ __forceinline__ T operator[](int) const { return item; }
};

/// Reads single aligned elements. Along a broadcast axis, one stands for a whole pack.
template <class Op, class T>
struct ElementLoader : InputLoader<Op, 1> {
  using Items = Single<T>;

  template <int N>
  static __device__ __forceinline__ void load(const Source&, const char* const (&at)[N], int live,
                                              Items (&packs)[N]) {
    load_each(at, live, packs);
  }
};

// Loads one element of any type and alignment, and converts it.
template <class Value>
__device__ __noinline__ Value load_converting(const char* at, Conversion conversion) {
  Value value{};
  visit_conversion<Value>(conversion, [&](auto stored, auto through) {
    memcpy(&stored, at, sizeof stored);
    value = convert<Value>(convert<decltype(through)>(stored));
  });
  return value;
}

/// The fallback, for elements that are misaligned or that `dtype=` rounds first. It learns the
/// types at run time.
template <class Op>
struct ConvertingLoader : InputLoader<Op, 1> {
  using Value = typename Op::Value;
  using Items = Single<Value>;

  template <int N>
  static __device__ __forceinline__ void load(const Source& source, const char* const (&at)[N],
                                              int live, Items (&packs)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      packs[i].item = i < live ? load_converting<Value>(at[i], source.conversion) : Value{};
    }
  }
};

/// Reads the states that an earlier pass wrote.
template <class Op>
struct StateLoader : ElementLoader<Op, typename Op::State> {
  using State = typename Op::State;

  static __device__ __forceinline__ State to_state(State state, int, const Settings&) {
    return state;
  }
  static __device__ __forceinline__ State placed(State state, int64_t) { return state; }
};

}  // namespace samebits::detail::cuda
