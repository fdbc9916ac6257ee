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

// Transposes a square of kLanes lines. Each round moves the even elements of all lines to the
// front and the odd ones to the back, which rotates the bits of an element's place by one.
template <class Value>
[[gnu::always_inline]] inline void transpose_square(const char* from, int64_t stride, Value* to,
                                                    int64_t pitch) {
  using V = Vectors<Value>;
  constexpr int kHalf = V::kLanes / 2;
  typename V::Vector lines[V::kLanes], moved[V::kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < V::kLanes; ++i) lines[i] = V::load(from + i * stride);
#pragma GCC unroll 4
  for (int round = 1; round < V::kLanes; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      moved[i] = V::evens(lines[2 * i], lines[2 * i + 1]);
      moved[kHalf + i] = V::odds(lines[2 * i], lines[2 * i + 1]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < V::kLanes; ++i) lines[i] = moved[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < V::kLanes; ++i) V::store(lines[i], to + i * pitch);
}

// For a rectangle of whole squares whose columns are contiguous.
template <class Stored, class Value>
void copy_transposing(const Rectangle& from, Value* to, int64_t pitch) {
  constexpr int kLanes = Vectors<Value>::kLanes;
  for (int column = 0; column < from.columns; column += kLanes) {
    for (int row = 0; row < from.rows; row += kLanes) {
      const char* square = from.data + column * from.column_stride + row * sizeof(Stored);
      if constexpr (kIsHalf<Stored>) {
        alignas(64) Value wide[kLanes][kLanes];
        for (int i = 0; i < kLanes; ++i)
          copy_line<Stored>(square + i * from.column_stride, sizeof(Stored), kLanes, wide[i]);
        transpose_square(reinterpret_cast<const char*>(wide), sizeof wide[0],
                         to + row * pitch + column, pitch);
      } else {
        transpose_square(square, from.column_stride, to + row * pitch + column, pitch);
      }
    }
  }
}

template <class Stored, class Value>
void copy_rectangle(const Rectangle& rectangle, void* destination, int64_t pitch) {
  const Rectangle from = rectangle;  // a copy, so that the compiler knows that no store changes it
  auto* to = static_cast<Value*>(destination);
  if (from.column_stride == sizeof(Stored)) {
    for (int row = 0; row < from.rows; ++row)
      copy_line<Stored>(from.data + row * from.row_stride, sizeof(Stored), from.columns,
                        to + row * pitch);
    return;
  }
  Rectangle squares = from;
  squares.rows -= from.rows % Vectors<Value>::kLanes;
  squares.columns -= from.columns % Vectors<Value>::kLanes;
  if (from.row_stride != sizeof(Stored)) squares.rows = 0;
  copy_transposing<Stored>(squares, to, pitch);
  for (int row = squares.columns == from.columns ? squares.rows : 0; row < from.rows; ++row) {
    const int done = row < squares.rows ? squares.columns : 0;
    copy_line<Stored>(from.data + row * from.row_stride + done * from.column_stride,
                      from.column_stride, from.columns - done, to + row * pitch + done);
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
