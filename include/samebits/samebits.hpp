// The host API. It needs no CUDA header. docs/cpp.md is its manual.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>

#include "samebits/view.hpp"

struct CUstream_st;

namespace samebits {

/// The same type as cudaStream_t.
using Stream = CUstream_st*;

/// docs/formulas.md defines these. Five have two results, and go to `reduce_pair`.
enum class Reduction : std::uint8_t {
  sum,
  nansum,
  mean,
  nanmean,
  prod,
  amax,
  amin,
  aminmax,  // (minimum, maximum)
  argmax,
  argmin,
  max_with_index,  // (value, position)
  min_with_index,  // (value, position)
  any,
  all,
  count_nonzero,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  var,
  std,
  var_mean,  // (variance, mean)
  std_mean,  // (standard deviation, mean)
  vector_norm,
  logsumexp,
  nanprod,
  nanmax,
  nanmin,
  nanargmax,
  nanargmin,
  nanvar,
  nanstd,
};
/// docs/exact.md describes the last.
enum class Order : std::uint8_t { tree, inner_tree, exact };

/// A dtype that the call cannot take. Other bad input throws std::invalid_argument, and an axis
/// that does not exist throws std::out_of_range. Nothing has been written in any of these cases.
struct DTypeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// A failure that the CUDA runtime reported.
struct CudaError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The axes to reduce, in any order. Negative ones count from the end; `{}` reduces none.
class Axes {
 public:
  Axes(std::initializer_list<std::int64_t> axes) : list_(std::in_place, axes) {}
  Axes(const Dims& axes) : list_(axes) {}
  static Axes all() { return Axes(std::nullopt); }
  /// Empty for `all()`.
  const std::optional<Dims>& list() const { return list_; }

 private:
  explicit Axes(std::nullopt_t) {}
  std::optional<Dims> list_;
};

/// A source of device scratch, aligned to 16 bytes and ordered on the stream as cudaMallocAsync's
/// is: `deallocate` is called while the kernels that use the memory are still queued.
class Allocator {
 public:
  virtual ~Allocator() = default;
  virtual void* allocate(std::size_t bytes, Stream stream) = 0;
  virtual void deallocate(void* memory, std::size_t bytes, Stream stream) noexcept = 0;
};

using Scalar = std::variant<std::int64_t, std::uint64_t, double, std::complex<double>>;

struct Options {
  bool keepdims = false;
  /// Each input is converted to this type first.
  std::optional<DType> dtype = std::nullopt;
  Order order = Order::tree;
  Stream stream = nullptr;
  /// Null takes scratch from the library's stream-ordered pool.
  Allocator* allocator = nullptr;
  /// A variance divides by the count less this.
  double correction = 0;
  /// The order of vector_norm.
  double ord = 2;
  /// A bool array that broadcasts to the input's shape. Where it is false, an input counts as
  /// padding in its place. Only `reduce`, `reduce_pair` and `vecdot` take one.
  const View* where = nullptr;
  /// For an exact `partial` of logsumexp: the maximum over all shards. It broadcasts to the result.
  const View* peak = nullptr;
  /// Joins a sum, a product, a maximum or a minimum last, after conversion to the result's dtype.
  std::optional<Scalar> initial = std::nullopt;
};

Dims result_shape(const Dims& shape, const Axes& axes, bool keepdims = false);
DType result_dtype(Reduction reduction, DType input, std::optional<DType> dtype = std::nullopt);

/// Empty for a reduction with one result.
std::optional<DType> second_dtype(Reduction reduction, DType input,
                                  std::optional<DType> dtype = std::nullopt);

/// Reduces `input` into `output`, which has the result's shape and dtype, lies on the same device
/// and shares no byte with it. On a GPU the work is queued on `options.stream`.
void reduce(Reduction reduction, const View& input, const Axes& axes, const MutableView& output,
            const Options& options = {});

/// The same for two results. Outputs that are laid out alike take one pass, and others take two.
void reduce_pair(Reduction reduction, const View& input, const Axes& axes, const MutableView& first,
                 const MutableView& second, const Options& options = {});

/// The sum along `axis` of conj(x) * y, with each product rounded in the accumulator. `axis` names
/// an axis of each operand, and their other axes broadcast. Two dtypes need `options.dtype`.
void vecdot(const View& x, const View& y, std::int64_t axis, const MutableView& output,
            const Options& options = {});
Dims vecdot_shape(const Dims& x, const Dims& y, std::int64_t axis, bool keepdims = false);
DType vecdot_dtype(DType x, DType y, std::optional<DType> dtype = std::nullopt);

/// The sum of x * weights over the sum of the weights, in one pass. Both are real, and the weights
/// broadcast to x. The output may have any real floating-point dtype, in whose accumulator both are
/// read. Of the options it takes `keepdims`, `stream` and `allocator`.
void average(const View& x, const View& weights, const Axes& axes, const MutableView& output,
             const Options& options = {});

/// Describes what `reduce` would run, and runs nothing.
std::string explain(Reduction reduction, const View& input, const Axes& axes,
                    const MutableView& output, const Options& options = {});

inline void sum(const View& in, const Axes& axes, const MutableView& out, const Options& o = {}) {
  reduce(Reduction::sum, in, axes, out, o);
}
inline void nansum(const View& in, const Axes& axes, const MutableView& out,
                   const Options& o = {}) {
  reduce(Reduction::nansum, in, axes, out, o);
}
inline void mean(const View& in, const Axes& axes, const MutableView& out, const Options& o = {}) {
  reduce(Reduction::mean, in, axes, out, o);
}
inline void nanmean(const View& in, const Axes& axes, const MutableView& out,
                    const Options& o = {}) {
  reduce(Reduction::nanmean, in, axes, out, o);
}
inline void prod(const View& in, const Axes& axes, const MutableView& out, const Options& o = {}) {
  reduce(Reduction::prod, in, axes, out, o);
}

/// Whether the library holds the CUDA back end. The machine may still have no GPU.
bool built_with_cuda();

}  // namespace samebits
