// The steps around the fold of an embedding bag. A step has independent tasks, and both devices
// run the same code for a range of them.
#pragma once

#include "ops/convert.hpp"
#include "ops/group_lists.hpp"
#include "scatter/kernels/index.hpp"

namespace samebits::detail {

using TableTypes = Types<float, BFloat16, Half, double>;
template <class T>
using AccumulatorOf = std::conditional_t<sizeof(T) == 8, double, float>;

/// Names no row of a table.
inline constexpr uint32_t kNoRow = ~0U;

template <class T>
SAMEBITS_SHARED T read_element(const char* at) {
#ifdef __CUDA_ARCH__
  if (reinterpret_cast<std::uintptr_t>(at) % sizeof(T) == 0) return *reinterpret_cast<const T*>(at);
  // Volatile, or the compiler merges this with the aligned load above.
  char bytes[sizeof(T)];
  for (unsigned i = 0; i < sizeof(T); ++i) bytes[i] = static_cast<const volatile char*>(at)[i];
  at = bytes;
#endif
  T element;
  memcpy(&element, at, sizeof element);
  return element;
}

/// A row-major output of int32 or int64, or none.
struct Integers {
  void* data;
  bool wide;

  SAMEBITS_SHARED void set(int64_t position, int64_t value) const {
    if (data == nullptr) return;
    if (wide) {
      static_cast<int64_t*>(data)[position] = value;
    } else {
      static_cast<std::int32_t*>(data)[position] = static_cast<std::int32_t>(value);
    }
  }
};

/// The entries of the index, checked. One that is padding or lies in no bag is left out: its row
/// and its bag are one past the last.
struct BagLists {
  const int64_t* bounds;  // bag b has the entries from bounds[b] up to bounds[b + 1]
  uint32_t* rows;
  uint32_t* bags;
  int64_t row_count;
  int64_t bag_count;
};

/// Writes where each bag starts, and where the last ends. After a bad index, all are empty.
struct WriteBounds {
  static constexpr char kName[] = "WriteBounds";
  int64_t tasks;
  Index offsets;  // without entries if each bag has `length`
  int64_t length;
  int64_t entries;
  const uint64_t* is_bad;  // null if a bad index has thrown already
  int64_t* bounds;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    for (int64_t i = first; i < end; ++i) {
      const int64_t implied = i == tasks - 1 ? entries : i * length;
      const int64_t bound = i < offsets.count ? offsets.at(i) : implied;
      bounds[i] = is_bad != nullptr && *is_bad != 0 ? 0 : bound;
    }
  }
};

struct ListEntries {
  static constexpr char kName[] = "ListEntries";
  int64_t tasks;
  Index indices;
  int64_t padding;
  BagLists lists;
  Integers nearest_bags;  // also for the entries that are left out

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    const int64_t* ends = lists.bounds + 1;
    int64_t bag = first_failing(lists.bag_count, [&](int64_t i) { return ends[i] <= first; });
    for (int64_t entry = first; entry < end; ++entry) {
      while (bag < lists.bag_count && ends[bag] <= entry) ++bag;
      const int64_t row = indices.at(entry);
      const bool counts = entry >= lists.bounds[0] && bag < lists.bag_count && row != padding;
      lists.rows[entry] = static_cast<uint32_t>(counts ? row : lists.row_count);
      lists.bags[entry] = static_cast<uint32_t>(counts ? bag : lists.bag_count);
      nearest_bags.set(entry, bag == lists.bag_count && bag > 0 ? bag - 1 : bag);
    }
  }
};

struct CountBags {
  static constexpr char kName[] = "CountBags";
  int64_t tasks;
  BagLists lists;
  bool has_padding;
  Integers sizes;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    for (int64_t bag = first; bag < end; ++bag) {
      const int64_t stop = lists.bounds[bag + 1];
      int64_t size = stop - lists.bounds[bag];
      for (int64_t entry = lists.bounds[bag]; has_padding && entry < stop; ++entry)
        size -= lists.bags[entry] != bag;
      sizes.set(bag, size);
    }
  }
};

/// Entries sorted by `slots`, so that those that are left out come last.
struct SortedEntries {
  const uint32_t* order;  // null if they are in their own order
  const uint32_t* slots;
  const uint32_t* sources;
  int64_t count;
  int64_t left_out;  // the slot one past the last
};

/// Empties the group of the entries that are left out.
struct TrimBounds {
  static constexpr char kName[] = "TrimBounds";
  int64_t tasks;
  SortedEntries sorted;
  const int64_t* bounds;
  int64_t* trimmed;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    const auto counts = [&](int64_t i) { return sorted.slots[sorted.order[i]] != sorted.left_out; };
    for (int64_t i = first; i < end; ++i)
      trimmed[i] = bounds[i] < sorted.count ? bounds[i] : first_failing(sorted.count, counts);
  }
};

/// Writes the gather index and the lists of `Terms`, in sorted order. Each output may be null.
struct PlaceSources {
  static constexpr char kName[] = "PlaceSources";
  int64_t tasks;
  SortedEntries sorted;
  DType dtype;
  const char* given_weights;
  Layout weight_layout;
  const int64_t* sizes;  // if not null, a weight is one over its source's size
  uint32_t* sources;
  void* weights;
  uint32_t* keys;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    for (int64_t place = first; place < end; ++place) {
      const int64_t entry = sorted.order != nullptr ? sorted.order[place] : place;
      if (sorted.slots[entry] == sorted.left_out) continue;
      const uint32_t source = sorted.sources[entry];
      if (sources != nullptr) sources[place] = source;
      if (weights != nullptr) set_weight(place, entry, source);
      if (keys == nullptr) continue;
      // A row that is in a bag twice wins only once. The sort has made such entries neighbours.
      const int64_t before = place > 0 ? sorted.order[place - 1] : entry;
      const bool repeats = before != entry && sorted.slots[before] == sorted.slots[entry] &&
                           sorted.sources[before] == source;
      keys[place] = repeats ? kNoRow : sorted.slots[entry];
    }
  }

  SAMEBITS_SHARED void set_weight(int64_t place, int64_t entry, uint32_t source) const {
    visit_type(TableTypes{}, dtype, [&](auto element) {
      using T = decltype(element);
      using Value = AccumulatorOf<T>;
      static_cast<Value*>(weights)[place] =
          sizes != nullptr
              ? Value{1} / static_cast<Value>(sizes[source])
              : convert<Value>(read_element<T>(given_weights + weight_layout.offset(entry)));
    });
  }
};

struct NarrowWinners {
  static constexpr char kName[] = "NarrowWinners";
  int64_t tasks;
  Index winners;
  uint32_t* words;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    for (int64_t i = first; i < end; ++i) words[i] = static_cast<uint32_t>(winners.at(i));
  }
};

/// Each task zeroes `bytes` bytes.
struct ClearOutput {
  static constexpr char kName[] = "ClearOutput";
  int64_t tasks;
  char* data;
  Layout layout;
  int64_t bytes;

  SAMEBITS_SHARED void run(int64_t first, int64_t end) const {
    for (int64_t i = first; i < end; ++i) {
      char* to = data + layout.offset(i);
      if (bytes == sizeof(Complex128) &&
          reinterpret_cast<std::uintptr_t>(to) % sizeof(Complex128) == 0) {
        *reinterpret_cast<Complex128*>(to) = {};
      } else {
        memset(to, 0, bytes);
      }
    }
  }
};

}  // namespace samebits::detail
