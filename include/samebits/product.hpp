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
  Stream stream = nullptr;
  /// Only a product of several leaves needs scratch. Null takes it from the library's pool.
  Allocator* allocator = nullptr;
};

/// The shape of `a @ b`, by NumPy's rules for vectors, batches and broadcasting.
Dims matmul_shape(const Dims& a, const Dims& b);

/// `a` and `b` have one real floating-point dtype. `out` has that too, or float32 for 16-bit
/// operands, and overlaps no other array. On a GPU the work is queued on `options.stream`.
void matmul(const View& a, const View& b, const MutableView& out,
            const MatmulOptions& options = {});

/// For the whole process. Where a GPU's tensor cores do not follow the contract, 16-bit products
/// run on a slow portable kernel, and the first prints a warning. With `true` they run on those
/// tensor cores. Their bits are then still the same in any batch and layout, but not on other kinds
/// of GPU.
void use_native_tensor_cores(bool allowed);

}  // namespace samebits
