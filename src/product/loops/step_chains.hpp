// The chains of float16 and bfloat16, which take 16 products a step as Hopper's tensor cores do,
// for one target. docs/products.md defines a step.

namespace samebits::detail::cpu::HWY_NAMESPACE {

inline constexpr int kColumns = kPanelColumns<float>;
/// A term keeps this many bits below the anchor, the largest exponent of its step.
inline constexpr int kFractionBits = 25;
inline constexpr int kLeastAnchor = -133;

// These stand for an exponent. Added to any other, they stay far outside the range of real ones.
inline constexpr std::int16_t kExponentOfZero = -4096;
inline constexpr std::int16_t kExponentOfNonFinite = 8192;

// Between these anchors, every product that counts and every total is a normal float32.
inline constexpr int kLeastUsualAnchor = -126 + kFractionBits;
inline constexpr int kMostUsualAnchor = 120;

// A 32-bit lane holds the exponents of two neighbouring k. So a vector adds and compares twice as
// many exponents as it holds floats.
using Shorts = std::int16_t __attribute__((vector_size(kVectorBytes)));
using Words = uint32_t __attribute__((vector_size(kVectorBytes)));
using Ints = int __attribute__((vector_size(kVectorBytes)));
inline constexpr int kWords = kVectorBytes / 4;

template <class Vector>
[[gnu::always_inline]] inline Vector vector_at(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

/// From the upper halves of floats that hold values of the type `Stored`. Its subnormals have its
/// least exponent.
template <class Stored, class Upper>
[[gnu::always_inline]] inline Upper exponents_of(Upper upper) {
  constexpr std::int16_t kLeast = std::is_same_v<Stored, Half> ? -14 : -126;
  const Upper magnitude = upper & 0x7FFF;
  Upper exponent = (magnitude >> 7) - 127;
  exponent = exponent < kLeast ? kLeast : exponent;
  exponent = magnitude == 0 ? kExponentOfZero : exponent;
  return magnitude >= 0x7F80 ? kExponentOfNonFinite : exponent;
}

template <class Stored>
void note_exponents(const void* a, int rows, int depth, std::int16_t* exponents) {
  const auto* values = static_cast<const float*>(a);
  for (int row = 0; row < rows * kRowPitch<float>; row += kRowPitch<float>) {
    SAMEBITS_LANES
    for (int k = row; k < row + depth; ++k)
      exponents[k] = exponents_of<Stored>(bit_cast<int>(values[k]) >> 16);
  }
}

template <class Stored>
[[gnu::always_inline]] inline void note_step_exponents(const float* b, std::int16_t* exponents) {
#pragma GCC unroll 8
  for (int k = 0; k < kChainStep * kColumns; k += 2 * kColumns) {
    for (int j = 0; j < kColumns; j += kWords) {
      // The lower half of a widened float16 has bits of the fraction, which must not get in.
      const Words upper =
          vector_at<Words>(b + k + j) >> 16 | (vector_at<Words>(b + k + kColumns + j) & 0xFFFF0000);
      const Shorts pairs = exponents_of<Stored>(reinterpret_cast<Shorts>(upper));
      std::memcpy(exponents + k + 2 * j, &pairs, sizeof pairs);
    }
  }
}

/// Writes each column's anchor, which is not yet bounded below. Returns whether all are usual, or
/// belong to a step whose terms are all zero.
[[gnu::always_inline]] inline bool find_anchors(const std::int16_t* of_a, const std::int16_t* of_b,
                                                const float* totals, int* anchors) {
  Ints unusual{};
#pragma GCC unroll 4
  for (int j = 0; j < kColumns; j += kWords) {
    Shorts largest{};
#pragma GCC unroll 8
    for (int k = 0; k < kChainStep; k += 2) {
      const auto row = reinterpret_cast<Shorts>(Words{} + vector_at<uint32_t>(of_a + k));
      const Shorts sums = row + vector_at<Shorts>(of_b + k * kColumns + 2 * j);
      largest = k == 0 ? sums : (sums > largest ? sums : largest);
    }
    const auto even = reinterpret_cast<Shorts>(reinterpret_cast<Words>(largest) << 16);
    const Ints of_products = reinterpret_cast<Ints>(even > largest ? even : largest) >> 16;
    // A subnormal total gets -127 here. That is unusual, and the general step corrects it.
    const Ints magnitude = vector_at<Ints>(totals + j) & 0x7FFFFFFF;
    const Ints of_total = magnitude == 0 ? of_products : (magnitude >> 23) - 127;
    const Ints anchor = of_total > of_products ? of_total : of_products;
    std::memcpy(anchors + j, &anchor, sizeof anchor);
    const Ints counted = anchor < kExponentOfZero / 2 ? 0 : anchor;
    // One of the differences is negative if the anchor is outside the usual range.
    unusual |= (kMostUsualAnchor - counted) | (counted - kLeastUsualAnchor);
  }
  return !any_is_negative(&unusual);
}

[[gnu::always_inline]] inline float float_power_of_two(int exponent) {
  return bit_cast<float>((exponent + 127) << 23);
}

/// `products + total`, cut toward zero to a float. That sum may need 33 bits, so it is held as two
/// floats that are exact. Their rounded sum steps back if it went away from zero.
[[gnu::always_inline]] inline float sum_toward_zero(int products, int total) {
  const auto high = static_cast<float>(products & ~0xFF) + static_cast<float>(total & ~0xFF);
  const auto low = static_cast<float>((products & 0xFF) + (total & 0xFF));
  const float nearest = high + low;
  const float error = (high - nearest) + low;
  return bit_cast<float>(bit_cast<int>(nearest) - (error * nearest < 0 ? 1 : 0));
}

/// A step in float32. Scaling a term and converting it to an integer cuts it toward zero. A product
/// is below 4 times 2^anchor, so 16 of them fit 32 bits.
[[gnu::always_inline]] inline void usual_step(const float* a, const float* b, const int* anchors,
                                              float* totals) {
  SAMEBITS_UNROLLED_LANES
  for (int j = 0; j < kColumns; ++j) {
    const float unit = float_power_of_two(std::max(anchors[j], kLeastUsualAnchor) - kFractionBits);
    const auto scale = bit_cast<float>(2 * bit_cast<int>(1.0F) - bit_cast<int>(unit));  // 1 / unit
    int products = 0;
#pragma GCC unroll 16
    for (int k = 0; k < kChainStep; ++k)
      products += static_cast<int>(a[k] * b[k * kColumns + j] * scale);
    totals[j] = sum_toward_zero(products, static_cast<int>(totals[j] * scale)) * unit;
  }
}

/// A step for any values, in float64, which holds every product and every sum of cut terms exactly.
[[gnu::noinline]] inline void general_step(const float* a, const float* b, const int* anchors,
                                           float* totals) {
  const auto power_of_two = [](int64_t exponent) {
    return bit_cast<double>((exponent + 1023) << 52);
  };
  SAMEBITS_LANES
  for (int j = 0; j < kColumns; ++j) {
    const int least = totals[j] == 0 ? kLeastAnchor : -126;
    // Real anchors end at 127 + 127. An infinity or a NaN gives its result under any anchor.
    const int unit = std::min(std::max(anchors[j], least), 256) - kFractionBits;
    const double scale = power_of_two(-unit);
    double sum = std::trunc(totals[j] * scale);
#pragma GCC unroll 16
    for (int k = 0; k < kChainStep; ++k)
      sum += std::trunc(static_cast<double>(a[k]) * b[k * kColumns + j] * scale);
    sum *= power_of_two(unit);
    const auto nearest = static_cast<float>(sum);
    const bool overshot = std::abs(nearest) > std::abs(sum) && std::abs(sum) < 0x1p128;
    totals[j] = bit_cast<float>(bit_cast<int>(nearest) - (overshot ? 1 : 0));
  }
}

template <class Stored>
void extend_step_chains(const ChainInputs& chain_inputs) {
  // A step waits for the one before it, so a few rows take turns.
  constexpr int kRowsTogether = 4;
  const ChainInputs inputs = chain_inputs;
  Prefetcher prefetcher(inputs.upcoming, sizeof(Stored));
  for (int first = 0; first < inputs.rows; first += kRowsTogether) {
    for (int k = 0; k < inputs.depth; k += kChainStep) {
      const float* b = static_cast<const float*>(inputs.b) + k * kColumns;
      std::int16_t* b_exponents = inputs.b_exponents + k * kColumns;
      if (first == 0) {
        for (int i = 0; i < kColumns / 2; ++i) prefetcher.next();
        note_step_exponents<Stored>(b, b_exponents);
      }
      for (int row = first; row < std::min(first + kRowsTogether, inputs.rows); ++row) {
        const int place = row * kRowPitch<float> + k;
        const float* a = static_cast<const float*>(inputs.a) + place;
        float* totals = static_cast<float*>(inputs.totals) + row * inputs.totals_pitch;
        if (k == 0 && inputs.is_first) std::fill_n(totals, kColumns, 0.0F);
        alignas(64) int anchors[kColumns];
        if (find_anchors(inputs.a_exponents + place, b_exponents, totals, anchors)) {
          usual_step(a, b, anchors, totals);
        } else {
          general_step(a, b, anchors, totals);
        }
      }
    }
  }
}

}  // namespace samebits::detail::cpu::HWY_NAMESPACE
