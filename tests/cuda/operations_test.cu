// Every named operation on every type, and special values. This file is built with
// --use_fast_math, which must not change a bit.
#include <numeric>

#include "harness.cuh"

namespace harness {

using namespace samebits;

template <int Threads, class Op, class T>
void check_block(const std::vector<T>& values, int valid = Threads) {
  const T wanted = expected<Op>(values, 0, valid);
  const auto call = [] __device__(const T* in, T* out, int rank, int valid) {
    __shared__ BlockScratch<T, Threads> scratch;
    out[rank] = block_reduce<Threads>(in[rank], Op{}, scratch, valid);
  };
  check(values, {Threads, valid}, Threads, call, [&](int) { return wanted; });
}

template <class T, class... Ops>
void check_operations() {
  for (const int valid : {1, 40, 200}) (check_block<200, Ops>(sample<T, Ops>(200), valid), ...);
}

template <class... Ts>
void check_integers() {
  (check_operations<Ts, Sum, Prod, Min, Max, BitAnd, BitOr, BitXor>(), ...);
}

TEST_F(Gpu, EveryOperationOnEveryInteger) {
  check_integers<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                 std::uint32_t, std::int64_t, unsigned long long>();
}

void check_bool() {
  for (const int valid : {17, 18}) {
    std::vector<char> flags(200);
    flags[17] = 1;
    const auto call = [] __device__(const char* in, char* out, int rank, int valid) {
      out[rank] =
          warp_reduce(in[rank] != 0, BitOr{}, valid) + 2 * warp_reduce(in[rank] == 0, Min{}, valid);
    };
    check(flags, {32, valid}, 32, call, [&](int) -> char { return valid == 18 ? 1 : 2; });
  }
}

TEST_F(Gpu, BoolHasAnyAndAll) { check_bool(); }

template <class T>
void check_real() {
  check_operations<T, Sum, Prod, Min, Max>();
  const double tiny = std::is_same_v<T, __half> ? 0x1p-24 : sizeof(T) == 8 ? 0x1p-1070 : 0x1p-131;
  const double special[] = {0.0, -0.0, INFINITY, -INFINITY, -NAN, 1, tiny, -2 * tiny};
  for (const double most : special) {
    for (const double one : special) {
      for (const int place : {0, 197}) {
        std::vector<T> values(200, T(most));
        values[place] = T(one);
        check_block<200, Sum>(values);
        check_block<200, Prod>(values);
        check_block<200, Min>(values);
        check_block<200, Max>(values);
      }
    }
  }
}

TEST_F(Gpu, EveryOperationOnEveryRealAndItsSpecialValues) {
  check_real<__half>();
  check_real<__nv_bfloat16>();
  check_real<float>();
  check_real<double>();
}

void check_no_fusion() {
  const auto values = sample<float, Sum>(32);
  std::vector<float> squares;
  for (const float value : values) squares.push_back(value * value);
  const auto call = [] __device__(const float* in, float* out, int rank, int) {
    out[rank] = warp_reduce<2>(in[rank] * in[rank], Sum{});
  };
  check(values, {32}, 32, call, [&](int lane) { return expected<Sum>(squares, lane & -2, 2); });
}

TEST_F(Gpu, TheCallersProductIsNotFusedIntoTheSum) { check_no_fusion(); }

struct Ranked {
  int key;
  int rank;
  __device__ bool operator<(Ranked other) const { return key < other.key; }
};

void check_structs() {
  const auto call = [] __device__(const int*, int* out, int rank, int) {
    const Ranked mine{rank % 5, rank};
    const int bias = 1000;
    const auto biased = [bias](int a, int b) { return a + b + bias; };
    out[rank] = 100 * warp_reduce(mine, Max{}).rank + warp_reduce(mine, Min{}).rank +
                warp_reduce(0, biased);
  };
  check(std::vector<int>(1), {32}, 32, call, [](int) { return 31'400; });
}

TEST_F(Gpu, StructsKeepTheFirstOfEqualsAndLambdasKeepTheirState) { check_structs(); }

void check_operations_called_directly() {
  const auto call = [] __device__(const __half* in, __half* out, int, int) {
    out[0] = Max{}(in[0], in[1]);
    out[1] = Min{}(in[1], in[0]);
    out[2] = __half(__hisnan(Max{}(in[0], in[2])) ? 1.0F : 0.0F);
    const auto wide = warp_reduce<1>(Sum{}(__int128{1} << 100, __int128{1} << 100), Sum{});
    out[3] = __half(static_cast<float>(static_cast<int>(wide >> 100)));
  };
  const float wanted[] = {0.0F, -0.0F, 1, 2};
  check(std::vector<__half>{-0.0F, 0.0F, NAN}, {1}, 4, call,
        [&](int i) { return __half(wanted[i]); });
}

TEST_F(Gpu, OperationsKeepTheirRulesWhenCalledDirectly) { check_operations_called_directly(); }

void check_known_faults() {
  std::vector<int> counting(97);
  std::iota(counting.begin(), counting.end(), 0);
  const auto sum_of_48 = [] __device__(const int* in, int* out, int rank, int) {
    __shared__ BlockScratch<int, 48> scratch;
    out[rank] = block_reduce<48>(in[rank + 1], Sum{}, scratch);
  };
  check(counting, {48}, 48, sum_of_48, [](int) { return 1176; });

  const auto column_maxima = [] __device__(const int* in, int* out, int rank, int) {
    __shared__ InterleavedScratch<int, 96, 3> scratch;
    out[rank] = block_reduce_interleaved<96, 3>(in[rank], Max{}, scratch);
  };
  check(counting, {dim3(3, 32)}, 96, column_maxima, [](int rank) { return 93 + rank % 3; });

  const auto wide_sum = [] __device__(const long long*, long long* out, int lane, int) {
    out[lane] = warp_reduce(lane == 5 ? 1LL << 40 : 0, Sum{});
  };
  check(std::vector<long long>(1), {32}, 32, wide_sum, [](int) { return 1LL << 40; });

  const auto past_float = [] __device__(const int*, int* out, int lane, int) {
    out[lane] = warp_reduce(lane == 5 ? 16'777'217 : 16'777'216, Max{});
  };
  check(counting, {32}, 32, past_float, [](int) { return 16'777'217; });

  const auto of_nothing = [] __device__(const float*, float* out, int rank, int valid) {
    __shared__ BlockScratch<float, 48> scratch;
    out[rank] = block_reduce<48>(5.0F, Min{}, scratch, valid);
  };
  for (const int valid : {0, -40}) {
    check(std::vector<float>(1), {48, valid}, 48, of_nothing, [](int) { return INFINITY; });
  }
}

TEST_F(Gpu, InputsThatOtherLibrariesHaveGotWrong) { check_known_faults(); }

}  // namespace harness
