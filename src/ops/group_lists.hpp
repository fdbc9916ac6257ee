// An index that has been sorted into groups, as the folds of either order read it.
#pragma once

#include "core/portable.hpp"

namespace samebits::detail {

/// The groups in compressed sparse row form. Group g reduces the sources `order[i]`, for i from
/// `bounds[g]` up to `bounds[g + 1]`, into the slot `slots[g]`. A null list stands for 0, 1, 2 and
/// so on. `order` may name a source many times, which makes it a gather index.
struct GroupLists {
  const int64_t* bounds;
  const uint32_t* order;
  const uint32_t* slots;
  int64_t count;
};

/// Whether a place of the sorted list belongs to a group. After a bad index, none does.
SAMEBITS_SHARED bool is_grouped(const GroupLists& lists, int64_t place) {
  return place >= lists.bounds[0] && place < lists.bounds[lists.count];
}

SAMEBITS_SHARED int64_t item_at(const uint32_t* list, int64_t place) {
  return list != nullptr ? list[place] : place;
}

/// The first number below `count` for which `holds` is false, or `count`.
template <class Predicate>
SAMEBITS_SHARED int64_t first_failing(int64_t count, Predicate holds) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (holds(middle)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

}  // namespace samebits::detail
