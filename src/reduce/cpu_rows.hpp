// Folds runs of inputs along the reduced axes on the CPU, many at a time. A run is a row or a
// split.
//
// To halve an array of states is to join each pair of neighbours: one level of the tree. Runs lie
// end to end, each padded to the same power of two, so halving never mixes two of them. The lower
// levels are done a tile at a time, while the cache holds it. The upper levels have too few states
// to fill a vector, so they are done for a whole batch of runs at once.
#pragma once

#include "reduce/cpu_float_sums.hpp"
#include "reduce/cpu_map.hpp"

namespace samebits::detail::cpu {

class alignas(kFalseSharingBytes) RowFolder {
 public:
  static constexpr int kLongestSplit = 1 << 14;

  /// Runs have up to `length` inputs.
  RowFolder(const Problem& problem, const LoopTable& loops, const Values& values, int length);

  /// The runs that a batch holds.
  int batch() const { return kStates >> upper_bits_; }

  /// Adds the inputs from `first` on of a row. The memory `ahead` bytes on is wanted soon.
  void add(const char* row, int64_t first, int count, int64_t ahead);

  /// The same for the values that a map makes of an output's operands.
  void add_mapped(const MappedValues& mapped, int64_t output, int64_t first, int count);

  /// Adds whole rows that are `stride` bytes apart.
  void add_rows(const char* first, int64_t stride, int rows, int length, int64_t ahead);

  /// A state for each run added since last time, with positions counted from its `first`.
  Planes fold();

 private:
  static constexpr int kTile = kLongestSpan;
  static constexpr int kStates = kTile / 2;
  static constexpr int kCapacity = kStates + 3 * kGranule;

  bool skips_lower() const { return any_order_ || sum_spans_ != nullptr; }
  Planes planes(int which) const { return {buffers_[which], kCapacity}; }
  const char* values_of(const char* row, int64_t first, int count);
  template <class ReadTile>
  void add_tiles(int count, ReadTile read_tile);
  void fold_runs(Runs runs);
  void halve_tile();

  const LoopTable& loops_;
  const Values& values_;
  const Settings& how_;
  Axis inner_;
  Layout reduced_;
  bool is_one_line_;
  bool any_order_;
  SpanSummer sum_spans_;  // if there is one, it does all the lower levels
  int depth_;             // the levels that are joined while reading
  int tile_states_;
  int lower_bits_;  // log2 of a run's states after those levels
  int upper_bits_;  // and after its tiles have been halved
  Buffers buffers_;
  int lower_filled_ = 0;
  int upper_filled_ = 0;
};

}  // namespace samebits::detail::cpu
