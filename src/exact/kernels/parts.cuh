// Starts, merges and finishes the states of exact parts.
#pragma once

#include "exact/kernels/total.cuh"

namespace samebits::detail::exact {

/// Writes the headers of a logsumexp's states.
template <class T>
__global__ __launch_bounds__(kMostWideThreads) void place_peaks(
    const __grid_constant__ PeaksArgs args) {
  cuda::begin_pass(Sync::first);
  for (int64_t output = first_task(); output < args.outputs; output += task_step()) {
    const char* from = args.source.data + args.layout.offset(output);
    const StateHeader header{0, cuda::load_converting<T>(from, args.source.conversion)};
    memcpy(args.states + output * args.state_bytes, &header, sizeof header);
  }
}

/// Adds each output's states, which must have one peak.
template <class Value>
__global__ __launch_bounds__(kMostWideThreads) void add_parts(
    const __grid_constant__ WidePartsArgs args) {
  cuda::begin_pass(Sync::first);
  for (int64_t output = first_task(); output < args.outputs; output += task_step()) {
    const ThreadTotal<Value> total(args.sink);
    const int64_t offset = args.states.offset(output);
    double peak = 0;
#pragma unroll 1
    for (int part = 0; part < args.count; ++part) {
      const double own = total.add_state(args.parts[part] + offset);
      if (part > 0 && bit_cast<uint64_t>(own) != bit_cast<uint64_t>(peak)) total.spoil();
      peak = own;
    }
    total.write(args.sink.layout.offset(output), peak);
  }
}

}  // namespace samebits::detail::exact
