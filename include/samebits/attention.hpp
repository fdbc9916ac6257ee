// Attention, and its gradients. docs/attention.md defines their order.
#pragma once

#include "samebits/samebits.hpp"

namespace samebits {

struct AttentionOptions {
  /// Broadcasts to (..., heads, queries, keys). It is bool, where false hides a key, or else it is
  /// added to the scores and has the operands' dtype or float32.
  std::optional<View> mask = std::nullopt;
  /// The last query stands at its sequence's last key, and a query sees no later key.
  bool causal = false;
  /// By default, one over the root of the head size.
  std::optional<double> scale = std::nullopt;
  /// A query sees only the keys that are fewer than this many positions from its own.
  std::optional<std::int64_t> window = std::nullopt;
  /// Each sequence's first key and its count of keys, as int32 or int64 arrays that broadcast to
  /// the batch. They are clipped to the keys that exist.
  std::optional<View> starts = std::nullopt, lengths = std::nullopt;
  /// A contiguous float32 array with two numbers for each query. `attention` writes it if it is
  /// given, and `attention_backward` needs it.
  std::optional<MutableView> statistics = std::nullopt;
  Stream stream = nullptr;
  /// Null takes scratch from the library's pool.
  Allocator* allocator = nullptr;
};

/// They have the result's batch axes, also where an operand was broadcast along one.
struct AttentionGradients {
  MutableView query, key, value;
  /// For the gradient of an added mask: contiguous float32, as (..., heads, queries, keys).
  std::optional<MutableView> scores = std::nullopt;
};

/// The operands are (..., heads, queries, head size), (..., key heads, keys, head size) and
/// (..., key heads, keys, value size). The result is (..., heads, queries, value size).
Dims attention_shape(const Dims& query, const Dims& key, const Dims& value);

/// The operands and `out` are all float16, bfloat16 or float32, and `out` overlaps no other array.
/// On a GPU the work is queued on `options.stream`.
void attention(const View& query, const View& key, const View& value, const MutableView& out,
               const AttentionOptions& options = {});

/// `out` and `options` are those of the forward call, and `grad` is the gradient of `out`.
void attention_backward(const View& grad, const View& query, const View& key, const View& value,
                        const View& out, const AttentionGradients& gradients,
                        const AttentionOptions& options);

}  // namespace samebits
