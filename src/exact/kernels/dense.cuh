// Exact dense reductions in wide sums, for any layout, map and mask.
#pragma once

#include "exact/kernels/total.cuh"
#include "ops/formulas/softmax.hpp"
#include "ops/maps.hpp"

namespace samebits::detail::exact {

/// Adds a lane's inputs from `first` on: one in each `lanes`, and then on to its split's next turn.
template <class Value, class Stored, class T>
__device__ __forceinline__ void add_inputs(const WideDenseArgs& args, int64_t output, int64_t first,
                                           T peak, const ThreadTotal<Value>& total) {
  const int lanes = 1 << args.lane_bits;
  const auto start_of = [&](const WideOperand& operand) {
    return operand.source.data == nullptr ? nullptr
                                          : operand.source.data + operand.kept.offset(output);
  };
  const char *input = start_of(args.input), *factor = start_of(args.factor),
             *mask = start_of(args.mask);
#pragma unroll 1
  for (; first < args.length; first += args.splits * lanes * kWideLoads) {
    const int live =
        (cuda::clamp_count(args.length - first, lanes * kWideLoads) + lanes - 1) >> args.lane_bits;
    const char* at[kWideLoads];
    Value values[kWideLoads];
    args.input.reduced.addresses(input, first, lanes, at);
    load_values<Stored>(args.input.source, at, live, values);
    if (factor != nullptr) {
      Value factors[kWideLoads];
      args.factor.reduced.addresses(factor, first, lanes, at);
      load_values<Stored>(args.factor.source, at, live, factors);
#pragma unroll
      for (int i = 0; i < kWideLoads; ++i) values[i] = Product<Value>::apply(values[i], factors[i]);
    }
    uint32_t kept = (1 << live) - 1;
    if (mask != nullptr) {
      std::uint8_t chosen[kWideLoads];
      args.mask.reduced.addresses(mask, first, lanes, at);
      cuda::load_each(at, live, chosen);
#pragma unroll
      for (int i = 0; i < kWideLoads; ++i) kept &= ~(uint32_t{chosen[i] == 0} << i);
    }
    if (args.skips_nan) {
#pragma unroll
      for (int i = 0; i < kWideLoads; ++i) kept &= ~(uint32_t{is_nan(values[i])} << i);
    }
    if constexpr (std::is_same_v<Value, T>) {
      if (args.sink.has_peaks) {
        bool is_above = false;
#pragma unroll
        for (int i = 0; i < kWideLoads; ++i) {
          is_above |= (kept >> i & 1) != 0 && !(values[i] <= peak);
          values[i] = exp_decay(gap_between(values[i], peak));
        }
        if (is_above && !is_nan(peak)) total.spoil();
      }
    }
#pragma unroll
    for (int i = 0; i < kWideLoads; ++i) values[i] = (kept >> i & 1) != 0 ? values[i] : Value{};
    total.add(values, __popc(kept));
  }
}

template <class Value>
__device__ __noinline__ bool is_left_by_bracket(const WideSink& sink, int64_t offset) {
  bool is_left = false;
  const auto read = [&](auto result) {
    memcpy(&result, sink.output + offset, sizeof result);
    is_left = is_nan(convert<Value>(result));
  };
  if constexpr (std::is_same_v<Value, float>) {
    visit_type(OutputsOf<Value>{}, sink.written, read);
  } else {
    read(Value{});
  }
  return is_left;
}

template <class Value, class Stored>
__global__ __launch_bounds__(kMostWideThreads) void sum_wide(
    const __grid_constant__ WideDenseArgs args) {
  using T = typename WideTotal<Value>::Term;
  const WideSink& sink = args.sink;
  if (!has_work(sink)) return;
  const int lanes = 1 << args.lane_bits, lane = threadIdx.x & (lanes - 1);
  const int64_t tasks = args.outputs * args.splits * lanes;
  // A warp stays together, for its shuffles.
#pragma unroll 1
  for (int64_t task = first_task(); task - lane_id() < tasks; task += task_step()) {
    const int64_t split = args.by_outputs.quotient(task >> args.lane_bits);
    const int64_t output = (task >> args.lane_bits) - split * args.outputs;
    const int64_t offset = sink.layout.offset(output);
    const bool is_wanted = task < tasks && (sink.settings.gave_up == nullptr ||
                                            is_left_by_bracket<Value>(sink, offset));
    if (!__any_sync(kAllLanes, is_wanted)) continue;
    T peak = 0;
    if (is_wanted && args.peaks != nullptr) {
      peak = static_cast<const T*>(args.peaks)[output];
    } else if (is_wanted && sink.has_peaks) {
      StateHeader header;
      memcpy(&header, sink.output + offset, sizeof header);
      peak = header.peak;
    }
    const ThreadTotal<Value> total(sink);
    if (is_wanted)
      add_inputs<Value, Stored>(args, output, split * lanes * kWideLoads + lane, peak, total);
    total.join_lanes(lanes);
    if (!is_wanted || lane != 0) continue;
    auto* shared = static_cast<SharedTotal<Value>*>(args.shared_totals);
    if (args.splits == 1 || total.completes(shared[output], 1, args.splits))
      total.write(offset, peak);
  }
}

}  // namespace samebits::detail::exact
