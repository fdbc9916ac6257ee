// Folds groups whose rows have too few columns to fill a vector.
#pragma once

#include <array>

#include "scatter/cpu_slots.hpp"

namespace samebits::detail::cpu {

/// Fills the lanes in another way: with several short groups of one length, or with the subtrees of
/// one long group.
class NarrowGroupFolder : SlotFolder {
 public:
  static constexpr int kMaxColumns = 3;

  NarrowGroupFolder(const GroupProblem& problem, const Groups& groups);

  void fold(int64_t first_group, int64_t end_group);

 private:
  static constexpr int kShort = 4 * kStripRows;
  static constexpr int kBatch = 4 * kGranule;

  /// One column of one group.
  struct Task {
    int64_t begin;
    const char* from;
    char* to;
  };

  template <int Bytes>
  void fold_as(int64_t first_group, int64_t end_group);
  template <int Bytes>
  void fold_waiting(int length);
  template <int Bytes>
  void fold_long(const Task& task, int64_t length);
  void fold_rows(int first_row, int live, int first_lane, int lanes, Planes to) const;

  int columns_;
  std::array<int64_t, kMaxColumns> source_columns_{};
  std::array<int64_t, kMaxColumns> output_columns_{};
  Buffers rows_;  // gathered elements
  Values gathered_;
  StripFolder strips_;
  Buffers levels_;
  std::unique_ptr<Task[]> waiting_;  // a batch for each short length
  std::array<int, kShort + 1> waiting_counts_{};
};

}  // namespace samebits::detail::cpu
