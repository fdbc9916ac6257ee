// The chains of a few rows of float32 or float64, for one target. They use each element of `b` so
// seldom that a copy would cost more than the products, so they read it in place.

namespace samebits::detail::cpu::HWY_NAMESPACE {

// The totals of a few rows and of one vector of columns, in registers.
template <class Value, int Rows>
struct FewTotals {
  using V = Vectors<Value>;

  [[gnu::always_inline]] FewTotals(const Value* from, int64_t pitch) {
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) rows[row] = V::load(from + row * pitch);
  }
  [[gnu::always_inline]] void store(Value* to, int64_t pitch) const {
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) V::store(rows[row], to + row * pitch);
  }
  [[gnu::always_inline]] void extend(const Value* a, typename V::Vector b) {
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row)
      rows[row] = V::fma(V::splat(a[row * kRowPitch<Value>]), b, rows[row]);
  }

  typename V::Vector rows[Rows];
};

// For a `b` whose columns are contiguous, as a linear layer's weight has them.
template <class Value, int Rows>
[[gnu::always_inline]] inline void extend_down_columns(FewTotals<Value, Rows>& totals,
                                                       const Value* a, const char* b,
                                                       int64_t stride, int depth) {
  using V = Vectors<Value>;
  constexpr int kAheadBytes = 256;
  int k = 0;
  for (; k + V::kLanes <= depth; k += V::kLanes) {
    typename V::Vector square[V::kLanes];
    load_transposed<Value, Value>(b + k * sizeof(Value), stride, square);
#pragma GCC unroll 16
    for (int i = 0; i < V::kLanes; ++i) {
      __builtin_prefetch(b + k * sizeof(Value) + i * stride + kAheadBytes, 0, 2);
      totals.extend(a + k + i, square[i]);
    }
  }
  for (; k < depth; ++k) {
    Value gathered[V::kLanes];
    copy_line<Value>(b + k * sizeof(Value), stride, V::kLanes, gathered);
    totals.extend(a + k, V::load(gathered));
  }
}

template <class Value, int Rows>
void extend_few_rows(const Value* a, const Rectangle& rectangle, Value* stored, int64_t pitch) {
  using V = Vectors<Value>;
  const Rectangle b = rectangle;
  // The last vector may overlap the one before it. Both start from the old totals, and so agree.
  const int last = b.columns - V::kLanes;
  const FewTotals<Value, Rows> old_last(stored + last, pitch);
  for (int next = 0; next < b.columns; next += V::kLanes) {
    const int column = std::min(next, last);
    auto totals = column == last ? old_last : FewTotals<Value, Rows>(stored + column, pitch);
    const char* first = b.data + column * b.column_stride;
    if (b.column_stride == sizeof(Value)) {
#pragma GCC unroll 4
      for (int k = 0; k < b.rows; ++k) totals.extend(a + k, V::load(first + k * b.row_stride));
    } else {
      extend_down_columns(totals, a, first, b.column_stride, b.rows);
    }
    totals.store(stored + column, pitch);
  }
}

template <class Value>
void extend_in_place(const void* a, int rows, const Rectangle& b, void* totals, int64_t pitch) {
  static constexpr std::array<decltype(&extend_few_rows<Value, 1>), kMostRowsInPlace> kByRows = {
      extend_few_rows<Value, 1>, extend_few_rows<Value, 2>, extend_few_rows<Value, 3>,
      extend_few_rows<Value, 4>};
  kByRows[rows - 1](static_cast<const Value*>(a), b, static_cast<Value*>(totals), pitch);
}

}  // namespace samebits::detail::cpu::HWY_NAMESPACE
