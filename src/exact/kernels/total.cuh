// One thread's exact sum, which lives in shared memory since its digits are indexed at run time.
#pragma once

#include "exact/kernels/args.hpp"
#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "ops/norms.hpp"
#include "ops/sums.hpp"

namespace samebits::detail::exact {

/// Loads the first `live` elements. `Stored` is void where the types are known only at run time.
template <class Stored, class Value, int N>
__device__ __forceinline__ void load_values(const Source& source, const char* const (&at)[N],
                                            int live, Value (&values)[N]) {
  using Loader = std::conditional_t<std::is_void_v<Stored>, cuda::ConvertingLoader<Sum<Value>>,
                                    cuda::ElementLoader<Sum<Value>, Stored>>;
  typename Loader::Items items[N];
  Loader::load(source, at, live, items);
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = convert<Value>(items[i][0]);
}

template <class Value>
class ThreadTotal {
  using T = typename WideTotal<Value>::Term;
  using Wide = WideSum<T>;
  static constexpr int kParts = kIsComplex<Value> ? 2 : 1;

 public:
  __device__ __forceinline__ explicit ThreadTotal(const WideSink& sink) : sink_(sink) {
    for (Wide& part : own().parts) part.clear();
    own().count = 0;
  }

  /// Of the values, `counted` are inputs, and the others are 0.
  template <int N>
  __device__ __forceinline__ void add(const Value (&values)[N], int counted) const {
    Wide& sum = own().parts[0];
    if constexpr (kIsComplex<Value>) {
      sum.add_each(N, [&](int i) { return values[i].re; });
      own().parts[1].add_each(N, [&](int i) { return values[i].im; });
    } else if constexpr (std::is_integral_v<Value>) {
      sum.add_each(N, [&](int i) { return T(static_cast<uint32_t>(values[i])); });
      sum.add_each(N, [&](int i) {
        const uint64_t upper = values[i] >> 32 << 32;
        return sink_.settings.signed_input ? T(static_cast<int64_t>(upper)) : T(upper);
      });
    } else {
      sum.add_each(N, [&](int i) { return values[i]; });
    }
    own().count += counted;
  }

  /// Returns the state's peak.
  __device__ double add_state(const char* state) const {
    StateHeader header;
    memcpy(&header, state, sizeof header);
    own().count += min(max(header.count, int64_t{0}), int64_t{1} << 48);
    for (int i = 0; i < kParts; ++i)
      own().parts[i].add_stored(state + sizeof header + i * Wide::kStoredBytes);
    return header.peak;
  }

  /// For a wrong peak. Where nobody waits for the alarm, the result is NaN.
  __device__ void spoil() const {
    own().parts[0].add(kNan<double>);
    if (sink_.alarm != nullptr) *sink_.alarm = 1;
  }

  /// For a whole warp. Each lane gets the total of its team of `lanes`.
  __device__ void join_lanes(int lanes) const {
    if (lanes == 1) return;
    const cuda::Join<Sum<uint64_t>> join;
    for (Wide& part : own().parts) {
      part.carry();
#pragma unroll 2
      for (int64_t& digit : part.digits) digit = fold_lanes<1, uint64_t>(digit, lanes, join);
      for (int distance = 1; distance < lanes; distance *= 2)
        part.infinities |= __shfl_xor_sync(kAllLanes, part.infinities, distance);
    }
    own().count = fold_lanes<1, uint64_t>(own().count, lanes, join);
  }

  /// Adds this total to a shared one, as `share` of `whole`. If that completes it, this takes its
  /// value and returns true.
  __device__ bool completes(SharedTotal<Value>& shared, int64_t share, int64_t whole) const {
    const auto add_to = [](auto& word, int64_t value) {
      return atomicAdd(reinterpret_cast<unsigned long long*>(&word), value);
    };
    for (int i = 0; i < kParts; ++i) {
      Wide &from = own().parts[i], &to = shared.total.parts[i];
      from.carry();
#pragma unroll 1
      for (int j = 0; j < Wide::kDigits; ++j) {
        if (from.digits[j] != 0) add_to(to.digits[j], from.digits[j]);
      }
      if (from.infinities != 0) atomicOr(&to.infinities, from.infinities);
    }
    add_to(shared.total.count, own().count);
    __threadfence();
    if (add_to(shared.arrived, share) + share != whole) return false;
    __threadfence();
    const auto* from = reinterpret_cast<const volatile uint64_t*>(&shared.total);
#pragma unroll 4
    for (int i = 0; i < sizeof shared.total / 8; ++i)
      reinterpret_cast<uint64_t*>(&own())[i] = from[i];
    for (Wide& part : own().parts) part.carry();
    return true;
  }

  /// Ends the total, and writes it `offset` bytes into the sink.
  __device__ __noinline__ void write(int64_t offset, T peak = 0) const {
    char* to = sink_.output + offset;
    const Settings& how = sink_.settings;
    if (sink_.keeps_states) {
      const StateHeader header{own().count, to_result<double>(peak)};
      memcpy(to, &header, sizeof header);
      for (int i = 0; i < kParts; ++i)
        own().parts[i].store(to + sizeof header + i * Wide::kStoredBytes);
      return;
    }
    if constexpr (std::is_integral_v<Value>) {
      const bool wraps = visit_type(OutputsOf<Value>{}, sink_.written, [&](auto out) {
        put(to, convert<decltype(out)>(own().parts[0].wrapped()));
      });
      if (wraps) return;
    }
#pragma unroll 1
    for (int i = 0; i < kParts; ++i) {
      const auto initial = how.initial<Complex<T>>();
      if (how.has_initial) own().parts[i].add(i == 0 ? initial.re : initial.im);
      const double total = own().parts[i].quotient(how.result == Result::mean ? own().count : 1);
      if (sink_.has_peaks) return write_logsumexp(offset, {peak, convert<T>(total)});
      visit_type(OutputsOf<T>{}, sink_.written, [&]<class Out>(Out) {
        put(to + i * sizeof(T), to_result<Out>(convert<T>(convert<Out>(total)) + 0));
      });
    }
  }

 private:
  static __device__ __forceinline__ WideTotal<Value>& own() {
    extern __shared__ __align__(16) char shared[];
    return reinterpret_cast<WideTotal<Value>*>(shared)[threadIdx.x];
  }

  template <class Out>
  static __device__ __forceinline__ void put(char* to, Out result) {
    cuda::store(to, 0, cuda::Pack<Out, 1>{result}, 1);
  }

  __device__ void write_logsumexp(int64_t offset, typename LogSumExp<T>::State state) const {
    if constexpr (std::is_same_v<Value, T>) {
      visit_type(OutputsOf<T>{}, sink_.written, [&]<class Out>(Out) {
        const auto result = [&](Result kind) {
          return kind == Result::total
                     ? convert<Out>(state.total)
                     : cuda::finish_out_of_line<LogSumExp<T>, Out>(state, sink_.settings, kind);
        };
        put(sink_.output + offset, result(sink_.settings.result));
        if (sink_.second.output != nullptr)
          put(sink_.second.output + offset, result(sink_.second.result));
      });
    }
  }

  const WideSink& sink_;
};

/// Starts a kernel. It has nothing to do if a bracket has settled every output.
__device__ __forceinline__ bool has_work(const WideSink& sink) {
  cuda::begin_pass(Sync::dependent);
  return sink.settings.gave_up == nullptr || *sink.settings.gave_up != 0;
}

/// The grid is no larger than the GPU, so that it ends quickly if there is no work.
__device__ __forceinline__ int64_t first_task() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ int64_t task_step() { return gridDim.x * blockDim.x; }

}  // namespace samebits::detail::exact
