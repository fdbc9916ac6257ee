// How the kernels of a sweep read and write their operands. The planner puts all that it knows of
// an operand into its type, so a kernel holds no code for strides of 0 or for other layouts.
#pragma once

#include "ops/formulas/catalog.hpp"
#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "sweep/kernels/args.hpp"

namespace samebits::detail::cuda {

/// A pack: its coordinates, and the range of its lanes that lie inside the array.
template <int Axes>
struct Place {
  int64_t at[Axes];
  int first, end;

  /// Sets the coordinates of `Count` axes from `First` on, from an index that runs over them.
  template <int First, int Count>
  __device__ __forceinline__ void move_to(const SweepArgs<Axes>& args, int64_t index) {
#pragma unroll
    for (int axis = First; axis < First + Count - 1; ++axis) {
      const int64_t outer = args.axes[axis].by_extent.quotient(index);
      at[axis] = index - outer * args.axes[axis].axis.extent;
      index = outer;
    }
    if constexpr (Count > 0) at[First + Count - 1] = index;
  }

  /// For a pack of `Width` lanes at `position`, which may be negative, in a line of `length`.
  template <int Width, bool Ragged, class Index>
  __device__ __forceinline__ void clip(Index position, Index length) {
    first = Ragged && position < 0 ? static_cast<int>(-position) : 0;
    end = Ragged ? clamp_count(length - position, Width) : position < length ? Width : 0;
  }

  __device__ bool is_live() const { return end > first; }
  __device__ bool has(int lane) const { return lane >= first && lane < end; }

  /// `varying` has a bit for each axis along which the operand's stride is not 0.
  __device__ __forceinline__ int64_t offset(const SweepArgs<Axes>& args, int operand,
                                            unsigned varying = ~0U) const {
    int64_t bytes = 0;
#pragma unroll
    for (int axis = 0; axis < Axes; ++axis) {
      if (varying >> axis & 1) bytes += at[axis] * args.axes[axis].axis.strides[operand];
    }
    return bytes;
  }
};

/// Operand number `Number`, and one pack of it. `Varying` is as in Place::offset. For a carried
/// operand it is the number of the result instead.
template <int Number, Access How, class Stored, unsigned Varying, int Width>
class OperandPack {
 public:
  /// Whether it has an element for each position, and so comes from memory and not from a cache.
  template <int Axes>
  static constexpr bool kStreams = How != Access::carried&& How != Access::one_hot&& Varying ==
                                   (1U << Axes) - 1;

  template <class T, int Axes>
  __device__ __forceinline__ void load(const SweepArgs<Axes>& args, const Place<Axes>& place,
                                       const T* results) {
    if constexpr (How == Access::constant) {
      const OperandValue value = args.operands[Number];
      items_[0] = sizeof(T) == 4 ? value.constant32 : value.constant64;
    } else if constexpr (How == Access::carried) {
      items_[0] = results[Varying];
    } else if constexpr (How == Access::one_hot) {
      load_hits(args, place);
    } else if constexpr (How == Access::single) {
      items_[0] = *reinterpret_cast<const Stored*>(address(args, place));
    } else if constexpr (kInWords) {
      const char* from = address(args, place);
      place.end - place.first == Width ? load_words(from) : load_edge(from, place);
    } else {
      each_lane(args, place, [&](char* at, int lane) {
        if constexpr (How == Access::unaligned) memcpy(&items_[lane], at, sizeof(Stored));
        if constexpr (How != Access::unaligned) items_[lane] = *reinterpret_cast<const Stored*>(at);
      });
    }
  }

  template <class T>
  __device__ __forceinline__ T get(int lane) const {
    if constexpr (How == Access::one_hot) {
      return words_[0] >> lane & 1 ? 1 : 0;
    } else if constexpr (kInWords) {
      // Shifting only now lets all of a thread's loads start before the first has arrived.
      Words<Stored, Width> pack;
#pragma unroll
      for (int i = 0; i < kWords; ++i)
        pack.word[i] = kSkewed ? __funnelshift_r(words_[i], words_[i + 1], shift_) : words_[i];
      return convert<T>(pack[lane]);
    } else {
      return convert<T>(items_[How >= Access::packed ? lane : 0]);
    }
  }

  template <class T, int Axes>
  static __device__ __forceinline__ void write(const SweepArgs<Axes>& args,
                                               const Place<Axes>& place, const T (&values)[Width]) {
    if constexpr (How != Access::constant) {
      const Pack<Stored, Width> results = to_results<Stored>(values);
      if (How == Access::packed && place.end - place.first == Width) {
        *reinterpret_cast<Pack<Stored, Width>*>(address(args, place)) = results;
        return;
      }
      each_lane(args, place, [&](char* at, int lane) {
        if constexpr (How == Access::unaligned) store(at, 0, Pack<Stored, 1>{results.at[lane]}, 1);
        if constexpr (How != Access::unaligned) *reinterpret_cast<Stored*>(at) = results.at[lane];
      });
    }
  }

  /// The elements from an aligned pack's start to `line`, a place whose first coordinate is 0.
  template <int Axes>
  static __device__ __forceinline__ int skew(const SweepArgs<Axes>& args, const Place<Axes>& line) {
    const auto start = reinterpret_cast<std::uintptr_t>(address(args, line));
    return How == Access::packed ? start / sizeof(Stored) % Width : 0;
  }

 private:
  static constexpr bool kContiguous = How == Access::packed || How == Access::shifted;
  static constexpr int kWords = Width * sizeof(Stored) / 4;
  static constexpr bool kInWords = kContiguous && kWords > 0;
  static constexpr bool kSkewed = How == Access::shifted && sizeof(Stored) == 2;

  template <int Axes>
  static __device__ __forceinline__ char* address(const SweepArgs<Axes>& args,
                                                  const Place<Axes>& place) {
    char* data = args.operands[Number].data;
    if constexpr (!kContiguous) return data + place.offset(args, Number, Varying);
    return data + place.offset(args, Number, Varying & ~1U) +
           place.at[0] * static_cast<int>(sizeof(Stored));
  }

  template <int Axes, class Visitor>
  static __device__ __forceinline__ void each_lane(const SweepArgs<Axes>& args,
                                                   const Place<Axes>& place, Visitor visitor) {
    char* first = address(args, place);
    const int64_t stride = kContiguous ? sizeof(Stored) : args.axes[0].axis.strides[Number];
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
      if (Width == 1 || place.has(lane)) visitor(first + lane * stride, lane);
    }
  }

  __device__ __forceinline__ void load_words(const char* from) {
    if constexpr (How == Access::packed) {
      const auto pack = *reinterpret_cast<const Pack<uint32_t, kWords>*>(from);
#pragma unroll
      for (int i = 0; i < kWords; ++i) words_[i] = pack.at[i];
    } else {
      // The aligned words that cover the pack. Of the last, only the half inside it is read.
      const unsigned skew = kSkewed ? reinterpret_cast<std::uintptr_t>(from) % 4 : 0;
      const auto* words = reinterpret_cast<const uint32_t*>(from - skew);
#pragma unroll
      for (int i = 0; i < kWords; ++i) words_[i] = words[i];
      words_[kWords] = skew != 0 ? *reinterpret_cast<const std::uint16_t*>(words + kWords) : 0;
      shift_ = 8 * skew;
    }
  }

  template <int Axes>
  __device__ __forceinline__ void load_edge(const char* from, const Place<Axes>& place) {
    Stored items[Width];
#pragma unroll
    for (int lane = 0; lane < Width; ++lane)
      items[lane] = place.has(lane) ? reinterpret_cast<const Stored*>(from)[lane] : Stored{};
    memcpy(words_, items, sizeof items);
    words_[kWords] = shift_ = 0;
  }

  // Either the lanes are rows at one position, or they are positions of one row.
  template <int Axes>
  __device__ __forceinline__ void load_hits(const SweepArgs<Axes>& args, const Place<Axes>& place) {
    const int64_t position = place.offset(args, kPositionsOperand);
    const auto target = [](const char* at) { return *reinterpret_cast<const int64_t*>(at); };
    words_[0] = 0;
    if constexpr (Varying & 1) {
      each_lane(args, place,
                [&](char* at, int lane) { words_[0] |= (target(at) == position) << lane; });
    } else if (const uint64_t lane = target(address(args, place)) - position; lane < Width) {
      words_[0] = 1U << lane;
    }
  }

  // Each kind of access uses only some of these, and the others take no registers.
  Stored items_[Width];
  uint32_t words_[kWords + 1];
  unsigned shift_;
};

/// The inputs of a formula, with one pack of each.
template <class T, class... Operands>
struct Inputs : Operands... {
  /// Loads those that stream, or else the others. A kernel loads the first kind early.
  template <bool Streams, int Axes>
  __device__ __forceinline__ void load(const SweepArgs<Axes>& args, const Place<Axes>& place,
                                       const T* results = nullptr) {
    ((Operands::template kStreams<Axes> == Streams ? Operands::load(args, place, results) : void()),
     ...);
  }
  template <int Axes>
  __device__ __forceinline__ void load_all(const SweepArgs<Axes>& args, const Place<Axes>& place) {
    load<true>(args, place);
    load<false>(args, place);
  }
  __device__ __forceinline__ Numbers<T, sizeof...(Operands)> operator[](
      [[maybe_unused]] int lane) const {
    return {Operands::template get<T>(lane)...};
  }
};

/// A row formula with its operands. It is an operation as far as Join and the folds need one.
template <class Formula, class T, class Loaded, class RowInputs, class... Outputs>
struct RowStage {
  using Packs = Loaded;
  using State = typename Formula::template State<T>;
  using Results = Numbers<T, Formula::kResults>;
  static constexpr bool commutative = true;

  static __device__ State identity() { return Formula::template identity<State>(); }
  static __device__ State join(State a, State b) { return Formula::join(a, b); }
  static __device__ State load(const Loaded& packs, int lane) { return Formula::load(packs[lane]); }

  /// In these, `row` is the place of the row's first element.
  template <int Axes>
  static __device__ __forceinline__ Results finish(const SweepArgs<Axes>& args,
                                                   const Place<Axes>& row, State state) {
    RowInputs inputs;
    inputs.load_all(args, row);
    return finish_row<Formula>(state, inputs[0], args.constants);
  }
  template <int Axes>
  static __device__ __forceinline__ void write(const SweepArgs<Axes>& args, const Place<Axes>& row,
                                               const Results& results) {
    const T* next = results.at;
    (Outputs::write(args, row, Numbers<T, 1>{*next++}.at), ...);
  }
  template <int Axes>
  static __device__ __forceinline__ State* states(const SweepArgs<Axes>& args,
                                                  const Place<Axes>& row) {
    return reinterpret_cast<State*>(args.operands[kStatesOperand].data +
                                    row.offset(args, kStatesOperand));
  }
  /// Keeps the state of a split for `sweep_combine`, or finishes a row that has only one.
  template <int Axes>
  static __device__ __forceinline__ void emit(const SweepArgs<Axes>& args, const Place<Axes>& row,
                                              int64_t split, State state) {
    if (args.keeps_states) {
      states(args, row)[split] = state;
    } else {
      write(args, row, finish(args, row, state));
    }
  }
};

/// An element formula with its operands.
template <class Formula, class T, int Width, class Loaded, class Output>
struct ElementStage {
  template <int Axes>
  static __device__ __forceinline__ int skew(const SweepArgs<Axes>& args, const Place<Axes>& line) {
    return Output::skew(args, line);
  }

  /// Writes the packs at `place_of(0)` and so on.
  template <int Loads, int Axes, class PlaceOf>
  static __device__ __forceinline__ void write(const SweepArgs<Axes>& args, PlaceOf place_of,
                                               const T* results = nullptr) {
    Loaded packs[Loads];
#pragma unroll
    for (int i = 0; i < Loads; ++i) {
      if (const auto place = place_of(i); place.is_live())
        packs[i].template load<true>(args, place);
    }
#pragma unroll
    for (int i = 0; i < Loads; ++i) {
      const auto place = place_of(i);
      if (!place.is_live()) continue;
      packs[i].template load<false>(args, place, results);
      T values[Width];
#pragma unroll
      for (int lane = 0; lane < Width; ++lane) values[lane] = Formula::apply(packs[i][lane]);
      Output::write(args, place, values);
    }
  }
};

}  // namespace samebits::detail::cuda
