// The arithmetic of attention between its two products. docs/attention.md defines it.
//
// A *level* is a score in units that make a weight fall from its largest value to zero within 1. A
// query's *ceiling* lies above all its levels so far, and seldom rises. A *chunk* is a run of keys
// whose sums start afresh.
#pragma once

#include "ops/convert.hpp"
#include "ops/kernels/steps.hpp"

namespace samebits::detail::attention {

inline constexpr float kHidden = -kInfinity<float>;
inline constexpr float kFirstCeiling = -0x1.FFFFFEp127F;
/// The weights of a chunk are summed in this many chains, by their position.
inline constexpr int kWeightChains = 8;

/// `x`, held to [0, 1]. NaN gives 0.
SAMEBITS_SHARED float saturated(float x) {
#ifdef __CUDA_ARCH__
  return __saturatef(x);
#else
  const float positive = x > 0 ? x : 0;
  return positive < 1 ? positive : 1;
#endif
}

/// 2^(Top - (Top + 127) * depth), for a depth from 0 to 1. It is exact at 0, and is 0 at 1.
template <int Top, bool IsCubic>
SAMEBITS_SHARED float falling_power(float depth) {
  // Adding this rounds to an integer, which the low bits then hold.
  constexpr float kRounder = 0x1.8p23F + Top, kSlope = -(Top + 127);
  const float rounded = std::fma(depth, kSlope, kRounder);
  const float x = std::fma(depth, kSlope, kRounder - rounded);
  float p;
  if constexpr (IsCubic) {
    p = std::fma(std::fma(0x1.C2A1C6p-5F, x, 0x1.F00C3Cp-3F), x, 0x1.62F5FAp-1F);
  } else {
    p = std::fma(std::fma(0x1.41FBB6p-13F, x, 0x1.5F3E56p-10F), x, 0x1.3B2D4Cp-7F);
    p = std::fma(std::fma(std::fma(p, x, 0x1.C6AEE8p-5F), x, 0x1.EBFBDCp-3F), x, 0x1.62E43p-1F);
  }
  return bit_cast<float>(bit_cast<uint32_t>(std::fma(p, x, 1.0F)) +
                         (bit_cast<uint32_t>(rounded) << 23));
}

/// How two chunks' sums join.
struct ChunkJoin {
  float ceiling, of_left, of_right;

  SAMEBITS_SHARED float operator()(float left, float right) const {
    return std::fma(right, of_right, left * of_left);
  }
};

template <class T>
struct Formula {
  /// A level at the ceiling has the weight 2^kTop, and a unit of levels is kRange powers of two.
  static constexpr int kTop = std::is_same_v<T, Half> ? 15 : 1, kRange = kTop + 127;
  /// A ceiling is put this far above the level that passed it.
  static constexpr float kHeadroom = (std::is_same_v<T, Half> ? 15.0F
                                      : kIsHalf<T>            ? 32.0F
                                                              : 4.0F) /
                                     kRange;
  static constexpr int kChunk = kIsHalf<T> ? 1024 : 256;

  static SAMEBITS_SHARED float weight(float ceiling, float level) {
    return falling_power<kTop, kIsHalf<T>>(saturated(ceiling - level));
  }

  static SAMEBITS_SHARED bool passes(float level, float ceiling) { return !(level <= ceiling); }

  /// The ceiling after a step with this highest level.
  static SAMEBITS_SHARED float raised(float ceiling, float highest) {
    return passes(highest, ceiling) ? extremum<true>(highest + kHeadroom, ceiling) : ceiling;
  }

  /// What the sums are multiplied by when their ceiling rises.
  static SAMEBITS_SHARED float decay(float ceiling, float higher) {
    return falling_power<0, false>(saturated((higher - ceiling) * (kRange / 127.0F)));
  }

  static SAMEBITS_SHARED ChunkJoin join(float left_ceiling, float right_ceiling) {
    const float ceiling = extremum<true>(left_ceiling, right_ceiling);
    return {ceiling, decay(left_ceiling, ceiling), decay(right_ceiling, ceiling)};
  }
};

/// 0 for a query that sees no key.
SAMEBITS_SHARED float reciprocal(float sum_of_weights, float ceiling) {
  return is_nan(ceiling) ? kNan<float> : sum_of_weights == 0 ? 0 : 1 / sum_of_weights;
}

/// A result before it is rounded. No result is -0.0.
SAMEBITS_SHARED float scaled_total(float total, float factor) { return total * factor + 0.0F; }

/// What a mask's entry adds to a score, or kHidden.
template <class Entry>
SAMEBITS_SHARED float bias_of(Entry entry) {
  if constexpr (std::is_same_v<Entry, Bool>) {
    return entry.byte != 0 ? 0 : kHidden;
  } else {
    constexpr float kLowest = std::is_same_v<Entry, Half>       ? -65504.0F
                              : std::is_same_v<Entry, BFloat16> ? -0x1.FEp127F
                                                                : -0x1.FFFFFEp127F;
    const auto bias = convert<float>(entry);
    return bias <= kLowest ? kHidden : bias;
  }
}

struct Scales {
  /// From a product and from a bias to a level, and from a chain to the gradient of a query or key.
  float of_product, of_bias, of_gradient;

  SAMEBITS_SHARED float level(float product) const { return product * of_product; }
  SAMEBITS_SHARED float level(float product, float bias) const {
    return pick(bias == kHidden, kHidden, std::fma(product, of_product, bias * of_bias));
  }
};

/// What the backward pass knows of a query. `mean` is the mean of its weights' gradients.
struct alignas(16) QueryTerms {
  float ceiling = 0, reciprocal = 0, mean = 0;

  template <class T>
  SAMEBITS_SHARED float probability(float level) const {
    return Formula<T>::weight(ceiling, level) * reciprocal;
  }
  SAMEBITS_SHARED float score_gradient(float probability, float of_probability) const {
    return probability * (of_probability - mean);
  }
};

}  // namespace samebits::detail::attention
