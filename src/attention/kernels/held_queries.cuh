// A block's queries, and its way through the keys that they see.
//
// Steps and chunks count from each query's own first key. So the block makes one *round* over the
// keys for each phase that its queries have, and for each of their chunks. As a rule they all have
// one phase.
#pragma once

#include "attention/kernels/block.cuh"

namespace samebits::detail::attention {

struct Round {
  int phase, offset, length;
  /// What any query of the block sees in it.
  Span keys = {};

  __device__ __forceinline__ Span part_of(Span seen) const {
    return phase_of(seen) == phase ? chunk_of(seen, offset, length) : Span{};
  }
};

template <class V>
class HeldQueries {
 public:
  __device__ __forceinline__ HeldQueries(const Args& args, Block<V>& block, TileOrder::Task task)
      : args_(args), block_(block), own_chunk_(task.chunk) {
    sequence_ = args.sequence(args.bundles.quotient(task.matrix));
    first_head_ = args.bundles.divide(task.matrix) * args.bundle.value();
    // The last queries see the most keys, and come first.
    first_row_ = (args.tasks.tiles - 1 - task.tile) * V::kRows;
  }

  /// For copiers, before all else: notes which queries the block holds, and what they see.
  __device__ __forceinline__ void find() const {
    for (int row = threadIdx.x % kCopiers; row < V::kRows; row += kCopiers) {
      HeldQuery held{first_head_, -1, {}};
      if (uint32_t rank = first_row_ + row; rank < args_.rows_in_bundle()) {
        held.head += args_.bundle.divide(rank);
        held.query = args_.sorted_query(sequence_, held.head, rank);
        held.sight = args_.sight(sequence_, held.head, held.query);
      }
      table()[row] = held;
    }
    NamedBarrier<kCopiers>{kCopiersBarrier}.wait();
  }

  __device__ const Sequence& sequence() const { return sequence_; }
  __device__ int own_chunk() const { return own_chunk_; }
  /// The end of the keys that a worker's team sees in this round.
  __device__ int end_of_team() const { return end_of_team_; }
  /// One of a worker's two rows.
  __device__ const HeldQuery& own(int which) const {
    return table()[block_.warp() * kWarpRows + row_in_warp(which)];
  }

  /// For copiers. A query that sees nothing may hold anything, and becomes zeros.
  template <class Held>
  __device__ __forceinline__ void hold(Held held, const Matrices& array, int size) const {
    const Matrix matrix = array.of(sequence_, 0);
    held.fill(array, size, [&](int row) -> const char* {
      const HeldQuery& query = table()[row];
      return query.sight.span.is_empty() ? nullptr
                                         : matrix.row(query.query) + query.head * array.head_stride;
    });
  }

  /// For copiers: streams the keys and values of all rounds.
  __device__ __forceinline__ void stream(int chunk_length) {
    const int key_head = args_.group.quotient(first_head_);
    const char* keys = args_.key.of(sequence_, key_head).data;
    const char* values = args_.value.of(sequence_, key_head).data;
    const uint32_t* seen =
        args_.seen + args_.mask_number(sequence_, first_head_) * args_.seen_words();
    for_each_round(chunk_length, [&](const Round& round) {
      for_each_slot(round, [&](int first) {
        // A key that no query sees may hold NaN, which a weight of zero does not stop.
        const auto is_seen = [&](uint32_t key) {
          return key < round.keys.end &&
                 (!V::kHasMask || (seen[key / kWarpSize] >> key % kWarpSize & 1) != 0);
        };
        bool is_whole = first + V::kLines <= round.keys.end;
        if (V::kHasMask && is_whole) {
          for (int line = lane(); line < V::kLines; line += kWarpSize)
            is_whole &= is_seen(first + line);
          is_whole = __all_sync(kAllLanes, is_whole);
        }
        const auto fill = [&](auto lines, const Matrices& array, const char* data, int size) {
          const char* rows = data + first * array.first.row_stride;
          lines.fill(array, size, rows, is_whole, [&](int line) -> const char* {
            return is_seen(first + line) ? rows + line * array.first.row_stride : nullptr;
          });
        };
        block_.fill_slot([&](char* slot) {
          fill(typename V::StreamedHeads{slot}, args_.key, keys, args_.head_size);
        });
        block_.fill_slot([&](char* slot) {
          fill(typename V::StreamedValues{slot}, args_.value, values, args_.value_size);
        });
      });
    });
  }

  /// Each warp finds the same rounds.
  template <class Work>
  __device__ __forceinline__ void for_each_round(int length, Work work) {
    uint32_t phases = 0;
    uint64_t cells = 0;
    for (int row = lane(); row < V::kRows; row += kWarpSize) {
      const Sight& sight = table()[row].sight;
      phases |= sight.span.is_empty() ? 0 : 1U << phase_of(sight.span);
      if (V::kHasMask) cells |= sight.cells;
    }
    if (V::kHasMask) cells_ = bits_in_warp(cells);
    const bool takes_one_chunk = args_.partials != nullptr;
#pragma unroll 1
    for (phases = bits_in_warp(phases); phases != 0; phases &= phases - 1) {
#pragma unroll 1
      for (int offset = own_chunk_ * length; offset < args_.keys; offset += length) {
        Round round{__ffs(phases) - 1, offset, length};
        round.keys = keys_of(round, 0, V::kRows);
        if (round.keys.is_empty()) break;
        work(round);
        if (takes_one_chunk) break;
      }
    }
  }

  /// For workers: calls `work(first key, spans)` for each pair of slots that their team needs.
  /// `spans` are the keys that the thread's two rows see in this round.
  template <class Work>
  __device__ __forceinline__ void work_through(const Round& round, Work work) {
    const Span of_team = keys_of(round, block_.first_row_of_team(), V::kTeamRows);
    end_of_team_ = of_team.end;
    const Span spans[] = {round.part_of(own(0).sight.span), round.part_of(own(1).sight.span)};
    for_each_slot(round, [&](int first) {
      of_team.meets({first, first + V::kLines}) ? work(first, spans) : block_.pass_over_slots();
    });
  }

  /// Turns a lane's products with the keys from `first` on into levels.
  __device__ __forceinline__ void to_levels(float (&x)[V::kProducts], int first,
                                            const Span (&spans)[2]) const {
    constexpr int kRowsInThread = V::kTile.rows_in_thread;
    const Scales scales = args_.scales;
    bool reads_mask = false;
    if constexpr (V::kHasMask) {
      reads_mask = !__all_sync(kAllLanes, own(0).sight.is_plain && own(1).sight.is_plain);
      if (reads_mask) {
        const auto row_of = [&](int which) {
          return args_.mask.of(sequence_, own(which).head).row(max(own(which).query, 0));
        };
        const char* rows[] = {row_of(0), row_of(1)};
#pragma unroll
        for (int i = 0; i < V::kProducts; ++i) {
          const int key = min(first + first_column() + across(i), args_.keys - 1);
          if (which_row(i) < kRowsInThread)
            x[i] = scales.level(
                x[i], V::bias_at(rows[which_row(i)] + key * args_.mask.first.column_stride));
        }
      }
    }
    if (!reads_mask) {
#pragma unroll
      for (float& product : x) product = scales.level(product);
    }
    const Span slot{first, first + V::kLines};
    if (__all_sync(kAllLanes, spans[0].covers(slot) && spans[kRowsInThread - 1].covers(slot)))
      return;
    const int column = first + first_column();
    const Span shifted[] = {{spans[0].first - column, spans[0].end - column},
                            {spans[1].first - column, spans[1].end - column}};
#pragma unroll
    for (int i = 0; i < V::kProducts; ++i)
      x[i] = shifted[which_row(i)].holds(across(i)) ? x[i] : kHidden;
  }

 private:
  __device__ HeldQuery* table() const {
    return reinterpret_cast<HeldQuery*>(block_.notes()) + block_.held_set() * V::kRows;
  }

  __device__ __forceinline__ Span keys_of(const Round& round, int first_row, int rows) const {
    Span all;
    for (int row = lane(); row < rows; row += kWarpSize)
      all = all.hull(round.part_of(table()[first_row + row].sight.span));
    return hull_in_warp(all);
  }

  template <class Work>
  __device__ __forceinline__ void for_each_slot(const Round& round, Work work) const {
#pragma unroll 1
    for (int first = round.keys.first; first < round.keys.end; first += V::kLines) {
      if (!V::kHasMask ||
          (args_.cells.of(round.keys.within({first, first + V::kLines})) & cells_) != 0)
        work(first);
    }
  }

  const Args& args_;
  Block<V>& block_;
  Sequence sequence_;
  int own_chunk_, first_head_, first_row_, end_of_team_ = 0;
  uint64_t cells_ = 0;
};

}  // namespace samebits::detail::attention
