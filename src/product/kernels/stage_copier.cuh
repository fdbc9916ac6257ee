// Threads copy an operand into the stages, from any strides and alignment. A copier's `start`
// begins the loads of a stage. `finish` comes after the work that hides them, and `settle` once the
// asynchronous copies have arrived.
//
// Positions past the end of k become zeros, which leave a chain as it is. Past the end of the edge
// a stage may hold anything, since those outputs are never written.
#pragma once

#include "product/kernels/tasks.cuh"
#include "runtime/kernels/async_copy.cuh"

namespace samebits::detail::cuda {

/// One operand's part of a stage.
template <class T, int Edge, int Depth, bool AlongK>
struct StagedOperand {
  using Element = T;
  static constexpr int kEdge = Edge, kDepth = Depth;
  static constexpr bool kAlongK = AlongK;
  static constexpr int kPitch = PaddedLines(Edge, Depth, AlongK, sizeof(T)).pitch;
  static constexpr int kBytes = PaddedLines(Edge, Depth, AlongK, sizeof(T)).bytes();

  static __device__ __forceinline__ int offset(int edge, int k) {
    return (AlongK ? edge : k) * kPitch + (AlongK ? k : edge) * int{sizeof(T)};
  }
};

/// The part of an operand that a task needs: `edge` rows or columns, from `first` on.
struct OperandStrip {
  const ProductOperand& operand;
  int64_t batch_offset, first;
  int edge;
};

/// Deals a stage out to threads, in copies of `Width` elements. `AlongK` is how the lines run in
/// global memory.
template <class Staged, bool AlongK, int Width, int Threads>
class CopyPlaces {
  static constexpr int kSize = sizeof(typename Staged::Element);
  static constexpr int kLines = AlongK ? Staged::kEdge : Staged::kDepth;
  static constexpr int kLineLength = AlongK ? Staged::kDepth : Staged::kEdge;
  // The threads cover `kLinesAtOnce` lines by `kLengthAtOnce` elements, and then move on.
  static constexpr int kLengthAtOnce =
      kLineLength < Threads * Width ? kLineLength : Threads * Width;
  static constexpr int kLinesAtOnce = Threads * Width / kLengthAtOnce;
  static constexpr int kMovesAlong = kLineLength / kLengthAtOnce;

 public:
  __device__ CopyPlaces(const OperandStrip& strip, uint32_t thread)
      : edge_stride_(!AlongK && Width > 1 ? kSize : strip.operand.edge_stride),
        depth_stride_(AlongK && Width > 1 ? kSize : strip.operand.depth_stride),
        corner_(strip.operand.data + strip.batch_offset + strip.first * edge_stride_),
        edge_(strip.edge),
        thread_(thread) {}

  /// The next stage starts at the position `k`.
  __device__ void seek(int64_t k) {
    next_ = corner_ + own_edge() * edge_stride_ + (k + own_k()) * depth_stride_;
  }

  __device__ void finish(char* /*stage*/) const {}
  __device__ void settle(char* /*stage*/) const {}

 protected:
  static constexpr int kCopies = ceil_div(kLines, kLinesAtOnce) * kMovesAlong;

  struct Copy {
    int number;
    const char* from;
    char* to;
    /// How much of the edge and of the stage's depth is left from its first element on.
    int edge_left, depth_left;
  };

  template <class Visit>
  __device__ __forceinline__ void for_each_copy(char* stage, int64_t left, Visit visit) const {
    if (kLinesAtOnce > kLines && own_line() >= kLines) return;
    char* first = stage + Staged::offset(own_edge(), own_k());
    const int edge_left = edge_ - own_edge(),
              depth_left = clamp_count(left, Staged::kDepth) - own_k();
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const int line = i / kMovesAlong * kLinesAtOnce, element = i % kMovesAlong * kLengthAtOnce;
      const int edge = AlongK ? line : element, k = AlongK ? element : line;
      visit(Copy{i, next_ + edge * edge_stride_ + k * depth_stride_,
                 first + Staged::offset(edge, k), edge_left - edge, depth_left - k});
    }
  }

  __device__ void advance() { next_ += Staged::kDepth * depth_stride_; }
  __device__ int edge() const { return edge_; }
  __device__ bool ends_its_line() const { return own_element() == kLineLength - Width; }

 private:
  __device__ int own_line() const { return thread_ * Width / kLengthAtOnce; }
  __device__ int own_element() const { return thread_ * Width % kLengthAtOnce; }
  __device__ int own_edge() const { return AlongK ? own_line() : own_element(); }
  __device__ int own_k() const { return AlongK ? own_element() : own_line(); }

  int64_t edge_stride_, depth_stride_;
  const char* corner_;
  const char* next_;
  int edge_;
  uint32_t thread_;
};

/// For copies of 4, 8 or 16 aligned bytes, which run by themselves.
template <class Staged, bool AlongK, int Bytes, int Threads,
          int Width = Bytes / sizeof(typename Staged::Element)>
class AsyncCopier : public CopyPlaces<Staged, AlongK, Width, Threads> {
  // Copies into padded lines ask for many sectors twice. Tensor cores need their operands fast
  // enough to notice, so there the L1 cache serves the second request.
  static constexpr bool kBypassesL1 = Bytes == kPackBytes && !kIsHalf<typename Staged::Element>;

 public:
  using CopyPlaces<Staged, AlongK, Width, Threads>::CopyPlaces;

  /// `left` positions of the leaf are left from this stage on, and at least one.
  __device__ __forceinline__ void start(char* stage, int64_t left) {
    // Most stages need no zeros, and their copies are far cheaper.
    if (left >= Staged::kDepth && (AlongK || this->edge() % Width == 0)) {
      this->for_each_copy(stage, Staged::kDepth, [](const auto& copy) {
        if (copy.edge_left > 0) copy_async<Bytes, kBypassesL1>(copy.to, copy.from);
      });
    } else {
      this->for_each_copy(stage, left, [](const auto& copy) {
        const int count = min(AlongK ? copy.depth_left : copy.edge_left, Width);
        const int bytes = copy.depth_left > 0 ? count * (Bytes / Width) : 0;
        if (copy.edge_left > 0) copy_async_padded<Bytes>(copy.to, copy.from, bytes);
      });
    }
    this->advance();
  }
};

/// For single elements that have under 4 bytes or lie off their alignment. They wait in registers.
template <class Staged, bool AlongK, bool IsAligned, int Threads>
class ElementCopier : public CopyPlaces<Staged, AlongK, 1, Threads> {
  using Places = CopyPlaces<Staged, AlongK, 1, Threads>;
  using T = typename Staged::Element;

 public:
  using Places::Places;

  __device__ __forceinline__ void start(char* stage, int64_t left) {
    this->for_each_copy(stage, left, [&](const auto& copy) {
      const bool is_inside = copy.edge_left > 0 && copy.depth_left > 0;
      held_[copy.number] = is_inside ? load_element<T, IsAligned>(copy.from) : T{};
    });
    this->advance();
  }
  __device__ __forceinline__ void finish(char* stage) const {
    this->for_each_copy(stage, Staged::kDepth, [&](const auto& copy) {
      *reinterpret_cast<T*>(copy.to) = held_[copy.number];
    });
  }

 private:
  T held_[Places::kCopies];
};

/// For contiguous lines of 16-bit elements that start at any even address. It copies the aligned
/// packs that cover a line, the last into the line's padding, and then shifts the line into place.
/// It may touch up to 14 bytes before a line, but nothing past its end.
template <class Staged, bool AlongK, int Threads>
class ShiftingCopier : public CopyPlaces<Staged, AlongK, kPackBytes / 2, Threads> {
  static constexpr int kWidth = kPackBytes / 2;
  using Places = CopyPlaces<Staged, AlongK, kWidth, Threads>;
  using Words = Pack<uint32_t, 4>;
  static_assert((AlongK ? Staged::kDepth : Staged::kEdge) <= kWarpSize * kWidth &&
                    Staged::kDepth * Staged::kEdge >= kWarpSize * kWidth,
                "one whole warp shifts a line");

 public:
  using Places::Places;

  __device__ __forceinline__ void start(char* stage, int64_t left) {
    const auto copy_packs = [&](int pack) {
      this->for_each_copy(stage, left, [&](const auto& copy) {
        const int shift = shift_of(copy), at = pack * kPackBytes;
        const int to_end = shift + 2 * (AlongK ? copy.depth_left : copy.edge_left) - at;
        const int bytes = AlongK || copy.depth_left > 0 ? max(min(to_end, kPackBytes), 0) : 0;
        if (!AlongK || copy.edge_left > 0)
          copy_async_padded<kPackBytes>(copy.to + at, copy.from - shift + at, bytes);
      });
    };
    if (left >= Staged::kDepth && (AlongK || this->edge() == Staged::kEdge)) {
      this->for_each_copy(stage, Staged::kDepth, [](const auto& copy) {
        if (copy.edge_left > 0) copy_async<kPackBytes, false>(copy.to, copy.from - shift_of(copy));
      });
    } else {
      copy_packs(0);
    }
    if (this->ends_its_line()) copy_packs(1);
    this->advance();  // by a multiple of 16 bytes, so each copy keeps its shift
  }

  __device__ __forceinline__ void settle(char* stage) const {
    Words settled[Places::kCopies];
    __syncwarp();
    this->for_each_copy(stage, Staged::kDepth, [&](const auto& copy) {
      const Words* packs = reinterpret_cast<const Words*>(copy.to);
      if (copy.edge_left > 0) settled[copy.number] = shifted({packs[0], packs[1]}, shift_of(copy));
    });
    __syncwarp();
    this->for_each_copy(stage, Staged::kDepth, [&](const auto& copy) {
      if (copy.edge_left > 0) *reinterpret_cast<Words*>(copy.to) = settled[copy.number];
    });
  }

 private:
  static __device__ int shift_of(const typename Places::Copy& copy) {
    return reinterpret_cast<std::uintptr_t>(copy.from) % kPackBytes;
  }

  // Registers cannot be indexed, so this moves by 8, 4 and 2 bytes in turn.
  static __device__ __forceinline__ Words shifted(const Words (&packs)[2], int bytes) {
    auto words = bit_cast<Pack<uint32_t, 8>>(packs);
    for (int i = 0; i < 6; ++i)
      words.at[i] = select((bytes & 8) != 0, words.at[i + 2], words.at[i]);
    for (int i = 0; i < 5; ++i)
      words.at[i] = select((bytes & 4) != 0, words.at[i + 1], words.at[i]);
    Words result;
    for (int i = 0; i < 4; ++i)
      result.at[i] = __funnelshift_r(words.at[i], words.at[i + 1], 8 * bytes);
    return result;
  }
};

/// `Bytes` is how many aligned bytes a thread can read at once.
template <bool AlongK, int Bytes, bool Shifts>
struct Reads {
  template <class Staged, int Threads, int Size = sizeof(typename Staged::Element)>
  using Copier = std::conditional_t<
      Shifts, ShiftingCopier<Staged, AlongK, Threads>,
      std::conditional_t<(Bytes >= 4), AsyncCopier<Staged, AlongK, Bytes, Threads>,
                         ElementCopier<Staged, AlongK, Bytes == Size, Threads>>>;
};

}  // namespace samebits::detail::cuda
