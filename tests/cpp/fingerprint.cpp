// Prints a hash of many CPU results. It is the same on every machine: see scripts/test-arm.sh.
#include <cstdio>
#include <vector>

#include "ops/numbers.hpp"
#include "runtime/cpu/instruction_sets.hpp"
#include "samebits/groups.hpp"
#include "samebits/normalize.hpp"
#include "samebits/product.hpp"
#include "samebits/scan.hpp"

using namespace samebits;

namespace {

std::uint64_t hash = 0;

// Runs `call` on a new array, and mixes what it holds into the hash.
template <class Call>
std::vector<char> record(DType dtype, const Dims& shape, Call call) {
  std::vector<char> bytes(contiguous_strides(shape, dtype)[0] * shape[0]);
  call(MutableView(bytes.data(), dtype, shape));
  for (const char byte : bytes)
    hash = (hash + static_cast<unsigned char>(byte) + 1) * 0x9E3779B97F4A7C15;
  return bytes;
}

void record_all(const View& x) {
  for (const int axis : {0, 1}) {
    for (int code = 0; code <= static_cast<int>(Reduction::logsumexp); ++code) {
      const auto reduction = static_cast<Reduction>(code);
      const bool bitwise =
          reduction >= Reduction::bitwise_and && reduction <= Reduction::bitwise_xor;
      if (bitwise || second_dtype(reduction, x.dtype)) continue;
      record(
          result_dtype(reduction, x.dtype), result_shape(x.shape, {axis}),
          [&](const MutableView& out) { reduce(reduction, x, {axis}, out, {.ord = 2.0 + axis}); });
    }
    record(x.dtype, x.shape, [&](const MutableView& out) { softmax(x, axis, out); });
    record(x.dtype, x.shape, [&](const MutableView& out) { log_softmax(x, axis, out); });
    for (const Scan kind : {Scan::cumsum, Scan::cumprod, Scan::logcumsumexp, Scan::cummax})
      record(x.dtype, x.shape, [&](const MutableView& out) { scan(kind, x, axis, out); });
  }
  record(x.dtype, x.shape, [&](const MutableView& out) { rms_norm(x, {}, 0, out); });
  const View transposed(x.data, x.dtype, {x.shape[1], x.shape[0]},
                        {x.byte_strides[1], x.byte_strides[0]}, x.device);
  for (const std::int64_t rows : {std::int64_t{1}, x.shape[0]}) {
    const auto* last_rows =
        static_cast<const char*>(x.data) + (x.shape[0] - rows) * x.byte_strides[0];
    record(detail::accumulator_of(x.dtype), {rows, x.shape[0]}, [&](const MutableView& out) {
      matmul({last_rows, x.dtype, {rows, x.shape[1]}}, transposed, out, {.leaf = 400});
    });
  }
  const std::int64_t offsets[] = {0, 3, x.shape[0]};
  record(x.dtype, {2, x.shape[1]}, [&](const MutableView& out) {
    segment_reduce(GroupReduction::mean, x, 0, {offsets, DType::int64, {3}}, out);
  });
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  const Dims shape{67, 1031};
  std::vector<double> values(shape[0] * shape[1]);
  for (std::uint64_t i = 0; i < values.size(); ++i) {
    values[i] =
        static_cast<double>(static_cast<std::int64_t>(i * i * 0x9E3779B97F4A7C15) >> 11) * 0x1p-51;
  }
  // Infinity, NaN, and numbers that are subnormal in float32 and in float16.
  values[5] = detail::kInfinity<double>;
  values[2000] = detail::kNan<double>;
  std::fill_n(&values[10 * shape[1]], shape[1], 1e-41);
  std::fill_n(&values[11 * shape[1]], shape[1], 1e-6);
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    const auto converted = record(dtype, shape, [&](const MutableView& out) {
      sum({values.data(), DType::float64, shape}, {}, out, {.dtype = dtype});
    });
    record_all({converted.data(), dtype, shape});
  }
  std::fprintf(stderr, "%s\n", detail::cpu::instruction_set().c_str());
  std::printf("%016llx\n", static_cast<unsigned long long>(hash));
}
