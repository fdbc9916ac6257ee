// Attention's two kinds of product on the CPU, by the loops of matrix products. A thread holds some
// rows, and meets the *lines* of another array a block at a time.
#pragma once

#include <span>

#include "attention/cpu_loops.hpp"
#include "ops/cpu/fold.hpp"
#include "product/api.hpp"

namespace samebits::detail::attention {

/// The most rows that a thread holds.
inline constexpr int kMostRows = 192;

/// Rows of floats, laid out as the left operand of a product or as its totals.
class FloatRows {
 public:
  /// Totals may be as wide as a head and one more panel.
  static constexpr int kPitch = cpu::kRowPitch<float>, kTotalsPitch = kMostHeadSize + 48;

  FloatRows(int rows, int pitch)
      : pitch_(pitch),
        values_(rows, pitch * sizeof(float)),
        exponents_(1, rows * pitch * sizeof(std::int16_t)) {}

  int pitch() const { return pitch_; }
  float* operator[](int row) const { return reinterpret_cast<float*>(values_[row]); }
  std::int16_t* exponents(int row) const {
    return reinterpret_cast<std::int16_t*>(exponents_[0]) + row * pitch_;
  }

 private:
  int pitch_;
  cpu::Buffers values_, exponents_;
};

/// A block of an array's rows, of which `size` columns count.
struct Lines {
  Matrix matrix;
  Span block;
  int size;

  int count() const { return block.end - block.first; }
  int padded_count() const { return static_cast<int>(round_up(count(), kChainStep)); }
};

/// For each row that is held, the lines of the block that it sees.
using Visible = std::span<const Span>;

/// One for each thread.
class Products {
 public:
  Products(const Problem& problem, const Loops& loops);

  /// Copies one row of an operand.
  void hold(const Matrix& from, int row, int size, const FloatRows& to, int place) const;

  /// Sets `products[row][line]` to the chain of that row and that line, where the row sees it.
  void multiply(const FloatRows& rows, Visible visible, const Lines& lines,
                const FloatRows& products) const;

  void clear(const FloatRows& totals, int rows, int size) const;

  /// Extends each row of totals by its factors times the lines, over the `steps` of the block. With
  /// `sums_factors`, the total after the last column takes the factors times 1.
  void accumulate(const FloatRows& factors, Visible visible, const Lines& lines, Span steps,
                  const FloatRows& totals, bool sums_factors = false) const;

  /// Scales a row of totals in place, and rounds it into an array.
  void write(float* totals, float factor, int size, const Matrix& to, int row) const;

 private:
  float* panel() const { return reinterpret_cast<float*>(panel_[0]); }
  bool reads_in_place(Visible visible, const Lines& lines, int columns) const;
  void extend(const FloatRows& left, Span rows, Span depth, int panel_start, float* totals,
              int pitch, bool is_first) const;

  const Loops& loops_;
  cpu::ProductLoops product_;
  bool has_mask_;
  cpu::Buffers panel_, panel_exponents_;
};

}  // namespace samebits::detail::attention
