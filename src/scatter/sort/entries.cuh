// Reads and checks the entries of an index.
#pragma once

#include <cassert>
#include <cstdio>

#include "runtime/kernels/launch_order.cuh"
#include "scatter/sort/args.cuh"

namespace samebits::detail::cuda {

// The first fault of an unchecked call, until check_indices takes it.
struct Unreported {
  int taken;
  Fault fault;
};
__device__ Unreported unreported;

__device__ __noinline__ void report_bad(int* alarm, Findings* findings, Wide position) {
  if (alarm != nullptr) {
    *alarm = 1;
    __threadfence_system();  // the host must see it before `finished`
  } else {
    atomicMax(&findings->inverted_first_bad, ~position);
  }
}

// With an alarm, the first kernel writes no findings. So it can clear them, which saves a memset.
__device__ __forceinline__ void begin_check(const GroupingArgs& args) {
  begin_pass(Sync::first);
  if (args.alarm != nullptr && blockIdx.x == 0 && threadIdx.x == 0) *args.findings = {};
}

// For a kernel that starts after all entries are checked, or that has checked them in one block.
__device__ __forceinline__ void end_check(const GroupingArgs& args) {
  if (args.finished != nullptr && (blockIdx.x | threadIdx.x | threadIdx.y) == 0)
    *static_cast<volatile int*>(args.finished) = 1;
}

template <class T, class Wider, int N>
__device__ __forceinline__ void load_all(const char* const (&at)[N], Wider (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = *reinterpret_cast<const T*>(at[i]);
}

__device__ __noinline__ int64_t read_uncommon(const char* at, DType dtype) {
  return Index{.dtype = dtype, .aligned = false}.read(at);
}

inline constexpr uint32_t kNoneBad = ~0U;

// Loads N entries as slots, and returns the position of the first bad one. That is read as 0. The
// branches stand outside the loops, so that the loads overlap.
template <int N>
__device__ __forceinline__ uint32_t load_keys(const Index& index, const uint32_t (&positions)[N],
                                              uint32_t (&keys)[N]) {
  const char* at[N];
  int64_t entries[N];
  index.layout.gather(index.data, 0, positions, at);
  if (index.aligned && index.dtype == DType::int64) {
    load_all<int64_t>(at, entries);
  } else if (index.aligned && index.dtype == DType::int32) {
    load_all<std::int32_t>(at, entries);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) entries[i] = read_uncommon(at[i], index.dtype);
  }
  uint32_t first_bad = kNoneBad;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const bool bad = static_cast<uint64_t>(entries[i]) >= index.size;
    if (bad) first_bad = min(first_bad, positions[i]);
    keys[i] = bad ? 0 : entries[i];
  }
  if (index.is_one_line()) return first_bad;
#pragma unroll
  for (int i = 0; i < N; ++i) keys[i] = index.slot(positions[i], keys[i]);
  return first_bad;
}

// The same with the values, and a bad entry is reported.
template <int N>
__device__ __forceinline__ void load_entries(const GroupingArgs& args,
                                             const uint32_t (&positions)[N], uint32_t (&keys)[N],
                                             uint32_t (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = positions[i];
  if (args.source_bytes != 0) {
    const char* at[N];
    args.positions.gather(args.source, 0, positions, at);
    if (args.source_bytes == 4) load_all<uint32_t>(at, values);
    if (args.source_bytes == 2) load_all<std::uint16_t>(at, values);
    if (args.source_bytes == 1) load_all<std::uint8_t>(at, values);
  }
  const uint32_t first_bad = load_keys(args.index, positions, keys);
  if (first_bad != kNoneBad) report_bad(args.alarm, args.findings, first_bad);
}

__global__ void check_entries(const __grid_constant__ GroupingArgs args) {
  const int64_t position = int64_t{blockIdx.x} * kGroupingThreads + threadIdx.x;
  begin_check(args);
  if (position < args.index.count && args.index.is_bad(position, args.index.at(position))) {
    report_bad(args.alarm, args.findings, position);
  }
}

__device__ __forceinline__ void record_fault(const GroupingArgs& args, int64_t position) {
  const Fault fault = args.index.fault_at(position);
  args.findings->fault = fault;
  if (args.asserts && args.unreported) {
    printf("samebits: %lld at position %lld does not fit an axis of %lld\n",
           static_cast<long long>(fault.value), static_cast<long long>(position),
           static_cast<long long>(fault.size));
    assert(!"index out of bounds");
  }
  if (args.unreported && atomicExch(&unreported.taken, 1) == 0) unreported.fault = fault;
}

/// Records the fault of a check that `set_bounds` does not follow. It runs as one thread.
__global__ void record_verdict(const __grid_constant__ GroupingArgs args) {
  begin_pass(Sync::first);
  const Wide inverted_bad = args.findings->inverted_first_bad;
  if (inverted_bad != 0) record_fault(args, ~inverted_bad);
}

}  // namespace samebits::detail::cuda
