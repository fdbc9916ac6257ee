// A validated matrix product, with its axes merged.
#pragma once

#include "core/axes.hpp"
#include "core/validation.hpp"
#include "product/kernels/tile.hpp"
#include "samebits/product.hpp"

namespace samebits::detail {

// Where an Axis holds the stride of each input.
inline constexpr Stride kStrideOfA = &Axis::in_stride;
inline constexpr Stride kStrideOfB = &Axis::second_stride;
inline constexpr Stride kStrideOfBias = &Axis::third_stride;

struct ProductProblem {
  const char* a;
  const char* b;
  const char* bias;  // null without one
  char* out;
  DType dtype, bias_dtype, out_dtype;
  /// `b` does not change along the rows, and `a` not along the columns.
  Axis rows, columns;
  /// The summed axis, k.
  Axis depth;
  /// The result's other axes, innermost first.
  PerAxis<Axis> batch;
  int64_t leaf;
  Device device;

  int64_t outputs() const { return element_count(batch) * rows.extent * columns.extent; }
  /// An empty k has one leaf, which is empty.
  int64_t leaves() const { return std::max<int64_t>(ceil_div(depth.extent, leaf), 1); }

  /// The same outputs as (b.T @ a.T).T. They have the same bits, since each product commutes.
  ProductProblem transposed() const;
};

ProductProblem make_product(const View& a, const View& b, const MutableView& out,
                            const MatmulOptions& options);

}  // namespace samebits::detail
