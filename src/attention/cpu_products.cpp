#include "attention/cpu_products.hpp"

namespace samebits::detail::attention {
namespace {

// The product's loop keeps this many rows in registers, or a number that divides it.
constexpr int kRowsTogether = 12;

cpu::ProductLoops product_loops(DType dtype) {
  ProductProblem product{};
  product.dtype = product.out_dtype = product.bias_dtype = dtype;
  return cpu::product_loops_for(product);
}

int whole_steps(int count) { return static_cast<int>(round_up(count, kChainStep)); }

Span hull_of(Visible visible) {
  Span all;
  for (const Span span : visible) all = all.hull(span);
  return all;
}

}  // namespace

Products::Products(const Problem& problem, const Loops& loops)
    : loops_(loops),
      product_(product_loops(problem.dtype)),
      has_mask_(problem.mask.exists()),
      panel_(1, kBlock * product_.panel_columns * sizeof(float)),
      panel_exponents_(1, kBlock * product_.panel_columns * sizeof(std::int16_t)) {}

void Products::hold(const Matrix& from, int row, int size, const FloatRows& to, int place) const {
  product_.copy_operand({from.row(row), 0, from.column_stride, 1, size}, to[place], 0);
  std::fill(to[place] + size, to[place] + whole_steps(size), 0.0F);
  if (product_.note_exponents != nullptr)
    product_.note_exponents(to[place], 1, whole_steps(size), to.exponents(place));
}

bool Products::reads_in_place(Visible visible, const Lines& lines, int columns) const {
  return product_.extend_in_place != nullptr && std::ssize(visible) <= cpu::kMostRowsInPlace &&
         lines.matrix.column_stride == sizeof(float) && 2 * columns >= product_.panel_columns;
}

void Products::extend(const FloatRows& left, Span rows, Span depth, int panel_start, float* totals,
                      int pitch, bool is_first) const {
  product_.extend_chains({left[rows.first] + depth.first,
                          panel() + (depth.first - panel_start) * product_.panel_columns,
                          left.exponents(rows.first) + depth.first,
                          reinterpret_cast<std::int16_t*>(panel_exponents_[0]),
                          totals + rows.first * pitch,
                          pitch,
                          rows.end - rows.first,
                          depth.end - depth.first,
                          is_first,
                          {}});
}

void Products::multiply(const FloatRows& rows, Visible visible, const Lines& lines,
                        const FloatRows& products) const {
  const Matrix& matrix = lines.matrix;
  const auto transposed = [&](int first, int count) {
    return cpu::Rectangle{matrix.row(lines.block.first + first), matrix.column_stride,
                          matrix.row_stride, lines.size, count};
  };
  const int count = static_cast<int>(visible.size());
  if (reads_in_place(visible, lines, lines.count())) {
    for (int row = 0; row < count; ++row) std::fill_n(products[row], lines.count(), 0.0F);
    return product_.extend_in_place(rows[0], count, transposed(0, lines.count()), products[0],
                                    products.pitch());
  }
  const int width = product_.panel_columns, depth = whole_steps(lines.size);
  for (int first = 0; first < lines.count(); first += width) {
    const int columns = std::min(width, lines.count() - first);
    Span seeing;
    for (int row = 0; row < count; ++row) {
      if (visible[row].meets({first, first + columns})) seeing = seeing.hull({row, row + 1});
    }
    if (seeing.is_empty()) continue;
    if (columns < width || lines.size < depth) std::fill_n(panel(), depth * width, 0.0F);
    product_.copy_operand(transposed(first, columns), panel(), width);
    extend(rows, seeing, {0, depth}, 0, products[0] + first, products.pitch(), true);
  }
}

void Products::clear(const FloatRows& totals, int rows, int size) const {
  for (int row = 0; row < rows; ++row)
    std::fill_n(totals[row], round_up(size + 1, product_.panel_columns), 0.0F);
}

void Products::accumulate(const FloatRows& factors, Visible visible, const Lines& lines, Span steps,
                          const FloatRows& totals, bool sums_factors) const {
  const auto steps_of = [&](Span seen) {
    return seen.is_empty() ? seen
                           : steps.within({step_start(seen.first, 0), whole_steps(seen.end)});
  };
  const Span all = steps_of(hull_of(visible));
  if (all.is_empty()) return;
  const Matrix& matrix = lines.matrix;
  const int count = static_cast<int>(visible.size()), width = product_.panel_columns;
  const int depth = std::min(all.end, lines.count()) - all.first;
  const auto rectangle = [&](int column, int columns) {
    return cpu::Rectangle{matrix.row(lines.block.first + all.first) + column * matrix.column_stride,
                          matrix.row_stride, matrix.column_stride, depth, columns};
  };
  // A line that the mask hides from all rows may hold NaN, which a factor of zero does not stop.
  int used[kBlock] = {};
  for (int row = 0; row < count && has_mask_; ++row) loops_.note_used(factors[row], all, used);
  const bool uses_all = !has_mask_ || std::count(used + all.first, used + all.end, 1) == depth;
  if (uses_all && reads_in_place(visible, lines, lines.size)) {
    return product_.extend_in_place(factors[0] + all.first, count, rectangle(0, lines.size),
                                    totals[0], totals.pitch());
  }
  if (product_.note_exponents != nullptr) {
    product_.note_exponents(factors[0] + all.first, count, all.end - all.first,
                            factors.exponents(0) + all.first);
  }
  for (int column = 0; column < lines.size + (sums_factors ? 1 : 0); column += width) {
    const int columns = std::min(width, lines.size - column);
    std::fill(panel() + (columns < width ? 0 : depth * width),
              panel() + (all.end - all.first) * width, 0.0F);
    product_.copy_operand(rectangle(column, columns), panel(), width);
    for (int line = 0; line < depth; ++line) {
      if (sums_factors && columns < width) panel()[line * width + columns] = 1;
      if (!uses_all && used[all.first + line] == 0)
        std::fill_n(panel() + line * width, width, 0.0F);
    }
    for (int row = 0; row < count; row += kRowsTogether) {
      const int end = std::min(row + kRowsTogether, count);
      const Span own = steps_of(hull_of(visible.subspan(row, end - row)));
      if (!own.is_empty())
        extend(factors, {row, end}, own, all.first, totals[0] + column, totals.pitch(), false);
    }
  }
}

void Products::write(float* totals, float factor, int size, const Matrix& to, int row) const {
  for (int i = 0; i < size; ++i) totals[i] = scaled_total(totals[i], factor);
  product_.write_row(totals, nullptr, size, to.row(row), to.column_stride);
}

}  // namespace samebits::detail::attention
