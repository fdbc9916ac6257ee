// The ways to read global memory. A loader turns N addresses into N packs of kWidth items, with
// every load issued before any is used. Packs from `live` on are not read and hold no meaning.
#pragma once

#include "cuda/common.cuh"

namespace samebits::detail::cuda {

template <class Op>
struct InputLoader {
  template <class T>
  static __device__ __forceinline__ typename Op::State to_state(T item, int64_t position) {
    return Op::load(convert<typename Op::Value>(item), position);
  }
};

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

template <class Op, class T, int Width>
struct AlignedLoader : InputLoader<Op> {
  static constexpr int kWidth = Width;
  static constexpr bool kWholePacks = true;
  using Items = Words<T, Width>;

  template <int N>
  static __device__ __forceinline__ void load(const Source&, const std::uintptr_t (&at)[N],
                                              int live, Items (&packs)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) packs[i] = i < live ? *global<Items>(at[i]) : Items{};
  }
};

// A pack at either end of the array, where an aligned load would touch memory outside it.
template <class Items>
__device__ __noinline__ Items load_cut_pack(std::uintptr_t address, std::uintptr_t end) {
  Items pack{};
#pragma unroll
  for (int i = 0; i < sizeof pack; ++i) {
    if (address + i < end)
      pack.word[i / 4] |= uint32_t{*global<std::uint8_t>(address + i)} << (i % 4 * 8);
  }
  return pack;
}

/// Peeling a head off would move the tree, so this loads the two aligned packs that a misaligned
/// one lies in and shifts it into place. Items past the end of a line hold no meaning.
template <class Op, class T, int Width>
struct MisalignedLoader : InputLoader<Op> {
  static constexpr int kWidth = Width;
  static constexpr bool kWholePacks = false;
  using Items = Words<T, Width>;

  template <int N>
  static __device__ __forceinline__ void load(const Source& source, const std::uintptr_t (&at)[N],
                                              int live, Items (&packs)[N]) {
    Items next[N];
    unsigned skew[N];
    unsigned cut = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      skew[i] = at[i] % sizeof(Items);
      const std::uintptr_t low = at[i] - skew[i];
      const bool has_low = low - source.whole_begin < source.whole_bytes;
      const bool has_high = low + sizeof(Items) - source.whole_begin < source.whole_bytes;
      const bool wants_low = i < live;
      const bool wants_high = wants_low & (skew[i] != 0);
      const Items* pair = global<Items>(low);
      packs[i] = wants_low & has_low ? pair[0] : Items{};
      next[i] = wants_high & has_high ? pair[1] : Items{};
      cut |= ((wants_low & !has_low) | (wants_high & !has_high)) << i;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) packs[i] = shift(packs[i], next[i], skew[i]);
    if (cut == 0 || !source.has_cut_pack) return;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (cut >> i & 1) packs[i] = load_cut_pack<Items>(at[i], source.range.end);
    }
  }

 private:
  static __device__ __forceinline__ Items shift(Items low, Items high, unsigned bytes) {
    constexpr int kCount = Items::kCount;
    uint32_t word[2 * kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      word[i] = low.word[i];
      word[kCount + i] = high.word[i];
    }
#pragma unroll
    for (int by = kCount / 2; by > 0; by /= 2) {
#pragma unroll
      for (int i = 0; i < kCount + by; ++i) word[i] = bytes & (4 * by) ? word[i + by] : word[i];
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      low.word[i] = sizeof(T) < 4 ? __funnelshift_r(word[i], word[i + 1], 8 * bytes) : word[i];
    }
    return low;
  }
};

template <class T>
struct Single {
  T item;
  __device__ __forceinline__ T operator[](int) const { return item; }
};

// Any conversion at any address.
template <class Value>
__device__ __noinline__ Value load_converting(std::uintptr_t address, Conversion conversion) {
  Value value{};
  visit_conversion<Value>(conversion, [&](auto stored, auto through) {
    memcpy(&stored, global<char>(address), sizeof stored);
    value = convert<Value>(convert<decltype(through)>(stored));
  });
  return value;
}

/// Learns the stored type at run time, so one kernel serves them all.
template <class Op>
struct GeneralLoader : InputLoader<Op> {
  static constexpr int kWidth = 1;
  static constexpr bool kWholePacks = true;
  using Value = typename Op::Value;
  using Items = Single<Value>;

  template <int N>
  static __device__ __forceinline__ void load(const Source& source, const std::uintptr_t (&at)[N],
                                              int live, Items (&packs)[N]) {
    const auto load_plain = [&](auto stored) {
      using Stored = decltype(stored);
      Stored items[N];
#pragma unroll
      for (int i = 0; i < N; ++i) items[i] = i < live ? *global<Stored>(at[i]) : Stored{};
#pragma unroll
      for (int i = 0; i < N; ++i) packs[i].item = convert<Value>(items[i]);
    };
    if (source.plain && visit_type(PlainTypes{}, source.conversion.stored, load_plain)) return;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      packs[i].item = i < live ? load_converting<Value>(at[i], source.conversion) : Value{};
    }
  }

 private:
  template <class... Others>
  using IntegersAnd = Types<Others..., int64_t, std::int32_t, Bool, std::uint8_t, std::int8_t,
                            std::int16_t, std::uint16_t, uint32_t>;
  using PlainTypes =
      std::conditional_t<kIsComplex<Value>, Types<Complex<float>, Complex<double>>,
                         std::conditional_t<std::is_integral_v<Value>, IntegersAnd<>,
                                            IntegersAnd<float, BFloat16, Half, double>>>;
};

/// Reads the states that an earlier pass wrote.
template <class Op>
struct StateLoader {
  static constexpr int kWidth = 1;
  static constexpr bool kWholePacks = true;
  using State = typename Op::State;
  using Items = Single<State>;

  static __device__ __forceinline__ State to_state(State state, int64_t) { return state; }

  template <int N>
  static __device__ __forceinline__ void load(const Source&, const std::uintptr_t (&at)[N],
                                              int live, Items (&packs)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) packs[i].item = i < live ? *global<State>(at[i]) : State{};
  }
};

}  // namespace samebits::detail::cuda
