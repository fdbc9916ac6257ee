// The warp reductions, in groups of every kind.
#include <algorithm>
#include <numeric>

#include "harness.cuh"

namespace harness {

using namespace samebits;

template <class T, class Op, int Width, int N, int Stride>
void check_warp() {
  constexpr int kThreads = 64;
  const auto values = sample<T, Op>(kThreads * N);
  const auto start = [](int rank) { return rank - rank % 32 % Width; };
  // The lanes left over at the end of a warp are a shorter group.
  const auto lanes = [&](int rank) { return std::min(Width, 32 - start(rank) % 32); };

  // Bit g of `callers` says whether group g calls. The others wait, so each must stand alone.
  const auto some = [] __device__(const T* in, T* out, int rank, int callers) {
    out[rank] = in[rank];
    if (callers >> (rank % 32 / Width) & 1) out[rank] = warp_reduce<Width>(in[rank], Op{});
    __syncwarp();
  };
  for (const int callers : {~0, 1, ~1, 0x55555555, ~0x55555555}) {
    check(values, {kThreads, callers}, kThreads, some, [&](int i) {
      return callers >> (i % 32 / Width) & 1 ? expected<Op>(values, start(i), lanes(i)) : values[i];
    });
  }
  // A block that ends with its first group, or with its last whole one.
  for (const int threads : {Width, 32 / Width * Width}) {
    check(values, {dim3(threads), ~0}, threads, some,
          [&](int i) { return expected<Op>(values, start(i), Width); });
  }

  const auto items = [] __device__(const T* in, T* out, int rank, int valid) {
    out[rank] =
        warp_reduce_items<Width>(reinterpret_cast<const T(&)[4]>(in[rank * 4]), Op{}, valid);
  };
  const auto sequence = sample<T, Op>(kThreads * 4);
  for (const int valid : valid_counts(Width * 4)) {
    check(sequence, {kThreads, valid}, kThreads, items, [&](int i) {
      return expected<Op>(sequence, start(i) * 4, std::min(valid, lanes(i) * 4));
    });
  }

  const auto batch = [] __device__(const T* in, T* out, int rank, int valid) {
    for (int i = 0; i < N; ++i) out[rank * N + i] = in[rank * N + i];
    warp_reduce_batch<Width>(reinterpret_cast<T(&)[N]>(out[rank * N]), Op{}, valid);
  };
  for (const int valid : valid_counts(Width)) {
    check(values, {kThreads, valid}, kThreads * N, batch, [&](int i) {
      return expected<Op>(values, start(i / N) * N + i % N, std::min(valid, lanes(i / N)), N);
    });
  }

  const auto interleaved = [] __device__(const T* in, T* out, int rank, int valid) {
    out[rank] = warp_reduce_interleaved<Stride, Width>(in[rank], Op{}, valid);
  };
  for (const int valid : valid_counts(Width, Stride)) {
    check(values, {kThreads, valid}, kThreads, interleaved, [&](int i) {
      const int column = (i - start(i)) % Stride;
      const int rows = (std::min(valid, lanes(i)) - column + Stride - 1) / Stride;
      return expected<Op>(values, start(i) + column, rows, Stride);
    });
  }
}

TEST_F(Gpu, WholeWarps) {
  FOR_EACH_JOIN(check_warp, 32, 8, 3);
  FOR_EACH_JOIN(check_warp, 32, 5, 4);
}

TEST_F(Gpu, SeveralGroupsInAWarp) {
  FOR_EACH_JOIN(check_warp, 1, 2, 1);
  FOR_EACH_JOIN(check_warp, 4, 6, 2);
  FOR_EACH_JOIN(check_warp, 16, 3, 5);
}

TEST_F(Gpu, WidthsThatAreNoPowerOfTwo) {
  FOR_EACH_JOIN(check_warp, 7, 2, 5);
  FOR_EACH_JOIN(check_warp, 23, 4, 4);
}

void check_groups_of_six() {
  std::vector<int> values(32);
  std::iota(values.begin(), values.end(), 0);
  const int sums[] = {15, 51, 87, 123, 159, 61};
  const auto sum = [] __device__(const int* in, int* out, int rank, int) {
    out[rank] = warp_reduce<6>(in[rank], Sum{});
  };
  for (const int threads : {30, 32}) {
    check(values, {dim3(threads)}, threads, sum, [&](int i) { return sums[i / 6]; });
  }
}

TEST_F(Gpu, FiveGroupsOfSixAndTwoLanesLeftOver) { check_groups_of_six(); }

}  // namespace harness
