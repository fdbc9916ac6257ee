// The block reductions: thread counts, shapes, parts, several values and reuse.
#include "harness.cuh"

namespace harness {

using namespace samebits;

static_assert(std::is_empty_v<BlockScratch<double, 32>>);
static_assert(sizeof(BlockScratch<float, 128>) == 4 * sizeof(float));
static_assert(sizeof(BlockScratch<double, 1000, 8>) == 32 * 8 * sizeof(double));

template <class T, class Op, int Threads>
void check_threads(dim3 block = Threads) {
  const auto values = sample<T, Op>(Threads);
  const auto call = [] __device__(const T* in, T* out, int rank, int valid) {
    __shared__ BlockScratch<T, Threads> scratch;
    out[rank] = valid == Threads ? block_reduce<Threads>(in[rank], Op{}, scratch)
                                 : block_reduce<Threads>(in[rank], Op{}, scratch, valid);
  };
  for (const int valid : valid_counts(Threads)) {
    const T wanted = expected<Op>(values, 0, valid);
    check(values, {block, valid}, Threads, call, [&](int) { return wanted; });
  }
}

template <int... Threads>
void check_thread_counts() {
  ([] { FOR_EACH_JOIN(check_threads, Threads); }(), ...);
}

TEST_F(Gpu, AnyCountOfThreads) {
  check_thread_counts<1, 2, 7, 32, 33, 48, 64, 96, 128, 160, 256, 416, 512, 993, 1000, 1024>();
}

TEST_F(Gpu, BlocksOfTwoAndThreeDimensions) {
  for (const dim3 block : {dim3(10, 100), dim3(10, 10, 10), dim3(1, 25, 40)}) {
    check_threads<Trace, Hash, 1000>(block);
  }
}

template <class T, class Op, int Threads, int N>
void check_items() {
  const auto values = sample<T, Op>(Threads * N);
  const auto call = [] __device__(const T* in, T* out, int rank, int valid) {
    __shared__ BlockScratch<T, Threads> scratch;
    out[rank] = block_reduce_items<Threads>(reinterpret_cast<const T(&)[N]>(in[rank * N]), Op{},
                                            scratch, valid);
  };
  for (const int valid : valid_counts(Threads * N)) {
    const T wanted = expected<Op>(values, 0, valid);
    check(values, {Threads, valid}, Threads, call, [&](int) { return wanted; });
  }
}

TEST_F(Gpu, ConsecutiveItems) {
  FOR_EACH_JOIN(check_items, 20, 2);
  FOR_EACH_JOIN(check_items, 100, 8);
  check_items<__nv_bfloat16, Sum, 256, 8>();
}

template <class T, class Op, int Threads, int N>
void check_batch() {
  const auto values = sample<T, Op>(Threads * N);
  const auto call = [] __device__(const T* in, T* out, int rank, int valid) {
    __shared__ BlockScratch<T, Threads, N> scratch;
    for (int i = 0; i < N; ++i) out[rank * N + i] = in[rank * N + i];
    block_reduce_batch<Threads>(reinterpret_cast<T(&)[N]>(out[rank * N]), Op{}, scratch, valid);
  };
  for (const int valid : valid_counts(Threads)) {
    std::vector<T> wanted;
    for (int i = 0; i < N; ++i) wanted.push_back(expected<Op>(values, i, valid, N));
    check(values, {Threads, valid}, Threads * N, call, [&](int i) { return wanted[i % N]; });
  }
}

TEST_F(Gpu, Batches) {
  FOR_EACH_JOIN(check_batch, 16, 4);
  FOR_EACH_JOIN(check_batch, 65, 2);
  FOR_EACH_JOIN(check_batch, 416, 3);
  FOR_EACH_JOIN(check_batch, 1024, 8);
  check_batch<double, Max, 64, 32>();
  check_batch<__half, Sum, 1000, 5>();
}

template <class T, class Op, int Threads, int Stride>
void check_interleaved() {
  const auto values = sample<T, Op>(Threads);
  const auto call = [] __device__(const T* in, T* out, int rank, int valid) {
    __shared__ InterleavedScratch<T, Threads, Stride> scratch;
    out[rank] = block_reduce_interleaved<Threads, Stride>(in[rank], Op{}, scratch, valid);
  };
  for (const int valid : valid_counts(Threads, Stride)) {
    check(values, {Threads, valid}, Threads, call, [&](int rank) {
      return expected<Op>(values, rank % Stride, (valid - rank % Stride + Stride - 1) / Stride,
                          Stride);
    });
  }
}

TEST_F(Gpu, InterleavedGroups) {
  FOR_EACH_JOIN(check_interleaved, 30, 7);
  FOR_EACH_JOIN(check_interleaved, 100, 3);
  FOR_EACH_JOIN(check_interleaved, 512, 2);
  FOR_EACH_JOIN(check_interleaved, 195, 8);
  FOR_EACH_JOIN(check_interleaved, 1024, 5);
  FOR_EACH_JOIN(check_interleaved, 256, 32);
  FOR_EACH_JOIN(check_interleaved, 500, 48);
}

// Four roles in one block: an idle warp, one warp, and two parts with barriers of their own.
template <class T, class Op, int Last>
void check_parts() {
  const auto values = sample<T, Op>(160 + Last);
  const auto call = [] __device__(const T* in, T* out, int rank, int valid) {
    __shared__ BlockScratch<T, 96> middle;
    __shared__ BlockScratch<T, Last> last;
    out[rank] = rank < 32    ? in[rank]
                : rank < 64  ? block_reduce<32>(in[rank], Op{}, block_part(32, 1))
                : rank < 160 ? block_reduce<96>(in[rank], Op{}, middle, block_part(64, 2, valid))
                             : block_reduce<Last>(in[rank], Op{}, last, block_part(160, 15));
  };
  for (const int valid : valid_counts(96)) {
    check(values, {160 + Last, valid}, 160 + Last, call, [&](int rank) {
      if (rank < 64) return rank < 32 ? values[rank] : expected<Op>(values, 32, 32);
      return rank < 160 ? expected<Op>(values, 64, valid) : expected<Op>(values, 160, Last);
    });
  }
}

TEST_F(Gpu, PartsOfABlock) {
  FOR_EACH_JOIN(check_parts, 256);
  FOR_EACH_JOIN(check_parts, 48);
}

// Each round feeds the next, and one warp dawdles, so a slot written too early would show.
template <bool Alternate>
void check_reuse() {
  constexpr int kRounds = 50;
  auto values = sample<Trace, Hash>(256);
  const auto call = [] __device__(const Trace* in, Trace* out, int rank, int) {
    __shared__ BlockScratch<Trace, 256> scratch[2];
    Trace value = in[rank];
    for (int round = 0; round < kRounds; ++round) {
      if (rank / 32 == round % 8) __nanosleep(500);
      value = Hash{}(value, block_reduce<256>(value, Hash{}, scratch[Alternate ? round % 2 : 0]));
      if (!Alternate) __syncthreads();
    }
    out[rank] = value;
  };
  auto wanted = values;
  for (int round = 0; round < kRounds; ++round) {
    const Trace total = expected<Hash>(wanted, 0, 256);
    for (Trace& value : wanted) value = Hash{}(value, total);
  }
  check(values, {256}, 256, call, [&](int rank) { return wanted[rank]; });
}

TEST_F(Gpu, ScratchIsReusedAfterABarrierOrInTurns) {
  check_reuse<false>();
  check_reuse<true>();
}

template <class T, class Op, int Threads>
void check_cluster() {
  const auto call = [] __device__(const T* in, T* out, int rank, int) {
#if __CUDA_ARCH__ >= 900
    __shared__ ClusterScratch<T, Threads> scratch;
    // Back to back on one scratch.
    for (int i = 0; i < 2; ++i) {
      out[2 * rank + i] = cluster_reduce<Threads>(in[2 * rank + i], Op{}, scratch);
    }
#endif
  };
  for (const int blocks : {1, 2, 3, 8, 16}) {
    const auto values = sample<T, Op>(2 * Threads * blocks);
    const T wanted[] = {expected<Op>(values, 0, Threads * blocks, 2),
                        expected<Op>(values, 1, Threads * blocks, 2)};
    check(values, {Threads, 0, blocks}, 2 * Threads * blocks, call,
          [&](int i) { return wanted[i % 2]; });
  }
}

TEST_F(Gpu, Clusters) {
  int supported = 0;
  cudaDeviceGetAttribute(&supported, cudaDevAttrClusterLaunch, 0);
  if (supported == 0) GTEST_SKIP() << "this GPU has no clusters";
  FOR_EACH_JOIN(check_cluster, 32);
  FOR_EACH_JOIN(check_cluster, 96);
  FOR_EACH_JOIN(check_cluster, 1024);
}

}  // namespace harness
