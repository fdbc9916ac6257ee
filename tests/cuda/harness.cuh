// Runs a device lambda in every thread of one launch, and computes on the host what it should get.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>
#include <samebits/block.cuh>
#include <vector>

namespace harness {

class Gpu : public testing::Test {
  void SetUp() override {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) GTEST_SKIP() << "no CUDA GPU";
  }
};

/// An odd size, and no default constructor.
struct Trace {
  __host__ __device__ explicit Trace(std::uint64_t bits)
      : part{std::uint16_t(bits), std::uint16_t(bits >> 16), std::uint16_t(bits >> 32)} {}
  __host__ __device__ std::uint64_t bits() const {
    return part[0] | std::uint64_t{part[1]} << 16 | std::uint64_t{part[2]} << 32;
  }
  std::uint16_t part[3];
};

/// Neither commutative nor associative, so only the very same tree gives the same result.
struct Hash {
  __host__ __device__ Trace operator()(const Trace& a, const Trace& b) const {
    return Trace((a.bits() * 0x9E3779B97F4A7C15 + b.bits() * 0xC2B2AE3D27D4EB4F) >> 16);
  }
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

template <class T, class Op>
std::vector<T> sample(int count, unsigned seed = 0) {
  std::mt19937_64 random(seed + count);
  std::normal_distribution<double> normal;
  std::vector<T> values;
  for (int i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<T, Trace>) {
      values.emplace_back(random());
    } else if constexpr (std::is_integral_v<T>) {
      // Sparse bits, so that a long AND or OR still has both zeros and ones.
      const std::uint64_t bit = i % 64 == 17 ? std::uint64_t{1} << random() % (8 * sizeof(T)) : 0;
      values.push_back(std::is_same_v<Op, samebits::BitOr>    ? bit
                       : std::is_same_v<Op, samebits::BitAnd> ? ~bit
                                                              : random() | 1);
    } else if constexpr (std::is_same_v<Op, samebits::Prod>) {
      values.push_back(T(std::exp(normal(random) / 16)));
    } else {
      values.push_back(T(std::ldexp(normal(random), static_cast<int>(random() % 12) - 8)));
    }
  }
  return values;
}

// The contract's operations, apart from the header's.
template <class Op, class T>
T host_join(T a, T b) {
  if constexpr (std::is_same_v<Op, Hash>) {
    return Hash{}(a, b);
  } else if constexpr (std::is_same_v<Op, samebits::Min> || std::is_same_v<Op, samebits::Max>) {
    if (a != a || b != b) return a + b;
    const bool a_is_less = a < b || (a == b && std::signbit(static_cast<double>(a)));
    return a_is_less == std::is_same_v<Op, samebits::Min> ? a : b;
  } else if constexpr (std::is_integral_v<T>) {
    const std::uint64_t x = a;
    const std::uint64_t y = b;
    if (std::is_same_v<Op, samebits::Sum>) return x + y;
    if (std::is_same_v<Op, samebits::Prod>) return x * y;
    return std::is_same_v<Op, samebits::BitAnd>  ? x & y
           : std::is_same_v<Op, samebits::BitOr> ? x | y
                                                 : x ^ y;
  } else {
    return std::is_same_v<Op, samebits::Sum> ? a + b : a * b;
  }
}

/// The reduction of `count` values from `first` on, `stride` apart.
template <class Op, class T>
T expected(const std::vector<T>& values, int first, int count, int stride = 1) {
  using Wide = std::conditional_t<kIsHalf<T>, float, T>;
  std::vector<Wide> level;
  for (int i = 0; i < count; ++i) level.push_back(Wide(values[first + i * stride]));
  while (level.size() > 1) {
    std::vector<Wide> next;
    for (std::size_t i = 0; i < level.size(); i += 2) {
      next.push_back(i + 1 < level.size() ? host_join<Op>(level[i], level[i + 1]) : level[i]);
    }
    level = next;
  }
  Wide total = level[0];
  if constexpr (std::is_floating_point_v<Wide>) {
    if (std::is_same_v<Op, samebits::Sum>) total += 0;
    if constexpr (std::is_same_v<T, __half>) {
      if (total != total) return __half_raw{0x7E00};
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      if (total != total) return __nv_bfloat16_raw{0x7FC0};
    } else if (total != total) {
      return NAN;
    }
  }
  return T(total);
}

template <class T, class Call>
__global__ __launch_bounds__(1024) void apply(const T* in, T* out, int argument, Call call) {
  const int threads = blockDim.x * blockDim.y * blockDim.z;
  const int rank = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  call(in, out, blockIdx.x * threads + rank, argument);
}

struct Launch {
  dim3 block;
  int argument = 0;
  int cluster = 0;  // blocks, if it is one
};

/// `call(in, out, rank, argument)` runs in each thread. Then `out[i]` must have the bits of
/// `expect(i)` for each i below `outputs`.
template <class T, class Call, class Expect>
void check(const std::vector<T>& values, Launch launch, int outputs, Call call, Expect expect) {
  const std::size_t count = values.size();
  T* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, (count + outputs) * sizeof(T)), cudaSuccess);
  cudaMemcpy(memory, values.data(), count * sizeof(T), cudaMemcpyDefault);
  cudaMemset(memory + count, 0xAB, outputs * sizeof(T));
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {unsigned(launch.cluster), 1, 1};
  const cudaLaunchConfig_t config{
      dim3(std::max(launch.cluster, 1)), launch.block, 0, nullptr, &cluster, launch.cluster > 0};
  if (launch.cluster > 8) {
    cudaFuncSetAttribute(apply<T, Call>, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  }
  ASSERT_EQ(
      cudaLaunchKernelEx(&config, apply<T, Call>, memory, memory + count, launch.argument, call),
      cudaSuccess);
  std::vector<T> results(outputs, values[0]);
  ASSERT_EQ(cudaMemcpy(results.data(), memory + count, outputs * sizeof(T), cudaMemcpyDefault),
            cudaSuccess);
  cudaFree(memory);
  for (int i = 0; i < outputs; ++i) {
    const T wanted = expect(i);
    ASSERT_EQ(std::memcmp(&results[i], &wanted, sizeof(T)), 0)
        << "output " << i << " with argument " << launch.argument << " of " << typeid(Call).name();
  }
}

/// Counts of valid threads or items: both ends, and either side of warp boundaries.
inline std::vector<int> valid_counts(int most, int least = 1) {
  std::vector<int> counts{least, most};
  for (const int count : {2, 3, 7, 31, 32, 33, 64, 65, 100, 129, 513, most - 1}) {
    if (count > least && count < most) counts.push_back(count);
  }
  return counts;
}

/// One type for each way of joining: shuffles, the warp instruction, and a plain functor.
#define FOR_EACH_JOIN(function, ...)             \
  function<float, samebits::Sum, __VA_ARGS__>(); \
  function<short, samebits::Min, __VA_ARGS__>(); \
  function<harness::Trace, harness::Hash, __VA_ARGS__>()

}  // namespace harness
