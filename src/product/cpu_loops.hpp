// The loops of a matrix product, which are compiled for each instruction set.
#pragma once

#include "product/problem.hpp"

namespace samebits::detail::cpu {

/// The most of a row of `a` that is copied at once. A panel of `b` of that depth stays in the
/// first-level cache.
inline constexpr int kMostDepthBytes = 1024;
/// The distance between copied rows of `a`. The extra cache line spreads them over the cache.
inline constexpr int kRowPitchBytes = kMostDepthBytes + 64;
template <class Value>
inline constexpr int kRowPitch = kRowPitchBytes / sizeof(Value);
inline constexpr int kMostRowsInPlace = 4;

/// A rectangle of an operand as it is stored. Strides count bytes.
struct Rectangle {
  const char* data;
  int64_t row_stride, column_stride;
  int rows, columns;
};

/// Copies of both operands in the accumulator's type, and the totals that their products extend.
struct ChainInputs {
  const void* a;  // rows x depth, with kRowPitchBytes between rows
  const void* b;  // depth x panel_columns, dense
  /// For 16-bit operands: what `note_exponents` wrote, and scratch for the exponents of `b`.
  const std::int16_t* a_exponents;
  std::int16_t* b_exponents;
  void* totals;
  int64_t totals_pitch;  // in elements
  int rows, depth;
  /// The chains start here, from +0.0, and the totals need hold nothing yet.
  bool is_first;
  /// The part of `b` that is copied next, to be fetched into the cache meanwhile.
  Rectangle upcoming;
};

struct ProductLoops {
  /// Converts to the accumulator. Rows are written `pitch` elements apart.
  using Copy = void (*)(const Rectangle& from, void* to, int64_t pitch);

  int panel_columns;
  Copy copy_operand, copy_bias;
  /// Null but for 16-bit operands. Writes the exponent of each element of the copied rows of `a`.
  void (*note_exponents)(const void* a, int rows, int depth, std::int16_t* exponents);
  /// For 16-bit operands, the depth must be padded with zeros to whole steps.
  void (*extend_chains)(const ChainInputs& inputs);
  /// Null for 16-bit operands. Extends the totals of up to kMostRowsInPlace copied rows of `a`, and
  /// reads `b` in place. That must be contiguous along an axis, and at least half a panel wide.
  void (*extend_in_place)(const void* a, int rows, const Rectangle& b, void* totals, int64_t pitch);
  /// Adds +0.0 and the copied bias, which may be null, and rounds to the result's dtype.
  void (*write_row)(const void* totals, const void* bias, int count, char* out, int64_t stride);
};

ProductLoops product_loops_for(const ProductProblem& problem);

}  // namespace samebits::detail::cpu
