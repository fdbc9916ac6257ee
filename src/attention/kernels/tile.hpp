// How a block cuts up attention, and how it lays that out in shared memory. No choice here changes
// a bit.
//
// A block *holds* rows of one or two arrays, and *streams* the lines of two others past them
// through a ring of slots. Copiers fill the slots, and workers read them.
#pragma once

#include "attention/kernels/arrays.hpp"

namespace samebits::detail::attention {

inline constexpr int kCopiers = kWarpgroupThreads;
/// Head sizes are padded with zeros to a multiple of this.
inline constexpr int kWidthUnit = 32;

/// The numbers of a block's named barriers. Each of up to three teams has one of the last two
/// kinds.
inline constexpr int kCopiersBarrier = 1, kFirstVoteBarrier = 2, kFirstTurnBarrier = 5;

/// What a kernel computes. The last three hold keys and stream queries.
enum class Pass : int {  // NOLINT(performance-enum-size)
  forward,
  query_gradient,
  key_and_value_gradients,
  key_gradient,
  value_gradient
};

struct Tile {
  /// Each warp of workers holds kWarpRows rows.
  int warps;
  /// The lines in a slot.
  int lines;
  int slots;
  /// How many blocks are meant to share a multiprocessor.
  int blocks;
  int head_width, value_width;
  /// A thread has two rows, eight apart. With 1, no block has more than eight rows.
  int rows_in_thread;
  /// With 2, the held arrays of a block's next task arrive while it works on the last.
  int held_sets;
  /// Whether warpgroups take turns at the arithmetic between their products.
  int takes_turns;

  SAMEBITS_SHARED constexpr int rows() const { return warps * kWarpRows; }
  SAMEBITS_SHARED constexpr int threads() const { return warps * kWarpSize + kCopiers; }
  SAMEBITS_SHARED constexpr int steps() const { return lines / kChainStep; }
  SAMEBITS_SHARED constexpr int widest() const {
    return head_width > value_width ? head_width : value_width;
  }
};

/// A query that a block holds. Past the last one, `query` is -1.
struct HeldQuery {
  int head, query;
  Sight sight;
};

/// What workers need to know of a query that is streamed, beside its terms.
struct StreamedQuery {
  Span span;
  int is_plain;
};

/// Offsets in bytes. The sets of held arrays start at 0.
struct SharedLayout {
  static constexpr int kOnesBytes = 256, kBarrierBytes = 8;
  /// The notes on queries. Each set that is held has them, or else each pair of slots in use.
  int note_sets, note_set_bytes;
  int slot_bytes, second_held_at, held_bytes, slots_at, ones_at, notes_at, barriers_at, bytes;

  SAMEBITS_SHARED constexpr SharedLayout(const Tile& tile, Pass pass, int element_bytes)
      : note_sets(pass > Pass::query_gradient ? ceil_div(tile.slots, 2) : tile.held_sets),
        note_set_bytes(static_cast<int>(
            pass > Pass::query_gradient ? tile.lines * (sizeof(QueryTerms) + sizeof(StreamedQuery))
                                        : tile.rows() * sizeof(HeldQuery))),
        slot_bytes(tile.lines * tile.widest() * element_bytes),
        second_held_at(tile.rows() * tile.head_width * element_bytes),
        held_bytes(second_held_at + (pass == Pass::forward || pass == Pass::value_gradient
                                         ? 0
                                         : tile.rows() * tile.value_width * element_bytes)),
        slots_at(tile.held_sets * held_bytes),
        ones_at(slots_at + tile.slots * slot_bytes),
        notes_at(ones_at + kOnesBytes),
        barriers_at(notes_at + note_sets * note_set_bytes),
        bytes(barriers_at + 2 * (tile.slots + tile.held_sets) * kBarrierBytes) {}
};

/// A task is a tile of a matrix. The matrices are taken in sections whose streamed arrays
/// fit the L2 cache, and within a section all first tiles come first.
struct TileOrder {
  Divisor32 chunks, tasks_in_section;
  uint32_t matrices, matrices_in_section, tiles;

  struct Task {
    uint32_t matrix, tile, chunk;
  };
  SAMEBITS_SHARED int64_t count() const { return int64_t{matrices} * tiles * chunks.value(); }
  SAMEBITS_SHARED Task task(uint32_t number) const {
    const uint32_t chunk = chunks.divide(number), place = tasks_in_section.divide(number);
    const uint32_t first = number * matrices_in_section;
    const uint32_t count = lesser(matrices_in_section, matrices - first);
    return {first + place % count, place / count, chunk};
  }
};

/// What one chunk gives for one query follows its totals, in this order.
enum ChunkSum : std::uint8_t { kCeiling, kOfRoundedWeights, kOfWeights, kChunkSums = 4 };

struct Args : Arrays {
  TileOrder tasks;
  /// Those of one sequence.
  Divisor32 bundles;
  /// With a mask: a bit for each key of each of `masks()`, set if some query sees it.
  uint32_t* seen;
  /// If each chunk has its own block: their totals and sums, `partial_pitch` floats for each.
  float* partials;
  int partial_pitch;

  SAMEBITS_SHARED int seen_words() const { return ceil_div(keys, kWarpSize); }
  SAMEBITS_SHARED float* partial(int64_t row, int chunk_number) const {
    return partials + (row * tasks.chunks.value() + chunk_number) * partial_pitch;
  }
};

/// A warp summarizes this many keys of a mask's row.
inline constexpr int kKeysInPiece = kWarpSize * kWarpSize;
inline constexpr int kSummaryWarps = 8, kSortWarps = 16;

}  // namespace samebits::detail::attention
