// Compiles the loops of attention once for each instruction set.
#include "attention/cpu_loops.hpp"

#include "runtime/cpu/instruction_sets.hpp"
#include "runtime/cpu/targets.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/cpu_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::attention::HWY_NAMESPACE {
namespace {

template <class Entry>
void read_biases(const char* mask, int64_t stride, int count, float* biases) {
  const auto read = [&](int64_t step) __attribute__((always_inline)) {
    SAMEBITS_LANES
    for (int i = 0; i < count; ++i) biases[i] = bias_of(load<Entry>(mask + i * step));
  };
  // A constant stride gives vector code.
  stride == sizeof(Entry) ? read(sizeof(Entry)) : read(stride);
}

void summarize(const float* biases, int first, int count, const Arrays& arrays,
               MaskSummary& summary) {
  int before_count = 0, end = 0, plain = 0;
  for (int i = 0; i < count; ++i) {
    const int is_visible = biases[i] != kHidden ? -1 : 0;
    before_count = std::max(before_count, (count - i) & is_visible);
    end = std::max(end, (i + 1) & is_visible);
    plain += biases[i] == 0 ? 1 : 0;
  }
  if (end == 0) return;
  const Span visible{first + count - before_count, first + end};
  summary.from_first_to_last_key =
      std::max(summary.from_first_to_last_key, arrays.keys - visible.first);
  summary.end = std::max(summary.end, visible.end);
  summary.plain_keys += plain;
  summary.cells |= arrays.cells.of(visible);
}

template <class T>
[[gnu::always_inline]] inline float rounded(float x) {
  return convert<float>(convert<T>(x));
}

// Turns the products into levels, and returns the whole steps that hold the visible ones.
[[gnu::always_inline]] inline Span to_levels(const BlockRow& row) {
  float* x = row.products;
  const Span visible = row.visible;
  const Scales scales = row.scales;
  const Span steps{step_start(visible.first, 0),
                   static_cast<int>(round_up(visible.end, kChainStep))};
  if (const float* biases = row.biases; biases != nullptr) {
    SAMEBITS_LANES
    for (int i = visible.first; i < visible.end; ++i) x[i] = scales.level(x[i], biases[i]);
  } else {
    SAMEBITS_LANES
    for (int i = visible.first; i < visible.end; ++i) x[i] = scales.level(x[i]);
  }
  std::fill(x, x + steps.first, 0.0F);
  std::fill(x + steps.first, x + visible.first, kHidden);
  std::fill(x + visible.end, x + steps.end, kHidden);
  std::fill(x + steps.end, x + row.length, 0.0F);
  return steps;
}

template <class T>
[[gnu::always_inline]] inline bool any_passes(const float* levels, Span span, float ceiling) {
  int any = 0;
  for (int i = span.first; i < span.end; ++i) any |= Formula<T>::passes(levels[i], ceiling) ? 1 : 0;
  return any != 0;
}

template <class T>
void raise_ceiling(const float* levels, int first, Weighing& weighing) {
  float highest = kHidden;
  bool has_nan = false;
  for (int i = first; i < first + kChainStep; ++i) {
    highest = std::max(highest, levels[i]);
    has_nan |= is_nan(levels[i]);
  }
  const float before = weighing.ceiling;
  weighing.ceiling = Formula<T>::raised(before, has_nan ? kNan<float> : highest);
  if (std::ranges::count(weighing.chains, 0.0F) == kWeightChains) return;  // nothing to decay
  const float decay = Formula<T>::decay(before, weighing.ceiling);
  for (float& chain : weighing.chains) chain *= decay;
  weighing.rises |= 1U << first / kChainStep;
  weighing.decays[first / kChainStep] = decay;
}

[[gnu::always_inline]] inline void extend_weight_chains(const float* weights, Span steps,
                                                        Weighing& weighing) {
  using Chains = float __attribute__((vector_size(kWeightChains * sizeof(float))));
  Chains chains, next;
  std::memcpy(&chains, weighing.chains, sizeof chains);
  for (int i = steps.first; i < steps.end; i += kWeightChains) {
    std::memcpy(&next, weights + i, sizeof next);
    chains += next;
  }
  std::memcpy(weighing.chains, &chains, sizeof chains);
}

template <class T>
[[gnu::always_inline]] inline void weigh_steps(float* x, Span steps, Weighing& weighing) {
  const float ceiling = weighing.ceiling;
  SAMEBITS_LANES
  for (int i = steps.first; i < steps.end; ++i) x[i] = Formula<T>::weight(ceiling, x[i]);
  extend_weight_chains(x, steps, weighing);
  if constexpr (kIsHalf<T>) {
    SAMEBITS_LANES
    for (int i = steps.first; i < steps.end; ++i) x[i] = rounded<T>(x[i]);
  }
}

template <class T>
void weigh(const BlockRow& row, Weighing& weighing) {
  float* x = row.products;
  const Span steps = to_levels(row);
  if (weighing.ceiling == kFirstCeiling) raise_ceiling<T>(x, steps.first, weighing);
  if (!any_passes<T>(x, steps, weighing.ceiling)) return weigh_steps<T>(x, steps, weighing);
  for (int first = steps.first; first < steps.end; first += kChainStep) {
    const Span step{first, first + kChainStep};
    if (any_passes<T>(x, step, weighing.ceiling)) raise_ceiling<T>(x, first, weighing);
    weigh_steps<T>(x, step, weighing);
  }
}

template <class T>
void differentiate_query(const BlockRow& row, const float* of_probabilities,
                         const QueryTerms& query_terms, float* unrounded) {
  float* x = row.products;
  const QueryTerms terms = query_terms;
  const Span steps = to_levels(row);
  SAMEBITS_LANES
  for (int i = steps.first; i < steps.end; ++i) {
    const float gradient = terms.score_gradient(terms.probability<T>(x[i]), of_probabilities[i]);
    x[i] = pick(x[i] == kHidden, 0.0F, gradient);
  }
  for (int i = row.visible.first; unrounded != nullptr && i < row.visible.end; ++i)
    unrounded[i] = to_result<float>(x[i] + 0.0F);
  SAMEBITS_LANES
  for (int i = steps.first; i < steps.end; ++i) x[i] = rounded<T>(x[i]);
}

template <class T>
void differentiate_key(const BlockRow& row, float* gradients, const BlockTerms& block) {
  float* x = row.products;
  const Span steps = to_levels(row);
  std::fill(gradients, gradients + steps.first, 0.0F);
  std::fill(gradients + steps.end, gradients + row.length, 0.0F);
  SAMEBITS_LANES
  for (int i = steps.first; i < steps.end; ++i) {
    const QueryTerms terms{block.ceilings[i], block.reciprocals[i], block.means[i]};
    const bool is_hidden = x[i] == kHidden;
    const float probability = terms.probability<T>(x[i]);
    gradients[i] =
        rounded<T>(pick(is_hidden, 0.0F, terms.score_gradient(probability, gradients[i])));
    x[i] = rounded<T>(pick(is_hidden, 0.0F, probability));
  }
}

void join(const ChunkJoin& chunk_join, float* left, const float* right, int count) {
  const ChunkJoin joined = chunk_join;
  SAMEBITS_LANES
  for (int i = 0; i < count; ++i) left[i] = joined(left[i], right[i]);
}

void note_used(const float* row, Span span, int* used) {
  SAMEBITS_LANES
  for (int i = span.first; i < span.end; ++i) used[i] |= row[i] != 0 ? 1 : 0;
}

Loops attention_loops(const Problem& problem) {
  Loops loops{};
  visit_type(OperandTypes{}, problem.dtype, [&]<class T>(T) {
    loops = {nullptr, summarize, weigh<T>, differentiate_query<T>, differentiate_key<T>,
             join,    note_used};
  });
  visit_type(Types<Bool, Half, BFloat16, float>{}, problem.mask_dtype.value_or(DType::bool8),
             [&]<class Entry>(Entry) { loops.read_biases = read_biases<Entry>; });
  return loops;
}

}  // namespace
}  // namespace samebits::detail::attention::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::attention {

Loops loops_for(const Problem& problem) {
  Loops (*const versions[])(const Problem&) = SAMEBITS_VERSIONS(attention_loops);
  return versions[cpu::current_target()](problem);
}

}  // namespace samebits::detail::attention
#endif
