// Checks an index and sorts it by slot on a GPU. No other file instantiates CUB's device-wide sort,
// which is slow to compile.
#include <cub/device/device_radix_sort.cuh>
#include <utility>

#include "runtime/cuda/alarm.hpp"
#include "runtime/cuda/calls.hpp"
#include "scatter/sort/gpu.hpp"
#include "scatter/sort/kernels.cuh"

namespace samebits::detail::cuda {
namespace {

int bits_for(int64_t keys) { return std::bit_width<uint64_t>(std::max<int64_t>(keys - 1, 1)); }

// Hands out aligned arrays from one allocation. Without memory, it only adds up their sizes.
class Arena {
 public:
  explicit Arena(void* memory = nullptr) : base_(reinterpret_cast<std::uintptr_t>(memory)) {}
  template <class T>
  T* take(int64_t count) {
    const std::size_t start = std::exchange(bytes_, bytes_ + ceil_div(count * sizeof(T), 16) * 16);
    return count == 0 ? nullptr : reinterpret_cast<T*>(base_ + start);
  }
  Entries take_entries(int64_t count) { return {take<uint32_t>(count), take<uint32_t>(count)}; }
  std::size_t bytes() const { return bytes_; }

 private:
  std::uintptr_t base_;
  std::size_t bytes_ = 0;
};

// Calls `lay_out(arena)` twice: once to find the size, and again on the memory that
// `allocate(bytes)` gives.
template <class Allocate, class LayOut>
std::shared_ptr<void> allocate_arena(Allocate allocate, LayOut lay_out) {
  Arena measured;
  lay_out(measured);
  const std::shared_ptr<void> memory = allocate(measured.bytes());
  Arena arena(memory.get());
  lay_out(arena);
  return memory;
}

// Chooses a sort for an index, and launches the kernels that turn it into Groups.
class Grouper {
 public:
  Grouper(const Index& index, int device, const GroupOptions& options)
      : device_(device), stream_(options.stream), allocator_(options.allocator) {
    args_.index = index;
    args_.asserts = options.asserts;
    args_.key_bits = bits_for(index.slots);
    args_.tile_entries = kSortedTile;
    args_.most_long_groups = std::min(index.groups(), sources() / (kShortGroup + 1));
    if (index.offsets || index.count == 0) {
      sort_ = Sort::none;
    } else if (index.length <= kSortedTile) {
      sort_ = Sort::lines;
      const int64_t lines = std::min<int64_t>(kSortedTile, index.count) / index.length;
      args_.tile_entries = static_cast<int>(lines * index.length);
      args_.tile_slots = std::max<int64_t>(lines * index.size, 1);
      args_.key_bits = bits_for(args_.tile_slots);
    } else {
      sort_ = index.count <= kMostMergedTiles * kSortedTile ? Sort::merged_tiles : Sort::whole;
    }
  }

  std::shared_ptr<void> check_alone(bool checked, const Dims& shape) {
    const auto memory =
        take_scratch_for([&](Arena& arena) { args_.findings = arena.take<Findings>(1); });
    args_.unreported = !checked;
    clear_findings();
    launch(check_entries, checked_blocks(ceil_div(args_.index.count, kGroupingThreads)),
           kGroupingThreads);
    launch(record_verdict, 1, 1);
    const Findings findings = checked ? wait_for_findings() : Findings{};
    if (findings.inverted_first_bad != 0) throw_fault(findings.fault, shape);
    return memory;
  }

  Groups for_call(const GroupProblem& problem, bool checked, const void* verdict) {
    args_.verdict = static_cast<const Findings*>(verdict);
    if (sorts_sources(problem)) {
      args_.source = problem.source;
      args_.source_bytes = size_of(problem.stored);
      args_.positions = Layout(problem.positions, &Axis::in_stride);
      sources_are_words_ = sort_ == Sort::whole && args_.source_bytes == 4 &&
                           problem.positions.size() == 1 && problem.positions[0].in_stride == 4;
      if (sources_are_words_) args_.source_bytes = 0;
    }
    const auto memory = take_scratch_for([&](Arena& arena) {
      lay_out_lists(arena);
      lay_out_work(arena);
    });
    run(checked, problem.index_shape);
    Groups groups = groups_in(memory);
    if (args_.source != nullptr) {
      groups.sorted_sources =
          reinterpret_cast<const char*>(std::exchange(groups.lists.order, nullptr));
    }
    return groups;
  }

  Groups for_plan() {
    const int64_t count = args_.index.count;
    const int64_t staged = count >= kFewestStaged ? count : 0;
    const int64_t blocks = count / kGroupingThreads + 1;
    std::uint16_t* tile_order = nullptr;
    uint32_t* staged_order = nullptr;
    std::shared_ptr<LastingMemory> lasting;
    const auto take = [&](std::size_t bytes) {
      lasting = take_lasting(bytes, device_, stream_, allocator_);
      return std::shared_ptr<void>(lasting, lasting->data);
    };
    const auto memory = allocate_arena(take, [&](Arena& arena) {
      lay_out_lists(arena);
      tile_order = arena.take<std::uint16_t>(staged);
      staged_order = arena.take<uint32_t>(staged);
    });
    const auto work = take_scratch_for([&](Arena& arena) { lay_out_work(arena); });
    run(true, {});
    find_shuffled<<<blocks, kGroupingThreads, 0, stream_>>>(args_.sorted.values, count,
                                                            args_.findings);
    if (staged > 0) {
      count_up<<<blocks, kGroupingThreads, 0, stream_>>>(staged_order, count);
      sort_pairs(args_.sorted.values, staged_order, args_.unsorted,
                 std::countr_zero<unsigned>(kStagedTile), bits_for(count));
      set_staging<<<blocks, kGroupingThreads, 0, stream_>>>(args_.unsorted, count, tile_order,
                                                            staged_order);
    }
    check(cudaGetLastError(), "launch a kernel");

    const Findings findings = wait_for_findings();
    Groups groups = groups_in(memory);
    groups.lasting = lasting.get();
    groups.longest = static_cast<int64_t>(findings.longest);
    groups.most_long_groups = findings.long_count;
    if (findings.shuffled == 0) {
      groups.lists.order = nullptr;
    } else {
      groups.tile_order = tile_order;
      groups.staged_order = staged_order;
    }
    return groups;
  }

 private:
  // `lines`: each line fits a tile, so sorting the tiles is enough. `merged_tiles`: a few tiles are
  // sorted and then merged. `whole`: CUB's radix sort.
  enum class Sort : std::uint8_t { none, lines, merged_tiles, whole };

  int64_t sources() const { return args_.index.offsets ? args_.index.size : args_.index.count; }

  template <class LayOut>
  std::shared_ptr<void> take_scratch_for(LayOut lay_out) const {
    return allocate_arena(
        [&](std::size_t bytes) { return take_scratch(bytes, device_, stream_, allocator_); },
        lay_out);
  }

  void lay_out_lists(Arena& arena) {
    args_.findings = arena.take<Findings>(1);
    args_.bounds = arena.take<int64_t>(args_.index.groups() + 1);
    args_.long_groups = arena.take<uint32_t>(args_.most_long_groups);
    args_.sorted = arena.take_entries(sort_ == Sort::none ? 0 : args_.index.count);
  }

  void lay_out_work(Arena& arena) {
    if (sort_ == Sort::none || sort_ == Sort::lines) return;
    const int64_t count = args_.index.count;

    args_.unsorted = {arena.take<uint32_t>(count),
                      arena.take<uint32_t>(sources_are_words_ ? 0 : count)};
    if (sort_ != Sort::whole) return;
    if (sort_bytes_ == 0) sort_pairs(nullptr, nullptr, {}, 0, 32);  // only asks CUB for the size
    sort_work_ = arena.take<char>(static_cast<int64_t>(sort_bytes_));
  }

  void sort_pairs(const uint32_t* keys, const uint32_t* values, Entries to, int first_bit,
                  int end_bit) {
    check(cub::DeviceRadixSort::SortPairs(sort_work_, sort_bytes_, keys, to.keys, values, to.values,
                                          static_cast<int>(args_.index.count), first_bit, end_bit,
                                          stream_),
          "sort an index");
  }

  void launch(void (*kernel)(GroupingArgs), int64_t blocks, dim3 threads) const {
    enqueue(built_in_kernel(reinterpret_cast<const void*>(kernel), device_),
            {blocks, static_cast<int>(threads.x), static_cast<int>(threads.y)}, &args_, stream_);
  }

  void launch_read() const {
    const bool offsets = args_.index.offsets;
    launch(offsets ? check_entries : read_entries,
           args_.index.count / (kGroupingThreads * (offsets ? 1 : kReadItems)) + 1,
           kGroupingThreads);
  }
  void launch_bounds() const {
    launch(set_bounds, args_.index.groups() / kBoundsInBlock + 1, kGroupingThreads);
  }
  void clear_findings() const {
    check(cudaMemsetAsync(args_.findings, 0, sizeof(Findings), stream_), "start checking an index");
  }

  // Checks and sorts. If `checked`, the host waits only for the first kernel, which checks the
  // entries, so the GPU stays busy with the others meanwhile.
  void run(bool checked, const Dims& shape) {
    const int64_t count = args_.index.count;
    const int64_t tiles = ceil_div(count, args_.tile_entries);
    args_.unreported = !checked;
    std::optional<Alarm> alarm;
    if (checked) {
      args_.alarm = alarm.emplace().word();
    } else {
      clear_findings();
    }
    if (sort_ == Sort::lines || sort_ == Sort::merged_tiles) {
      launch(sort_tiles, tiles, kTileThreads);
    } else {
      launch_read();
    }
    const Event read = checked ? record_event(stream_) : nullptr;
    if (sort_ == Sort::merged_tiles) {
      launch(merge_tiles, ceil_div(count, kMergedEntries), dim3(kMergedEntries, tiles));
    } else if (sort_ == Sort::whole) {
      const auto* values = sources_are_words_ ? reinterpret_cast<const uint32_t*>(args_.source)
                                              : args_.unsorted.values;
      sort_pairs(args_.unsorted.keys, values, args_.sorted, 0, args_.key_bits);
    }
    launch_bounds();
    if (!checked) return;
    const BesideCaptures beside;
    check(cudaEventSynchronize(read.get()), "check an index");
    if (*std::exchange(args_.alarm, nullptr) == 0) return;
    // Some entry is bad. Check again without the alarm, to learn which.
    clear_findings();
    launch_read();
    launch_bounds();
    throw_fault(wait_for_findings().fault, shape);
  }

  Findings wait_for_findings() const {
    const BesideCaptures beside;
    Findings findings;
    check(cudaMemcpyAsync(&findings, args_.findings, sizeof findings, cudaMemcpyDeviceToHost,
                          stream_),
          "check an index");
    check(cudaStreamSynchronize(stream_), "check an index");
    return findings;
  }

  Groups groups_in(const std::shared_ptr<void>& memory) const {
    const Index& index = args_.index;
    return {.lists = {args_.bounds, args_.sorted.values,
                      index.is_sparse() ? args_.sorted.keys : nullptr, index.groups()},
            .device = Device::cuda(device_),
            .sources = sources(),
            .size = index.size,
            .longest = index.offsets ? index.size : index.length,
            .memory = memory,
            .long_groups = args_.long_groups,
            .long_count = &args_.findings->long_count,
            .most_long_groups = args_.most_long_groups};
  }

  int device_;
  Stream stream_;
  Allocator* allocator_;
  GroupingArgs args_{};
  Sort sort_;
  bool sources_are_words_ = false;  // so CUB reads them where they are
  void* sort_work_ = nullptr;
  std::size_t sort_bytes_ = 0;
};

}  // namespace

Groups group(const GroupProblem& problem, const GroupOptions& options, const void* verdict) {
  const OnDevice current(problem.device.index);
  const bool checked = options.check && verdict == nullptr && !is_capturing(options.stream);
  return Grouper(problem.index, problem.device.index, options).for_call(problem, checked, verdict);
}

std::shared_ptr<void> check_index(const GroupProblem& problem, const GroupOptions& options) {
  const OnDevice current(problem.device.index);
  return Grouper(problem.index, problem.device.index, options)
      .check_alone(options.check && !is_capturing(options.stream), problem.index_shape);
}

Groups plan(const Index& index, int device, const GroupOptions& options) {
  const OnDevice current(device);
  if (is_capturing(options.stream)) {
    throw std::invalid_argument("a ScatterPlan cannot be made during a graph capture");
  }
  return Grouper(index, device, options).for_plan();
}

void check_indices(int device) {
  const OnDevice current(device);
  Unreported seen{};
  const Unreported none{};
  check(cudaDeviceSynchronize(), "finish the queued calls");
  check(cudaMemcpyFromSymbol(&seen, unreported, sizeof seen), "read the record of bad indices");
  if (seen.taken == 0) return;
  check(cudaMemcpyToSymbol(unreported, &none, sizeof none), "clear the record of bad indices");
  check(cudaDeviceSynchronize(), "clear the record of bad indices");
  throw_fault(seen.fault);
}

}  // namespace samebits::detail::cuda
