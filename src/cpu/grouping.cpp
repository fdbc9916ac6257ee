// Checks an index and sorts its positions by slot.
#include <numeric>
#include <vector>

#include "cpu/groups.hpp"

namespace samebits::detail::cpu {
namespace {

struct Lists {
  std::vector<int64_t> bounds;
  std::vector<uint32_t> order;
  std::vector<uint32_t> slots;
};

void sort_by_counting(const std::vector<uint32_t>& slots, int64_t slot_count, Lists& lists) {
  std::vector<uint32_t> places(slot_count + 1);
  for (const uint32_t slot : slots) ++places[slot + 1];
  std::partial_sum(places.begin(), places.end(), places.begin());
  lists.bounds.assign(places.begin(), places.end());
  lists.order.resize(slots.size());
  const std::size_t last = slots.size() - 1;
  uint32_t* order = lists.order.data();
  for (std::size_t position = 0; position < slots.size(); ++position) {
    __builtin_prefetch(&places[slots[std::min(position + 48, last)]]);
    __builtin_prefetch(order + places[slots[std::min(position + 24, last)]], 1);
    order[places[slots[position]]++] = position;
  }
}

// For far more slots than entries: only those that have sources become groups.
void sort_by_comparing(const std::vector<uint32_t>& slots, Lists& lists) {
  // The position in the low half makes the sort stable.
  std::vector<uint64_t> keys(slots.size());
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = uint64_t{slots[i]} << 32 | i;
  std::sort(keys.begin(), keys.end());
  lists.order.assign(keys.begin(), keys.end());
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    if (i > 0 && keys[i] >> 32 == keys[i - 1] >> 32) continue;
    lists.bounds.push_back(i);
    lists.slots.push_back(keys[i] >> 32);
  }
  lists.bounds.push_back(std::ssize(keys));
}

}  // namespace

Groups group(const Index& index, const Dims& shape) {
  const auto lists = std::make_shared<Lists>();
  std::vector<uint32_t> slots(index.offsets ? 0 : index.count);
  const Index local = index;  // which no store below can change
  for (int64_t i = 0; i < local.count; ++i) {
    const int64_t value = local.at(i);
    if (local.is_bad(i, value)) throw_fault({i, value, index.size, index.offsets}, shape);
    if (local.offsets) {
      lists->bounds.push_back(value);
    } else {
      slots[i] = local.is_one_line() ? value : local.slot(i, value);
    }
  }
  if (!index.offsets) {
    index.slots <= 4 * index.count ? sort_by_counting(slots, index.slots, *lists)
                                   : sort_by_comparing(slots, *lists);
  }
  const int64_t sources = index.offsets ? index.size : index.count;
  return {{lists->bounds.data(), lists->order.data(), lists->slots.data(),
           std::ssize(lists->bounds) - 1},
          Device::cpu(),
          sources,
          index.size,
          sources,
          lists};
}

}  // namespace samebits::detail::cpu
