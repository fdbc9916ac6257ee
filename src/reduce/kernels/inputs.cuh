// What the row and column kernels fold: the elements of one array, or a map of several.
//
// An input stands for the operands of one pack of outputs. `load` takes N packs along the reduced
// axes, `step` apart from the pack `first` on.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/maps.hpp"
#include "reduce/kernels/args.hpp"

namespace samebits::detail::cuda {

template <class Loader>
class PlainInput : public Loader {
 public:
  using Args = KernelArgs;

  __device__ __forceinline__ PlainInput(const Args& args, int64_t output)
      : start_(args.source.data + args.kept.offset(output)) {}

  template <bool AlongRow, int N>
  __device__ __forceinline__ void load(const Args& args, int64_t first, int step, int live,
                                       typename Loader::Items (&packs)[N]) const {
    const char* at[N];
    if constexpr (AlongRow && !Loader::kWholePacks) {
      // A misaligned row is one line, so all its packs are misaligned alike.
#pragma unroll
      for (int i = 0; i < N; ++i) at[i] = start_ + first * kPackBytes + i * step * kPackBytes;
    } else {
      args.reduced.addresses(start_, first, step, at);
    }
    Loader::load(args.source, at, live, packs);
  }

 private:
  const char* start_;
};

/// One pack of a map's operand, whose elements the map takes as `Taken`.
template <int Number, class Loader_, class Taken>
struct OperandPack {
  using Loader = Loader_;
  static constexpr int kNumber = Number;
  typename Loader::Items items;

  __device__ __forceinline__ Taken element(int i) const { return convert<Taken>(items[i]); }
};

template <class Op, class Map, int Width, class... Operands>
class MappedInput : public InputLoader<Op, Width> {
 public:
  using Args = MappedArgs;

  struct Items : Operands... {
    __device__ __forceinline__ typename Op::Value operator[](int i) const {
      return Map::apply(Operands::element(i)...);
    }
  };

  __device__ __forceinline__ MappedInput(const Args& args, int64_t output)
      : starts_{(of<Operands>(args).source.data + of<Operands>(args).kept.offset(output))...} {}

  template <bool AlongRow, int N>
  __device__ __forceinline__ void load(const Args& args, int64_t first, int step, int live,
                                       Items (&packs)[N]) const {
    (load_operand<Operands>(args, first, step, live, packs), ...);
  }

 private:
  // The struct that has the operand's `source`, `kept` and `reduced`.
  template <class Operand>
  static __device__ __forceinline__ const auto& of(const Args& args) {
    if constexpr (Operand::kNumber == 0) {
      return args;
    } else {
      return args.others[Operand::kNumber - 1];
    }
  }

  template <class Operand, int N>
  __device__ __forceinline__ void load_operand(const Args& args, int64_t first, int step, int live,
                                               Items (&packs)[N]) const {
    const char* at[N];
    of<Operand>(args).reduced.addresses(starts_[Operand::kNumber], first, step, at);
    typename Operand::Loader::Items loaded[N];
    Operand::Loader::load(of<Operand>(args).source, at, live, loaded);
#pragma unroll
    for (int i = 0; i < N; ++i) static_cast<Operand&>(packs[i]).items = loaded[i];
  }

  const char* starts_[sizeof...(Operands)];
};

}  // namespace samebits::detail::cuda
