// Checks an index and sorts it by slot. The sorts are stable, since a group is folded in source
// order.
#include "scatter/sort/cpu.hpp"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "runtime/cpu/threads.hpp"

namespace samebits::detail::cpu {
namespace {

// Left uninitialised, so that the threads that fill them also fault their pages in.
using Words = std::unique_ptr<uint32_t[]>;

struct Lists {
  std::vector<int64_t> bounds;
  Words order;
  std::vector<uint32_t> slots;
};

// Calls `take(index, position, value)` for each entry, and throws for the first that is bad.
template <class Take>
void read_entries(const Index& index, const Dims& shape, Take take) {
  const int threads = threads_for(index.count);
  std::vector<Fault> faults(threads, {index.count, 0, 0, false, false});
  share_out(index.count, threads, [&](int thread, int64_t first, int64_t end) {
    const Index local = index;  // a copy, so that the compiler knows that no store changes it
    for (int64_t i = first; i < end; ++i) {
      const int64_t value = local.at(i);
      if (local.is_bad(i, value)) {
        if (i < faults[thread].position) faults[thread] = local.fault_at(i);
        return;
      }
      take(local, i, value);
    }
  });
  const Fault fault = std::ranges::min(faults, {}, &Fault::position);
  if (fault.position < index.count) throw_fault(fault, shape);
}

// A parallel counting sort. Each thread takes one range of positions. Within a slot, its entries go
// after those of earlier ranges, which keeps the sort stable.
void sort_by_counting(std::span<const uint32_t> slots, int64_t slot_count, Lists& lists) {
  const int64_t count = std::ssize(slots);
  const auto ranges = static_cast<int>(
      std::clamp<int64_t>(count / std::max<int64_t>(slot_count, 1), 1, threads_for(count)));
  std::vector<uint32_t> all_places(ranges * slot_count);
  const auto for_each_range = [&](auto visit) {
    share_out(ranges, ranges, [&](int, int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        visit(all_places.data() + i * slot_count, count * i / ranges, count * (i + 1) / ranges);
      }
    });
  };

  for_each_range([slots](uint32_t* counts, int64_t first, int64_t end) {
    for (int64_t position = first; position < end; ++position) ++counts[slots[position]];
  });
  lists.bounds.resize(slot_count + 1);
  uint32_t placed = 0;
  for (int64_t slot = 0; slot < slot_count; ++slot) {
    for (int64_t i = 0; i < ranges; ++i) {
      placed += std::exchange(all_places[i * slot_count + slot], placed);
    }
    lists.bounds[slot + 1] = placed;
  }
  for_each_range([slots, order = lists.order.get()](uint32_t* places, int64_t first, int64_t end) {
    for (int64_t position = first; position < end; ++position) {
      __builtin_prefetch(&places[slots[std::min(position + 48, end - 1)]]);
      __builtin_prefetch(order + places[slots[std::min(position + 24, end - 1)]], 1);
      order[places[slots[position]]++] = position;
    }
  });
}

// For far more slots than entries: only those that have sources become groups.
void sort_by_comparing(std::span<const uint32_t> slots, Lists& lists) {
  // The position in the low half makes the sort stable.
  std::vector<uint64_t> keys(slots.size());
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = uint64_t{slots[i]} << 32 | i;
  std::sort(keys.begin(), keys.end());
  std::copy(keys.begin(), keys.end(), lists.order.get());
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    if (i > 0 && keys[i] >> 32 == keys[i - 1] >> 32) continue;
    lists.bounds.push_back(i);
    lists.slots.push_back(keys[i] >> 32);
  }
  lists.bounds.push_back(std::ssize(keys));
}

void sort_index(const Index& index, const Dims& shape, Lists& lists) {
  const Words words = std::make_unique_for_overwrite<uint32_t[]>(index.count);
  const std::span<uint32_t> slots(words.get(), index.count);
  read_entries(index, shape, [slots](const Index& local, int64_t position, int64_t value) {
    slots[position] = local.is_one_line() ? value : local.slot(position, value);
  });
  lists.order = std::make_unique_for_overwrite<uint32_t[]>(index.count);
  index.slots <= 4 * index.count ? sort_by_counting(slots, index.slots, lists)
                                 : sort_by_comparing(slots, lists);
}

}  // namespace

void check_index(const Index& index, const Dims& shape) {
  read_entries(index, shape, [](const Index&, int64_t, int64_t) {});
}

Groups group(const Index& index, const Dims& shape) {
  const auto lists = std::make_shared<Lists>();
  if (index.offsets) {
    lists->bounds.resize(index.count);
    read_entries(index, shape, [&](const Index&, int64_t position, int64_t value) {
      lists->bounds[position] = value;
    });
  } else {
    sort_index(index, shape, *lists);
  }
  const int64_t sources = index.offsets ? index.size : index.count;
  return {{lists->bounds.data(), lists->order.get(), lists->slots.data(),
           std::ssize(lists->bounds) - 1},
          Device::cpu(),
          sources,
          index.size,
          sources,
          lists};
}

}  // namespace samebits::detail::cpu
