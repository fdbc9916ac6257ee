// The few vector operations that the compiler does not find in plain loops, for one target.

namespace samebits::detail::cpu::HWY_NAMESPACE {

#if defined(SAMEBITS_HIGHWAY) && (HWY_TARGET & (HWY_AVX3 | HWY_AVX2 | HWY_NEON))

namespace hn = hwy::HWY_NAMESPACE;

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_bytes(Tag tag, const void* from) {
  const hn::Repartition<std::uint8_t, Tag> bytes;
  return hn::BitCast(tag, hn::LoadU(bytes, static_cast<const std::uint8_t*>(from)));
}

inline constexpr int kVectorBytes = HWY_MAX_BYTES;

/// Of a vector of 32-bit integers.
HWY_INLINE bool any_is_negative(const void* integers) {
  const hn::ScalableTag<int> tag;
  return !hn::AllFalse(tag, hn::Lt(load_bytes(tag, integers), hn::Zero(tag)));
}

template <class Value>
struct Vectors {
  using Tag = hn::ScalableTag<Value>;
  using Vector = hn::Vec<Tag>;
  static constexpr int kLanes = hn::MaxLanes(Tag{});
  static constexpr int kRegisters = HWY_TARGET == HWY_AVX2 ? 16 : 32;

  static HWY_INLINE Vector splat(Value x) { return hn::Set(Tag{}, x); }
  /// Converts kLanes elements, which need not be aligned.
  template <class Stored = Value>
  static HWY_INLINE Vector load(const void* from) {
    if constexpr (kIsHalf<Stored>) {
      using Narrow =
          std::conditional_t<std::is_same_v<Stored, Half>, hwy::float16_t, hwy::bfloat16_t>;
      return hn::PromoteTo(Tag{}, load_bytes(hn::Rebind<Narrow, Tag>{}, from));
    } else {
      return load_bytes(Tag{}, from);
    }
  }
  static HWY_INLINE void store(Vector v, Value* to) { hn::StoreU(v, Tag{}, to); }
  static HWY_INLINE Vector fma(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }
  static HWY_INLINE Vector evens(Vector a, Vector b) { return hn::ConcatEven(Tag{}, b, a); }
  static HWY_INLINE Vector odds(Vector a, Vector b) { return hn::ConcatOdd(Tag{}, b, a); }
};

#else

inline constexpr int kVectorBytes = 16;

inline bool any_is_negative(const void* integers) {
  int lanes[4];
  std::memcpy(lanes, integers, sizeof lanes);
  return (lanes[0] | lanes[1] | lanes[2] | lanes[3]) < 0;
}

// On the other targets Highway's MulAdd rounds twice, so they take one lane at a time.
template <class Value>
struct Vectors {
  using Vector = Value;
  static constexpr int kLanes = 1;
  static constexpr int kRegisters = 16;

  static Vector splat(Value x) { return x; }
  template <class Stored = Value>
  static Vector load(const void* from) {
    Stored x;
    std::memcpy(&x, from, sizeof x);
    return convert<Value>(x);
  }
  static void store(Vector v, Value* to) { *to = v; }
  static Vector fma(Vector a, Vector b, Vector c) { return std::fma(a, b, c); }
  static Vector evens(Vector a, Vector /*b*/) { return a; }
  static Vector odds(Vector /*a*/, Vector b) { return b; }
};

#endif

/// Loads kLanes lines of kLanes elements, and transposes them. Each round moves the even elements
/// of all lines to the front and the odd ones to the back, which rotates the bits of an element's
/// place by one.
template <class Stored, class Value, class V = Vectors<Value>>
[[gnu::always_inline]] inline void load_transposed(const char* from, int64_t stride,
                                                   typename V::Vector (&lines)[V::kLanes]) {
  constexpr int kHalf = V::kLanes / 2;
#pragma GCC unroll 16
  for (int i = 0; i < V::kLanes; ++i) lines[i] = V::template load<Stored>(from + i * stride);
#pragma GCC unroll 4
  for (int round = 1; round < V::kLanes; round *= 2) {
    typename V::Vector moved[V::kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      moved[i] = V::evens(lines[2 * i], lines[2 * i + 1]);
      moved[kHalf + i] = V::odds(lines[2 * i], lines[2 * i + 1]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < V::kLanes; ++i) lines[i] = moved[i];
  }
}

template <class Value>
inline constexpr int kPanelColumns = std::max<int>(2 * Vectors<Value>::kLanes, 64 / sizeof(Value));

/// Asks for the cache lines of a rectangle, one at each call of `next`.
class Prefetcher {
 public:
  Prefetcher(const Rectangle& of, int element_bytes) : line_(of.data), at_(of.data) {
    const bool along_rows = of.column_stride == element_bytes;
    stride_ = along_rows ? of.row_stride : of.column_stride;
    length_ = (along_rows ? of.columns : of.rows) * element_bytes;
    lines_ = along_rows ? of.rows : of.row_stride == element_bytes ? of.columns : 0;
  }

  [[gnu::always_inline]] void next() {
    if (lines_ == 0) return;
    __builtin_prefetch(at_, 0, 2);
    at_ += 64 - reinterpret_cast<std::uintptr_t>(at_) % 64;
    if (at_ >= line_ + length_) {
      at_ = line_ += stride_;
      --lines_;
    }
  }

 private:
  const char* line_;
  const char* at_;
  int64_t stride_;
  int length_, lines_;
};

}  // namespace samebits::detail::cpu::HWY_NAMESPACE
