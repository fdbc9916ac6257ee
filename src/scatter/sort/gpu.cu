// Checks an index and sorts it by slot on a GPU.
#include <utility>

#include "runtime/cuda/alarm.hpp"
#include "runtime/cuda/calls.hpp"
#include "scatter/sort/counting.cuh"
#include "scatter/sort/gpu.hpp"
#include "scatter/sort/plans.cuh"
#include "scatter/sort/radix.cuh"
#include "scatter/sort/tiles.cuh"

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

// The fewest digits of one width that cover some bits of a key.
struct Digits {
  Digits(int first_bit, int end_bit)
      : first_bit(first_bit),
        count(static_cast<int>(ceil_div(end_bit - first_bit, kMostDigitBits))),
        bits(std::max<int>(ceil_div(end_bit - first_bit, count), kScannedDigitBits)) {}

  int first_bit, count, bits;
};

// Launches the kernels that turn an index into Groups.
class Grouper {
 public:
  Grouper(const Index& index, int device, const GroupOptions& options)
      : device_(device),
        stream_(options.stream),
        allocator_(options.allocator),
        sort_(choose_sort(index)) {
    args_.index = index;
    args_.asserts = options.asserts;
    args_.key_bits = bits_for(index.slots);
    args_.tile_entries = kSortedTile;
    args_.most_long_groups = std::min(index.groups(), sources() / (kShortGroup + 1));
    if (sort_ == Sort::counting) {
      args_.tile_slots = ceil_div(index.slots, kMostCountingBlocks);
    } else if (sort_ == Sort::lines) {
      const int64_t lines = std::min<int64_t>(kSortedTile, index.count) / index.length;
      args_.tile_entries = static_cast<int>(lines * index.length);
      args_.tile_slots = std::max<int64_t>(lines * index.size, 1);
      args_.key_bits = bits_for(args_.tile_slots);
    }
  }
  // If a call failed before its wait, the kernel may still be about to set the alarm.
  ~Grouper() {
    if (alarm_) alarm_->wait(stream_);
  }

  std::shared_ptr<void> check_alone(bool checked, const Dims& shape) {
    const auto memory =
        take_scratch_for([&](Arena& arena) { args_.findings = arena.take<Findings>(1); });
    args_.unreported = !checked;
    find_fault();
    const Findings findings = checked ? wait_for_findings() : Findings{};
    if (findings.inverted_first_bad != 0) throw_fault(findings.fault, shape);
    return memory;
  }

  // If `checked`, the caller must go on to `wait_for_check`.
  Groups for_call(const GroupProblem& problem, bool checked, const void* verdict) {
    args_.verdict = static_cast<const Findings*>(verdict);
    if (sort_ != Sort::counting && sorts_sources(problem)) {
      args_.source = problem.source;
      args_.source_bytes = size_of(problem.stored);
      args_.positions = Layout(problem.positions, &Axis::in_stride);
      const bool are_dense_words = args_.source_bytes == 4 && problem.positions.size() == 1 &&
                                   problem.positions[0].in_stride == 4;
      if (sort_ == Sort::radix && are_dense_words) args_.source_bytes = 0;
    }
    const auto memory = take_scratch_for([&](Arena& arena) {
      lay_out_lists(arena);
      lay_out_work(arena, false);
    });
    run(checked);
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
    Entries by_tile{};
    const auto work = take_scratch_for([&](Arena& arena) {
      lay_out_work(arena, staged > 0);
      by_tile = arena.take_entries(staged);
    });
    run(true);
    wait_for_check({});
    find_shuffled<<<blocks, kGroupingThreads, 0, stream_>>>(args_.sorted.values, count,
                                                            args_.findings);
    if (staged > 0) {
      const Digits tile_number(std::countr_zero<unsigned>(kStagedTile), bits_for(count));
      radix_sort(count_digits, {args_.sorted.values, nullptr}, by_tile, tile_number);
      set_staging<<<blocks, kGroupingThreads, 0, stream_>>>(by_tile, count, tile_order,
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

  // The host waits only for the first kernel, which checks the entries, so the GPU stays busy with
  // the others meanwhile.
  void wait_for_check(const Dims& shape) {
    if (!alarm_) return;
    alarm_->wait(stream_);
    if (*alarm_->finished() == 0) synchronize(device_, stream_);  // throws the stream's error
    if (*std::exchange(args_.alarm, nullptr) == 0) return;
    find_fault();
    throw_fault(wait_for_findings().fault, shape);
  }

 private:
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

  void lay_out_work(Arena& arena, bool may_stage) {
    if (sort_ != Sort::merging && sort_ != Sort::radix && !may_stage) return;
    const int64_t count = args_.index.count;
    const bool is_one_pass = sort_ == Sort::radix && Digits(0, args_.key_bits).count == 1;
    const bool has_values = may_stage || !is_one_pass || args_.source_bytes != 0;
    args_.unsorted = {arena.take<uint32_t>(count), arena.take<uint32_t>(has_values ? count : 0)};
    if (sort_ == Sort::merging) return;
    args_.pass.counts = arena.take<uint32_t>(ceil_div(count, kRadixTile) << kMostDigitBits);
    args_.pass.totals = arena.take<uint32_t>(kTileThreads / kScannedDigits);
  }

  // The passes write to `to` and to `unsorted` in turn, so that the last one ends in `to`.
  void radix_sort(void (*first_count)(GroupingArgs), Entries from, Entries to, Digits digits) {
    const int64_t tiles = ceil_div(args_.index.count, kRadixTile);
    RadixPass& pass = args_.pass;
    for (int digit = 0; digit < digits.count; ++digit) {
      pass.from = digit == 0 ? from : pass.to;
      pass.to = (digits.count - digit) % 2 == 1 ? to : args_.unsorted;
      pass.shift = digits.first_bit + digit * digits.bits;
      pass.bits = digits.bits;
      launch(digit == 0 ? first_count : count_digits, tiles, kTileThreads);
      launch_after_check(scan_counts, 1 << (digits.bits - kScannedDigitBits), kLargestBlock);
      launch(move_entries, tiles, kTileThreads);
    }
  }

  void read_and_radix_sort() {
    const Digits digits(0, args_.key_bits);
    Entries from = digits.count % 2 == 1 ? args_.unsorted : args_.sorted;
    // The first pass reads dense words where they are. With no source, it takes the positions.
    if (args_.source_bytes == 0)
      from.values = reinterpret_cast<uint32_t*>(const_cast<char*>(args_.source));
    radix_sort(read_entries, from, args_.sorted, digits);
  }

  void launch(void (*kernel)(GroupingArgs), int64_t blocks, dim3 threads) const {
    enqueue(built_in_kernel(reinterpret_cast<const void*>(kernel), device_),
            {blocks, static_cast<int>(threads.x), static_cast<int>(threads.y)}, &args_, stream_);
  }

  void launch_check() const {
    launch(check_entries, checked_blocks(args_.index.count / kGroupingThreads + 1),
           kGroupingThreads);
  }
  void clear_findings() const {
    check(cudaMemsetAsync(args_.findings, 0, sizeof(Findings), stream_), "start checking an index");
  }

  void find_fault() const {
    clear_findings();
    launch_check();
    launch(record_verdict, 1, 1);
  }
  // Only the first such launch tells the host, which may then lend the alarm to another call.
  void launch_after_check(void (*kernel)(GroupingArgs), int64_t blocks, dim3 threads) {
    args_.finished = std::exchange(finished_, nullptr);
    launch(kernel, blocks, threads);
    args_.finished = nullptr;
  }

  // Checks and sorts.
  void run(bool checked) {
    const int64_t count = args_.index.count;
    const int64_t tiles = ceil_div(count, args_.tile_entries);
    args_.unreported = !checked;
    if (checked) {
      args_.alarm = alarm_.emplace().word();
      finished_ = alarm_->finished();
    }
    if (sort_ == Sort::counting) {
      const bool is_wide = args_.index.dtype == DType::int64;
      return launch_after_check(is_wide ? count_and_place<uint64_t> : count_and_place<uint32_t>,
                                ceil_div(args_.index.slots, args_.tile_slots), kCountingThreads);
    }
    if (!checked) clear_findings();
    if (sort_ == Sort::radix) {
      read_and_radix_sort();
    } else if (sort_ == Sort::none) {
      launch_check();
    } else {
      launch(sort_tiles, tiles, kTileThreads);
    }
    if (sort_ == Sort::merging)
      launch_after_check(merge_tiles, ceil_div(count, kMergedEntries), dim3(kMergedEntries, tiles));
    launch_after_check(set_bounds, args_.index.groups() / kBoundsInBlock + 1, kGroupingThreads);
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
  Sort sort_;
  GroupingArgs args_{};
  std::optional<Alarm> alarm_;
  int* finished_ = nullptr;  // the alarm's, until a launch has taken it
};

}  // namespace

Groups group(const GroupProblem& problem, const GroupOptions& options, const void* verdict,
             const std::function<void(const Groups&)>& meanwhile) {
  const OnDevice current(problem.device.index);
  const bool checked = options.check && verdict == nullptr && !is_capturing(options.stream);
  Grouper grouper(problem.index, problem.device.index, options);
  Groups groups = grouper.for_call(problem, checked, verdict);
  if (meanwhile) meanwhile(groups);
  grouper.wait_for_check(problem.index_shape);
  return groups;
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
