// The warp reductions, in groups of every kind.
#include "harness.cuh"

namespace harness {

using namespace samebits;

template <class T, class Op, int Width, int N, int Stride>
void check_warp() {
  // Whole warps of groups, or one group of another width.
  constexpr int kThreads = 32 % Width == 0 ? 64 : Width;
  const auto values = sample<T, Op>(kThreads * N);
  const auto start = [](int rank) { return rank / Width * Width; };

  const auto whole = [] __device__(const T* in, T* out, int rank, int) {
    // Neighbouring groups take different branches, so each must stand alone.
    if (rank / Width % 2 == 0) out[rank] = warp_reduce<Width>(in[rank], Op{});
    __syncwarp();
    if (rank / Width % 2 == 1) out[rank] = warp_reduce<Width>(in[rank], Op{});
  };
  check(values, {kThreads}, kThreads, whole,
        [&](int i) { return expected<Op>(values, start(i), Width); });

  const auto items = [] __device__(const T* in, T* out, int rank, int valid) {
    out[rank] =
        warp_reduce_items<Width>(reinterpret_cast<const T(&)[4]>(in[rank * 4]), Op{}, valid);
  };
  const auto sequence = sample<T, Op>(kThreads * 4);
  for (const int valid : valid_counts(Width * 4)) {
    check(sequence, {kThreads, valid}, kThreads, items,
          [&](int i) { return expected<Op>(sequence, start(i) * 4, valid); });
  }

  const auto batch = [] __device__(const T* in, T* out, int rank, int valid) {
    for (int i = 0; i < N; ++i) out[rank * N + i] = in[rank * N + i];
    warp_reduce_batch<Width>(reinterpret_cast<T(&)[N]>(out[rank * N]), Op{}, valid);
  };
  for (const int valid : valid_counts(Width)) {
    check(values, {kThreads, valid}, kThreads * N, batch,
          [&](int i) { return expected<Op>(values, start(i / N) * N + i % N, valid, N); });
  }

  const auto interleaved = [] __device__(const T* in, T* out, int rank, int valid) {
    out[rank] = warp_reduce_interleaved<Stride, Width>(in[rank], Op{}, valid);
  };
  for (const int valid : valid_counts(Width, Stride)) {
    check(values, {kThreads, valid}, kThreads, interleaved, [&](int i) {
      const int column = i % Width % Stride;
      return expected<Op>(values, start(i) + column, (valid - column + Stride - 1) / Stride,
                          Stride);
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
  FOR_EACH_JOIN(check_warp, 3, 2, 1);
  FOR_EACH_JOIN(check_warp, 23, 4, 4);
}

}  // namespace harness
