// Exact grouped sums in wide sums, for the slots that a bracket has left as they were.
#pragma once

#include "exact/kernels/total.cuh"

namespace samebits::detail::exact {

/// One column of one group.
template <class Value, class Stored>
struct GroupColumn {
  const WideGroupArgs& args;
  int64_t group, column;

  __device__ int64_t begin() const { return args.lists.bounds[group]; }
  __device__ int64_t end() const { return args.lists.bounds[group + 1]; }
  __device__ bool is_long() const { return end() - begin() > kWideWindow; }

  __device__ bool is_wanted() const {
    const int64_t bit = (group * args.columns + column) >> args.pack_bits;
    return (args.given_up[bit / 32] >> bit % 32 & 1) != 0;
  }

  /// A long group holds the start of some window, and borrows the number of the first such.
  __device__ SharedTotal<Value>& shared_total() const {
    return static_cast<SharedTotal<Value>*>(
        args.shared_totals)[ceil_div(begin(), kWideWindow) * args.columns + column];
  }

  __device__ void add(int64_t first, int64_t last, const ThreadTotal<Value>& total) const {
    const char* start = args.input.source.data + args.input.kept.offset(column);
    const uint32_t* order = args.lists.order;
#pragma unroll 1
    for (; first < last; first += kWideLoads) {
      const int live = cuda::clamp_count(last - first, kWideLoads);
      uint32_t sorted[kWideLoads];
#pragma unroll
      for (int i = 0; i < kWideLoads; ++i)
        sorted[i] = order != nullptr && i < live ? order[first + i] : i;
      const char* at[kWideLoads];
      args.input.reduced.gather(start, order != nullptr ? 0 : first, sorted, at);
      Value values[kWideLoads];
      load_values<Stored>(args.input.source, at, live, values);
      total.add(values, live);
    }
  }

  __device__ void finish(const ThreadTotal<Value>& total) const {
    const int64_t offset =
        args.slots.offset(item_at(args.lists.slots, group)) + args.sink.layout.offset(column);
    if (args.include_self) {
      const char* const at[] = {args.sink.output + offset};
      Value old[1];
      load_values<Stored>(args.input.source, at, 1, old);
      total.add(old, 1);
    }
    total.write(offset);
  }
};

/// Sums the short groups, and clears the totals of the long ones.
template <class Value, class Stored>
__global__ __launch_bounds__(kMostWideThreads) void sum_wide_groups(
    const __grid_constant__ WideGroupArgs args) {
  if (!has_work(args.sink)) return;
#pragma unroll 1
  for (int64_t task = first_task(); task < args.units * args.columns; task += task_step()) {
    const int64_t group = args.by_columns.quotient(task);
    const GroupColumn<Value, Stored> own{args, group, task - group * args.columns};
    if (!own.is_wanted()) continue;
    if (own.is_long()) {
      auto* words = reinterpret_cast<uint64_t*>(&own.shared_total());
#pragma unroll 1
      for (int i = 0; i < sizeof(SharedTotal<Value>) / 8; ++i) words[i] = 0;
      continue;
    }
    const ThreadTotal<Value> total(args.sink);
    own.add(own.begin(), own.end(), total);
    own.finish(total);
  }
}

/// Sums the long groups. A window meets at most two, one at each of its ends.
template <class Value, class Stored>
__global__ __launch_bounds__(kMostWideThreads) void sum_wide_windows(
    const __grid_constant__ WideGroupArgs args) {
  if (!has_work(args.sink)) return;
  const GroupLists& lists = args.lists;
#pragma unroll 1
  for (int64_t task = first_task(); task < args.units * args.columns; task += task_step()) {
    const int64_t window = args.by_columns.quotient(task), first = window * kWideWindow;
    const int64_t last = first + kWideWindow - 1;
#pragma unroll 1
    for (int64_t place = first; place <= last; place += kWideWindow - 1) {
      if (!is_grouped(lists, place)) continue;
      const int64_t group =
          first_failing(lists.count, [&](int64_t i) { return lists.bounds[i + 1] <= place; });
      const GroupColumn<Value, Stored> own{args, group, task - window * args.columns};
      const bool is_done = place == last && own.begin() <= first;
      if (is_done || !own.is_long() || !own.is_wanted()) continue;
      const int64_t begin = max(own.begin(), first), end = min(own.end(), last + 1);
      const ThreadTotal<Value> total(args.sink);
      own.add(begin, end, total);
      if (total.completes(own.shared_total(), end - begin, own.end() - own.begin()))
        own.finish(total);
    }
  }
}

}  // namespace samebits::detail::exact
