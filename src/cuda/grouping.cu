// Checks an index and sorts its positions by slot. CUB's sorts are compiled here alone.
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>

#include "cuda/groups.hpp"
#include "cuda/runtime.hpp"

namespace samebits::detail::cuda {
namespace {

using Word = unsigned long long;

constexpr int kThreads = 256;
// One block sorts as many entries as fit its shared memory.
constexpr int kSmallThreads = 1024;
constexpr int kSmallItems = 11;
// Shorter groups are not worth an atomic.
constexpr int64_t kShortGroup = 31;

// Starts as all ones, and both words only fall.
struct Findings {
  Word first_bad;
  Word inverted_longest;
  Fault fault;
};

struct GroupingArgs {
  Index index;
  int key_bits;
  bool checked;
  int64_t* bounds;
  uint32_t* keys;
  uint32_t* order;
  Findings* findings;
};

// The first fault of an unchecked call, until check_indices takes it.
struct Unreported {
  int taken;
  Fault fault;
};
__device__ Unreported unreported;

__device__ uint32_t checked_key(const GroupingArgs& args, int64_t position) {
  const int64_t value = args.index.at(position);
  if (args.index.is_bad(position, value)) atomicMin(&args.findings->first_bad, Word(position));
  return args.index.slot(position, value);
}

// The first sorted position from `low` on whose key is at least `key`.
__device__ int64_t lower_bound(const GroupingArgs& args, uint32_t low, uint32_t high, int64_t key) {
  while (low < high) {
    const uint32_t middle = (low + high) / 2;
    args.keys[middle] < key ? low = middle + 1 : high = middle;
  }
  return low;
}

// For `group` from 0 to the number of groups, inclusive.
__device__ void set_bound(const GroupingArgs& args, int64_t group, Word first_bad) {
  const Index& index = args.index;
  if (first_bad != ~Word{0}) {
    args.bounds[group] = 0;
    if (group > 0) return;
    const Fault fault{int64_t(first_bad), index.at(first_bad), index.size, index.offsets};
    args.findings->fault = fault;
    if (!args.checked && atomicExch(&unreported.taken, 1) == 0) unreported.fault = fault;
    return;
  }
  const bool last = group == index.groups();
  int64_t begin = index.count;
  int64_t length = 0;
  if (index.offsets) {
    begin = index.at(group);
    if (!last) length = index.at(group + 1) - begin;
  } else if (!last) {
    int64_t key = group;
    if (index.is_sparse()) {
      key = args.keys[group];
      const bool first = group == 0 || args.keys[group - 1] != key;
      begin = first ? group : lower_bound(args, group, index.count, key + 1);
    } else {
      begin = lower_bound(args, 0, index.count, key);
    }
    const bool is_long = begin + kShortGroup < index.count && args.keys[begin + kShortGroup] == key;
    if (is_long) length = lower_bound(args, begin, index.count, key + 1) - begin;
  }
  args.bounds[group] = begin;
  if (length > kShortGroup) atomicMin(&args.findings->inverted_longest, ~Word(length));
}

__global__ void read_keys(const __grid_constant__ GroupingArgs args, uint32_t* keys,
                          uint32_t* positions) {
  const int64_t position = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (position >= args.index.count) return;
  const uint32_t key = checked_key(args, position);
  if (args.index.offsets) return;
  keys[position] = key;
  positions[position] = position;
}

__global__ void set_bounds(const __grid_constant__ GroupingArgs args) {
  const int64_t group = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (group <= args.index.groups()) set_bound(args, group, args.findings->first_bad);
}

// All of the above in one launch.
__global__ __launch_bounds__(kSmallThreads) void group_in_one_block(
    const __grid_constant__ GroupingArgs args) {
  using Sort = cub::BlockRadixSort<uint32_t, kSmallThreads, kSmallItems, uint32_t>;
  __shared__ typename Sort::TempStorage storage;
  if (threadIdx.x == 0) *args.findings = {~Word{0}, ~Word{0}, {}};
  __syncthreads();
  uint32_t keys[kSmallItems];
  uint32_t positions[kSmallItems];
#pragma unroll
  for (int i = 0; i < kSmallItems; ++i) {
    positions[i] = threadIdx.x * kSmallItems + i;
    keys[i] = positions[i] < args.index.count ? checked_key(args, positions[i]) : ~0U;
  }
  if (!args.index.offsets) {
    Sort(storage).SortBlockedToStriped(keys, positions, 0, args.key_bits);
#pragma unroll
    for (int i = 0; i < kSmallItems; ++i) {
      const int at = i * kSmallThreads + threadIdx.x;
      if (at >= args.index.count) break;
      args.keys[at] = keys[i];
      args.order[at] = positions[i];
    }
  }
  __syncthreads();
  const Word first_bad = *static_cast<volatile Word*>(&args.findings->first_bad);
  for (int group = threadIdx.x; group <= args.index.groups(); group += kSmallThreads)
    set_bound(args, group, first_bad);
}

void group_in_many_blocks(const GroupingArgs& args, int device, const GroupOptions& options) {
  const int count = args.index.count;
  const Stream stream = options.stream;
  check(cudaMemsetAsync(args.findings, 0xFF, sizeof(Findings), stream), "start checking an index");
  if (args.index.offsets) {
    read_keys<<<ceil_div<int64_t>(count, kThreads), kThreads, 0, stream>>>(args, nullptr, nullptr);
  } else {
    const auto sort = [&](void* work, std::size_t& bytes, const uint32_t* keys,
                          const uint32_t* positions) {
      check(cub::DeviceRadixSort::SortPairs(work, bytes, keys, args.keys, positions, args.order,
                                            count, 0, args.key_bits, stream),
            "sort an index");
    };
    std::size_t work_bytes = 0;
    sort(nullptr, work_bytes, nullptr, nullptr);
    const int64_t pitch = ceil_div<int64_t>(count, 64) * 64;
    const auto scratch =
        take_scratch(2 * pitch * sizeof(uint32_t) + work_bytes, device, stream, options.allocator);
    auto* keys = static_cast<uint32_t*>(scratch.get());
    read_keys<<<ceil_div<int64_t>(count, kThreads), kThreads, 0, stream>>>(args, keys,
                                                                           keys + pitch);
    sort(keys + 2 * pitch, work_bytes, keys, keys + pitch);
  }
  set_bounds<<<args.index.groups() / kThreads + 1, kThreads, 0, stream>>>(args);
}

std::shared_ptr<void> take_lasting(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "allocate a plan");
  return {memory, cudaFree};  // which waits for every stream that may still use it
}

}  // namespace

Groups group(const Index& index, const Dims& shape, int device, bool lasting,
             const GroupOptions& options) {
  const OnDevice current(device);
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(options.stream, &capture), "query the stream");
  const bool can_wait = capture == cudaStreamCaptureStatusNone;
  if (lasting && !can_wait)
    throw std::invalid_argument("a ScatterPlan cannot be made during a graph capture");

  const int64_t sorted = index.offsets ? 0 : ceil_div(index.count, 4) * 4;
  const int64_t bounds = ceil_div(index.groups() + 1, 2) * 2;
  const std::size_t bytes =
      bounds * sizeof(int64_t) + 2 * sorted * sizeof(uint32_t) + sizeof(Findings);
  const auto memory = lasting ? take_lasting(bytes)
                              : take_scratch(bytes, device, options.stream, options.allocator);
  GroupingArgs args{
      index, std::max<int>(1, std::bit_width<uint64_t>(std::max<int64_t>(index.slots - 1, 0))),
      options.check && can_wait, static_cast<int64_t*>(memory.get())};
  args.keys = reinterpret_cast<uint32_t*>(args.bounds + bounds);
  args.order = args.keys + sorted;
  args.findings = reinterpret_cast<Findings*>(args.order + sorted);

  if (index.count <= kSmallThreads * kSmallItems) {
    group_in_one_block<<<1, kSmallThreads, 0, options.stream>>>(args);
  } else {
    group_in_many_blocks(args, device, options);
  }
  check(cudaGetLastError(), "launch a kernel");

  const int64_t sources = index.offsets ? index.size : index.count;
  int64_t longest = sources;
  if (args.checked) {
    Findings findings;
    check(cudaMemcpyAsync(&findings, args.findings, sizeof findings, cudaMemcpyDeviceToHost,
                          options.stream),
          "check an index");
    check(cudaStreamSynchronize(options.stream), "check an index");
    if (findings.first_bad != ~Word{0}) throw_fault(findings.fault, shape);
    longest = std::max<int64_t>(~findings.inverted_longest, kShortGroup);
  }
  return {{args.bounds, index.offsets ? nullptr : args.order,
           index.is_sparse() ? args.keys : nullptr, index.groups()},
          Device::cuda(device),
          sources,
          index.size,
          longest,
          memory};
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
