// The chains of float32 and float64, with one fused multiply-add for each k, for one target.

namespace samebits::detail::cpu::HWY_NAMESPACE {

// Extends `Rows` rows of totals, which stay in registers along the whole depth.
template <class Value, int Rows>
void extend_fma_rows(const ChainInputs& inputs, int first_row, Prefetcher& prefetcher) {
  using V = Vectors<Value>;
  constexpr int kVectors = kPanelColumns<Value> / V::kLanes;
  const Value* a = static_cast<const Value*>(inputs.a) + first_row * kRowPitch<Value>;
  const auto* b = static_cast<const Value*>(inputs.b);
  const int64_t pitch = inputs.totals_pitch;
  Value* stored = static_cast<Value*>(inputs.totals) + first_row * pitch;

  typename V::Vector totals[Rows][kVectors];
#pragma GCC unroll 16
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v)
      totals[row][v] =
          inputs.is_first ? V::splat(0) : V::load(stored + row * pitch + v * V::kLanes);
  }
  Prefetcher ahead = prefetcher;
  for (const Value* end = a + inputs.depth; a != end; ++a, b += kPanelColumns<Value>) {
    ahead.next();
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
      const auto factor = V::splat(a[row * kRowPitch<Value>]);
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v)
        totals[row][v] = V::fma(factor, V::load(b + v * V::kLanes), totals[row][v]);
    }
  }
  prefetcher = ahead;
#pragma GCC unroll 16
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v)
      V::store(totals[row][v], stored + row * pitch + v * V::kLanes);
  }
}

template <class Value>
void extend_fma_chains(const ChainInputs& inputs) {
  using V = Vectors<Value>;
  // Three quarters of the registers hold totals.
  constexpr int kRows = std::max(V::kRegisters * 3 / 4 * V::kLanes / kPanelColumns<Value>, 1);
  static constexpr auto kByRows = []<int... Less>(std::integer_sequence<int, Less...>) {
    return std::array{&extend_fma_rows<Value, Less + 1>...};
  }
  (std::make_integer_sequence<int, kRows>{});
  Prefetcher prefetcher(inputs.upcoming, sizeof(Value));
  for (int row = 0; row < inputs.rows; row += kRows)
    kByRows[std::min(kRows, inputs.rows - row) - 1](inputs, row, prefetcher);
}

}  // namespace samebits::detail::cpu::HWY_NAMESPACE
