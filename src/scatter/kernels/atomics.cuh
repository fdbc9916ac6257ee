// Joins sources straight into their slots, for operations whose result does not depend on order.
#pragma once

#include "ops/sums.hpp"
#include "runtime/kernels/launch_order.cuh"
#include "scatter/kernels/atomic_args.hpp"

namespace samebits::detail::cuda {

template <class T>
using AtomicWord = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;

/// Replaces a value by `changed(value)`. A source rarely changes an extremum, so most only read it.
template <class T, class Change>
__device__ __forceinline__ void change_atomically(T* address, Change changed) {
  auto* word = reinterpret_cast<AtomicWord<T>*>(address);
  for (AtomicWord<T> seen = *static_cast<volatile AtomicWord<T>*>(word);;) {
    const auto wanted = bit_cast<AtomicWord<T>>(changed(bit_cast<T>(seen)));
    if (wanted == seen) return;
    const AtomicWord<T> found = atomicCAS(word, seen, wanted);
    if (found == seen) return;
    seen = found;
  }
}

/// Shared memory has atomic additions of 32 bits only.
__device__ __forceinline__ void add_in_halves(uint64_t* total, uint64_t term) {
  auto* halves = reinterpret_cast<uint32_t*>(total);
  const auto low = static_cast<uint32_t>(term);
  const uint32_t high = (term >> 32) + (atomicAdd(halves, low) + low < low);
  if (high != 0) atomicAdd(halves + 1, high);
}

/// Atomics on one address take turns, so each block first collects some slots in shared memory.
/// A place there goes to the first slot that asks for it, which is likely a popular one.
template <class Op, class Stored, class Out>
__global__ __launch_bounds__(kAtomicThreads,
                             4) void join_atomically(const __grid_constant__ AtomicArgs args) {
  using State = typename Op::State;
  constexpr bool kAdds = std::is_same_v<Op, Sum<uint64_t>>;
  constexpr uint32_t kPlaces = 2048, kFree = ~0U;
  __shared__ uint32_t owners[kPlaces];
  __shared__ State states[kPlaces];
  const auto state_of = [&](Stored x) {
    return Op::load(convert<typename Op::Value>(x), args.settings);
  };
  const auto join_to_slot = [&](uint32_t slot, State state) {
    auto* to = reinterpret_cast<Stored*>(args.output + args.slots.offset(slot));
    if constexpr (kAdds) {
      atomicAdd(reinterpret_cast<AtomicWord<Stored>*>(to), static_cast<AtomicWord<Stored>>(state));
    } else {
      change_atomically(to, [&](Stored old) {
        return Op::template finish<Out>(Op::join(state_of(old), state), args.settings);
      });
    }
  };

  for (int place = threadIdx.x; place < kPlaces; place += kAtomicThreads) {
    owners[place] = kFree;
    states[place] = Op::identity();
  }
  begin_pass(Sync::first);
  if (args.verdict != nullptr && *args.verdict != 0) return;
  __syncthreads();
  const Index& index = args.index;
  for (uint32_t position = blockIdx.x * kAtomicThreads + threadIdx.x; position < index.count;
       position += gridDim.x * kAtomicThreads) {
    const Stored source =
        *reinterpret_cast<const Stored*>(args.source + args.positions.offset(position));
    const int64_t entry = index.at(position);
    if (static_cast<uint64_t>(entry) >= index.size)
      __assertfail("index out of bounds", "samebits", __LINE__, __func__, 1);
    const uint32_t slot = index.is_one_line() ? entry : index.slot(position, entry);
    const uint32_t place = slot % kPlaces;
    uint32_t owner = static_cast<volatile uint32_t*>(owners)[place];
    if (owner == kFree) owner = atomicCAS(owners + place, kFree, slot);
    const State state = state_of(source);
    if (owner != kFree && owner != slot) {
      join_to_slot(slot, state);
    } else if constexpr (kAdds) {
      add_in_halves(states + place, state);
    } else {
      change_atomically(states + place, [&](State old) { return Op::join(old, state); });
    }
  }
  __syncthreads();
  for (int place = threadIdx.x; place < kPlaces; place += kAtomicThreads) {
    if (owners[place] != kFree) join_to_slot(owners[place], states[place]);
  }
}

}  // namespace samebits::detail::cuda
