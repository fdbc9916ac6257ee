// The few vector operations that the compiler does not find in plain loops, for one target.

namespace samebits::detail::cpu::HWY_NAMESPACE {

#if defined(SAMEBITS_HIGHWAY) && (HWY_TARGET & (HWY_AVX3 | HWY_AVX2 | HWY_NEON))

namespace hn = hwy::HWY_NAMESPACE;

template <class Value>
struct Vectors {
  using Tag = hn::ScalableTag<Value>;
  using Vector = hn::Vec<Tag>;
  static constexpr int kLanes = hn::MaxLanes(Tag{});
  static constexpr int kRegisters = HWY_TARGET == HWY_AVX2 ? 16 : 32;

  static HWY_INLINE Vector splat(Value x) { return hn::Set(Tag{}, x); }
  static HWY_INLINE Vector load(const void* from) {
    return hn::BitCast(
        Tag{}, hn::LoadU(hn::ScalableTag<std::uint8_t>{}, static_cast<const std::uint8_t*>(from)));
  }
  static HWY_INLINE void store(Vector v, Value* to) { hn::StoreU(v, Tag{}, to); }
  static HWY_INLINE Vector fma(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }
  static HWY_INLINE Vector evens(Vector a, Vector b) { return hn::ConcatEven(Tag{}, b, a); }
  static HWY_INLINE Vector odds(Vector a, Vector b) { return hn::ConcatOdd(Tag{}, b, a); }
};

#else

// On the other targets Highway's MulAdd rounds twice, so they take one lane at a time.
template <class Value>
struct Vectors {
  using Vector = Value;
  static constexpr int kLanes = 1;
  static constexpr int kRegisters = 16;

  static Vector splat(Value x) { return x; }
  static Vector load(const void* from) {
    Value x;
    std::memcpy(&x, from, sizeof x);
    return x;
  }
  static void store(Vector v, Value* to) { *to = v; }
  static Vector fma(Vector a, Vector b, Vector c) { return std::fma(a, b, c); }
  static Vector evens(Vector a, Vector /*b*/) { return a; }
  static Vector odds(Vector /*a*/, Vector b) { return b; }
};

#endif

inline constexpr int kVectorBytes = std::max(4 * Vectors<float>::kLanes, 16);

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
