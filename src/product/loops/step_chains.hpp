// The chains of float16 and bfloat16, which take 16 products a step as Hopper's tensor cores do,
// for one target. docs/products.md defines a step.

namespace samebits::detail::cpu::HWY_NAMESPACE {

inline constexpr int kColumns = kPanelColumns<float>;
inline constexpr int kFloatRowPitch = kRowPitchBytes / sizeof(float);
/// A term keeps this many bits below the anchor, the largest exponent of its step.
inline constexpr int kFractionBits = 25;
inline constexpr int kLeastAnchor = -133;

// These stand for an exponent. Added to any other, they stay far outside the range of real ones.
inline constexpr int kExponentOfZero = -4096;
inline constexpr int kExponentOfNonFinite = 8192;

// Between these anchors, every product that counts and every total is a normal float32.
inline constexpr int kLeastUsualAnchor = -126 + kFractionBits;
inline constexpr int kMostUsualAnchor = 120;

/// `x` is a value of the type `Stored`, whose subnormals have its least exponent.
template <class Stored>
[[gnu::always_inline]] inline int exponent_of(float x) {
  constexpr int kLeast = std::is_same_v<Stored, Half> ? -14 : -126;
  const int magnitude = bit_cast<int>(x) & 0x7FFFFFFF;
  const int exponent = std::max((magnitude >> 23) - 127, kLeast);
  return pick(magnitude == 0, kExponentOfZero,
              pick(magnitude >= 0x7F800000, kExponentOfNonFinite, exponent));
}

template <class Stored>
void note_exponents(const void* a, int rows, int depth, std::int16_t* exponents) {
  const auto* values = static_cast<const float*>(a);
  for (int row = 0; row < rows * kFloatRowPitch; row += kFloatRowPitch) {
    SAMEBITS_LANES
    for (int k = row; k < row + depth; ++k) exponents[k] = exponent_of<Stored>(values[k]);
  }
}

/// The exponents of two neighbouring k, in one 32-bit lane. A vector then adds and compares twice
/// as many exponents as it holds floats.
[[gnu::always_inline]] inline uint32_t pair_of(int even, int odd) {
  return (even & 0xFFFF) | static_cast<uint32_t>(odd) << 16;
}

template <class Stored>
[[gnu::always_inline]] inline void note_panel_exponents(const float* b, std::int16_t* exponents) {
  for (int k = 0; k < kChainStep * kColumns; k += 2 * kColumns) {
    SAMEBITS_LANES
    for (int j = 0; j < kColumns; ++j) {
      const uint32_t pair =
          pair_of(exponent_of<Stored>(b[k + j]), exponent_of<Stored>(b[k + kColumns + j]));
      std::memcpy(exponents + k + 2 * j, &pair, sizeof pair);
    }
  }
}

/// Writes each column's anchor, which is not yet bounded below. Returns whether all are usual, or
/// belong to a step whose terms are all zero.
[[gnu::always_inline]] inline bool find_anchors(const std::int16_t* of_a, const std::int16_t* of_b,
                                                const float* totals, int* anchors) {
  using Shorts = std::int16_t __attribute__((vector_size(kVectorBytes)));
  using Pairs = uint32_t __attribute__((vector_size(kVectorBytes)));
  int pairs[kColumns];
#pragma GCC unroll 4
  for (int j = 0; j < kColumns; j += kVectorBytes / 4) {
    Shorts largest = Shorts{} + 2 * kExponentOfZero;
#pragma GCC unroll 8
    for (int k = 0; k < kChainStep; k += 2) {
      uint32_t pair;
      Shorts columns;
      std::memcpy(&pair, of_a + k, sizeof pair);
      std::memcpy(&columns, of_b + k * kColumns + 2 * j, sizeof columns);
      const Shorts sums = columns + reinterpret_cast<Shorts>(Pairs{} + pair);
      largest = sums > largest ? sums : largest;
    }
    std::memcpy(pairs + j, &largest, sizeof largest);
  }
  int unusual = 0;
  SAMEBITS_LANES
  for (int j = 0; j < kColumns; ++j) {
    const int anchor =
        std::max(std::max(pairs[j] >> 16, pairs[j] << 16 >> 16), exponent_of<float>(totals[j]));
    anchors[j] = anchor;
    unusual |= (anchor > kMostUsualAnchor) |
               ((anchor < kLeastUsualAnchor) & (anchor > kExponentOfZero / 2));
  }
  return unusual == 0;
}

[[gnu::always_inline]] inline float float_power_of_two(int exponent) {
  return bit_cast<float>((exponent + 127) << 23);
}

/// `products + total`, cut toward zero to a float. That sum may need 33 bits, so it is held as two
/// floats that are exact. Their rounded sum steps back if it went away from zero.
[[gnu::always_inline]] inline float sum_toward_zero(int products, int total) {
  const int rest = (products & 0xFF) + total;
  const float high = static_cast<float>((products >> 8) + (rest >> 8)) * 256;
  const auto low = static_cast<float>(rest & 0xFF);
  const float nearest = high + low;
  const float error = (high - nearest) + low;
  return bit_cast<float>(bit_cast<int>(nearest) - (error * nearest < 0 ? 1 : 0));
}

/// A step in float32. Scaling a term and converting it to an integer cuts it toward zero. A product
/// is below 4 times 2^anchor, so 16 of them fit 32 bits.
[[gnu::always_inline]] inline void usual_step(const float* a, const float* b, const int* anchors,
                                              float* totals) {
  SAMEBITS_LANES
  for (int j = 0; j < kColumns; ++j) {
    const int unit = std::max(anchors[j], kLeastUsualAnchor) - kFractionBits;
    const float scale = float_power_of_two(-unit);
    int products = 0;
#pragma GCC unroll 16
    for (int k = 0; k < kChainStep; ++k)
      products += static_cast<int>(a[k] * b[k * kColumns + j] * scale);
    totals[j] =
        sum_toward_zero(products, static_cast<int>(totals[j] * scale)) * float_power_of_two(unit);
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
    // With an infinity or a NaN among the terms, any anchor above the real ones will do.
    const int unit = std::min(std::max(anchors[j], kLeastAnchor), 256) - kFractionBits;
    const double scale = power_of_two(-unit);
    double sum = std::trunc(totals[j] * scale);
#pragma GCC unroll 16
    for (int k = 0; k < kChainStep; ++k)
      sum += std::trunc(static_cast<double>(a[k]) * b[k * kColumns + j] * scale);
    sum *= power_of_two(unit);
    const auto nearest = static_cast<float>(sum);
    const bool overshot = (std::abs(nearest) > std::abs(sum)) & (std::abs(sum) < 0x1p128);
    totals[j] = bit_cast<float>(bit_cast<int>(nearest) - (overshot ? 1 : 0));
  }
}

template <class Stored>
void extend_step_chains(const ChainInputs& chain_inputs) {
  const ChainInputs inputs = chain_inputs;
  auto* totals = static_cast<float*>(inputs.totals);
  Prefetcher prefetcher(inputs.upcoming, sizeof(Stored));
  for (int k = 0; k < inputs.depth; k += kChainStep) {
    const float* b = static_cast<const float*>(inputs.b) + k * kColumns;
    note_panel_exponents<Stored>(b, inputs.b_exponents + k * kColumns);
    for (int i = 0; i < kChainStep; ++i) prefetcher.next();
  }
  for (int first = 0; first < inputs.rows; first += 4) {
    for (int k = 0; k < inputs.depth; k += kChainStep) {
      const float* b = static_cast<const float*>(inputs.b) + k * kColumns;
      for (int row = first; row < std::min(first + 4, inputs.rows); ++row) {
        const float* a = static_cast<const float*>(inputs.a) + row * kFloatRowPitch + k;
        float* own = totals + row * inputs.totals_pitch;
        if (k == 0 && inputs.is_first) std::fill_n(own, kColumns, 0.0F);
        int anchors[kColumns];
        if (find_anchors(inputs.a_exponents + row * kFloatRowPitch + k,
                         inputs.b_exponents + k * kColumns, own, anchors)) {
          usual_step(a, b, anchors, own);
        } else {
          general_step(a, b, anchors, own);
        }
      }
    }
  }
}

}  // namespace samebits::detail::cpu::HWY_NAMESPACE
