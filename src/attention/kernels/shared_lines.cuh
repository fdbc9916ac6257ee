// Lines of an array in shared memory, as the swizzled boxes that wgmma reads, and their copying.
#pragma once

#include "attention/kernels/lanes.cuh"
#include "runtime/kernels/async_copy.cuh"
#include "runtime/kernels/tensor_map.hpp"

namespace samebits::detail::attention {

template <class T, int Count, int Width>
struct SharedLines {
  static constexpr int kCount = Count, kWidth = Width;
  static constexpr int kLineBytes = Width * sizeof(T) % 128 == 0 ? 128 : 64;
  static constexpr int kBoxBytes = kLineBytes * Count, kBoxes = Width * sizeof(T) / kLineBytes;

  char* data;

  static __device__ __forceinline__ int offset(int line, int column) {
    const uint32_t byte = column * sizeof(T);
    return byte / kLineBytes * kBoxBytes +
           Box{kLineBytes, Count}.swizzled(line * kLineBytes + byte % kLineBytes);
  }
  __device__ __forceinline__ uint32_t address(int line, int column) const {
    return shared_address(data) + offset(line, column);
  }
  /// At most a pack of neighbours.
  template <int N>
  __device__ __forceinline__ Pack<T, N> read(int line, int column) const {
    return *reinterpret_cast<const Pack<T, N>*>(data + offset(line, column));
  }

  /// For all copiers. `source(line)` gives the address of a row of `array`, or null for zeros.
  /// Columns from `size` on are zeros too.
  template <class Source>
  __device__ __forceinline__ void fill(const Matrices& array, int size, Source source) const {
    const int first_line = first_line_of_copier(), column = column_of_copier();
    if (array.is_packed) {
      const uint32_t to = address(first_line, column);
#pragma unroll
      for (int later = 0; later < Count; later += kLinesAtOnce) {
        if (Count % kLinesAtOnce != 0 && first_line + later >= Count) break;
        const char* from = source(first_line + later);
#pragma unroll
        for (int box = 0; box < kBoxes; ++box) {
          const bool exists = from != nullptr && (box < kBoxes - 1 || column + box * kInBox < size);
          copy_async_or_clear(to + later * kLineBytes + box * kBoxBytes,
                              from + column * sizeof(T) + box * kLineBytes, exists);
        }
      }
      return;
    }
#pragma unroll 1
    for (int line = first_line; line < Count; line += kLinesAtOnce) {
      const char* from = source(line);
#pragma unroll 1
      for (int first = column; first < Width; first += kInBox) {
        Pack<T, kInPack> pack{};
#pragma unroll
        for (int i = 0; i < kInPack; ++i) {
          if (from != nullptr && first + i < size)
            pack.at[i] = load<T>(from + (first + i) * array.first.column_stride);
        }
        *reinterpret_cast<Pack<T, kInPack>*>(data + offset(line, first)) = pack;
      }
    }
  }

  /// The same, and far cheaper if `is_whole`: then the lines are the rows from `first` on.
  template <class Source>
  __device__ __forceinline__ void fill(const Matrices& array, int size, const char* first,
                                       bool is_whole, Source source) const {
    if (!(is_whole && array.is_packed && Count % kLinesAtOnce == 0))
      return fill(array, size, source);
    const int column = column_of_copier();
    const int64_t stride = array.first.row_stride;
    const uint32_t to = address(first_line_of_copier(), column);
    const char* from = first + first_line_of_copier() * stride + column * sizeof(T);
#pragma unroll
    for (int later = 0; later < Count; later += kLinesAtOnce, from += kLinesAtOnce * stride) {
#pragma unroll
      for (int box = 0; box < kBoxes; ++box) {
        copy_async_or_clear(to + later * kLineBytes + box * kBoxBytes, from + box * kLineBytes,
                            box < kBoxes - 1 || column + box * kInBox < size);
      }
    }
  }

 private:
  // A copier takes the same pack of each box, in some of the lines.
  static constexpr int kInPack = kPackBytes / sizeof(T), kInBox = kLineBytes / sizeof(T);
  static constexpr int kPacksInLine = kLineBytes / kPackBytes,
                       kLinesAtOnce = kCopiers / kPacksInLine;
  static __device__ int first_line_of_copier() { return threadIdx.x % kCopiers / kPacksInLine; }
  static __device__ int column_of_copier() { return threadIdx.x % kPacksInLine * kInPack; }
};

}  // namespace samebits::detail::attention
