// Matrix products. docs/products.md defines their order.
#pragma once

#include "samebits/samebits.hpp"

namespace samebits {

inline constexpr std::int64_t kDefaultLeaf = 32768;

struct MatmulOptions {
  /// Added before the result is rounded. It broadcasts to the result's shape, and has the dtype of
  /// the operands or of their accumulator.
  std::optional<View> bias = std::nullopt;
  /// How many positions of k make one chain, a multiple of 16. The chains join by the tree.
  std::int64_t leaf = kDefaultLeaf;
};

/// The shape of `a @ b`, by NumPy's rules for vectors, batches and broadcasting.
Dims matmul_shape(const Dims& a, const Dims& b);

/// `a` and `b` have one real floating-point dtype. `out` has that too, or float32 for 16-bit
/// operands, and overlaps no other array. The arrays must be on the CPU.
void matmul(const View& a, const View& b, const MutableView& out,
            const MatmulOptions& options = {});

}  // namespace samebits
