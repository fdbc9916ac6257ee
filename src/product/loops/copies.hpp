// Copies operands into the accumulator's type, and totals into the result's, for one target.

namespace samebits::detail::cpu::HWY_NAMESPACE {

template <class Stored, class Value>
[[gnu::always_inline]] inline void copy_line(const char* from, int64_t stride, int count,
                                             Value* to) {
  SAMEBITS_LANES
  for (int i = 0; i < count; ++i) {
    Stored element;
    std::memcpy(&element, from + i * stride, sizeof element);
    to[i] = convert<Value>(element);
  }
}

// For a rectangle whose columns are contiguous. The last squares may overlap those before them.
template <class Stored, class Value>
void copy_transposing(const Rectangle& from, Value* to, int64_t pitch) {
  using V = Vectors<Value>;
  for (int next_column = 0; next_column < from.columns; next_column += V::kLanes) {
    const int column = std::min(next_column, from.columns - V::kLanes);
    const char* lines = from.data + column * from.column_stride;
    for (int next_row = 0; next_row < from.rows; next_row += V::kLanes) {
      const int row = std::min(next_row, from.rows - V::kLanes);
      typename V::Vector rows[V::kLanes];
      load_transposed<Stored, Value>(lines + row * sizeof(Stored), from.column_stride, rows);
#pragma GCC unroll 16
      for (int i = 0; i < V::kLanes; ++i) V::store(rows[i], to + (row + i) * pitch + column);
    }
  }
}

// For a rectangle whose rows are contiguous. The last vector may overlap the one before it.
template <class Stored, class Value>
void copy_rows(const Rectangle& from, Value* to, int64_t pitch) {
  using V = Vectors<Value>;
  const int last = from.columns - V::kLanes;
  for (int row = 0; row < from.rows; ++row, to += pitch) {
    const char* line = from.data + row * from.row_stride;
    for (int i = 0; i < last; i += V::kLanes)
      V::store(V::template load<Stored>(line + i * sizeof(Stored)), to + i);
    V::store(V::template load<Stored>(line + last * sizeof(Stored)), to + last);
  }
}

template <class Stored, class Value>
[[gnu::flatten]] void copy_rectangle(const Rectangle& rectangle, void* destination, int64_t pitch) {
  constexpr int kLanes = Vectors<Value>::kLanes;
  const Rectangle from = rectangle;  // a copy, so that the compiler knows that no store changes it
  auto* to = static_cast<Value*>(destination);
  if (from.columns >= kLanes && from.column_stride == sizeof(Stored)) {
    copy_rows<Stored>(from, to, pitch);
  } else if (from.columns >= kLanes && from.rows >= kLanes && from.row_stride == sizeof(Stored)) {
    copy_transposing<Stored>(from, to, pitch);
  } else {
    for (int row = 0; row < from.rows; ++row) {
      copy_line<Stored>(from.data + row * from.row_stride, from.column_stride, from.columns,
                        to + row * pitch);
    }
  }
}

template <class Value, class Out>
void write_row(const void* row, const void* copied_bias, int count, char* out, int64_t stride) {
  const auto* totals = static_cast<const Value*>(row);
  const auto* bias = static_cast<const Value*>(copied_bias);
  const auto write = [&](int64_t step) __attribute__((always_inline)) {
    SAMEBITS_LANES
    for (int i = 0; i < count; ++i) {
      const Value total = totals[i] + Value{0};
      const Out result = to_result<Out>(bias == nullptr ? total : total + bias[i]);
      std::memcpy(out + i * step, &result, sizeof result);
    }
  };
  // A constant stride gives vector code.
  stride == sizeof(Out) ? write(sizeof(Out)) : write(stride);
}

}  // namespace samebits::detail::cpu::HWY_NAMESPACE
