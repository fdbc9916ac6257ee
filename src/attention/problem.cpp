// Validates a call of attention, and merges its batch axes.
#include "attention/problem.hpp"

#include <bit>
#include <numbers>
#include <vector>

#include "core/array_checks.hpp"

namespace samebits {
namespace detail::attention {
namespace {

// The last three axes of an operand.
enum Last : std::uint8_t { kHeads = 3, kRows = 2, kColumns = 1 };
int64_t extent(const Dims& shape, Last axis) { return shape[shape.size() - axis]; }

Dims batch_of(const Dims& shape) { return {shape.begin(), shape.end() - kHeads}; }

void check_operand_dtypes(const View& query, const View& key, const View& value) {
  if (!is_half(query.dtype) && query.dtype != DType::float32) {
    throw DTypeError(std::string("attention takes float16, bfloat16 and float32, not ") +
                     name_of(query.dtype));
  }
  for (const auto& [dtype, name] : {std::pair{key.dtype, "key"}, {value.dtype, "value"}}) {
    if (dtype == query.dtype) continue;
    throw DTypeError(std::string("query is ") + name_of(query.dtype) + " but " + name + " is " +
                     name_of(dtype) + "; convert one of them");
  }
}

int checked_extent(int64_t count, int64_t most, const char* what) {
  if (count > most) {
    refuse("attention takes at most " + std::to_string(most) + " " + what + ", not " +
           std::to_string(count));
  }
  return static_cast<int>(count);
}

// Collects a call's arrays, and then describes them all by the same merged batch axes.
class ProblemMaker {
 public:
  ProblemMaker(const View& query, const View& key, const View& value,
               const AttentionOptions& options)
      : checks_(query.device) {
    checks_.input(query, "query");
    checks_.input(key, "key");
    checks_.input(value, "value");
    check_operand_dtypes(query, key, value);
    shape_ = attention_shape(query.shape, key.shape, value.shape);
    problem_.dtype = query.dtype;
    problem_.device = query.device;
    take_extents(query.shape, key.shape);
    take_settings(options);
    add(problem_.query, broadcast(query, with_batch_of(shape_, query.shape), "query"));
    add(problem_.key, broadcast(key, with_batch_of(shape_, key.shape), "key"));
    add(problem_.value, broadcast(value, with_batch_of(shape_, value.shape), "value"));
    if (options.mask) add_mask(*options.mask);
    if (options.starts) add_integers(problem_.starts, *options.starts, "starts");
    if (options.lengths) add_integers(problem_.lengths, *options.lengths, "lengths");
  }

  /// An array of the result's shape and dtype, which is read.
  void add_input(Matrices Arrays::*matrices, const View& view, const char* name) {
    checks_.real_input(view, shape_, name);
    if (view.dtype != problem_.dtype) {
      throw DTypeError(std::string(name) + " has the dtype " + name_of(view.dtype) +
                       " but must have " + name_of(problem_.dtype));
    }
    add(problem_.*matrices, view);
  }

  /// `like` gives its last three axes.
  void add_output(Matrices Arrays::*matrices, const View& view, const Dims& like,
                  const char* name) {
    checks_.output(view, with_batch_of(shape_, like), name, problem_.dtype);
    add(problem_.*matrices, view);
  }

  /// A contiguous array with `count` floats for each query.
  void add_floats(float* Arrays::*floats, const MutableView& view, int count, const char* name) {
    checks_.statistic(view, with_last_extent(shape_, count), DType::float32, name);
    if (reinterpret_cast<std::uintptr_t>(view.data) % alignof(float) != 0)
      refuse(name + std::string(" must be aligned"));
    problem_.*floats = static_cast<float*>(view.data);
  }

  const Dims& shape() const { return shape_; }
  int keys() const { return problem_.keys; }

  const Problem& finish() {
    merge_batch_axes();
    const bool by_head = problem_.heads > 1 && problem_.mask.head_stride != 0;
    problem_.mask_varies_by_head = by_head;
    problem_.bundle = by_head ? Divisor32(1) : problem_.group;
    return problem_;
  }

 private:
  // The strides of an array along the batch axes are those of the view's first axes.
  struct Known {
    Matrices* matrices;
    Dims strides;
  };

  void take_extents(const Dims& query, const Dims& key) {
    constexpr int kMostMatrices = 1 << 30;
    const int64_t sequences = checked_count(batch_of(shape_), "the batch");
    problem_.sequences = checked_extent(sequences, kMostMatrices, "sequences");
    problem_.heads = checked_extent(extent(query, kHeads), kMostMatrices, "heads");
    checked_extent(sequences * problem_.heads, kMostMatrices, "heads in a batch");
    problem_.key_heads = static_cast<int>(extent(key, kHeads));
    problem_.queries = checked_extent(extent(query, kRows), kMostPositions, "queries");
    problem_.keys = checked_extent(extent(key, kRows), kMostPositions, "keys");
    problem_.head_size = static_cast<int>(extent(query, kColumns));
    problem_.value_size = static_cast<int>(extent(shape_, kColumns));
    const int64_t group = problem_.heads == 0 ? 1 : problem_.heads / problem_.key_heads;
    checked_extent(group * problem_.queries, kMostMatrices, "queries for one key head");
    problem_.group = Divisor32(group);
    // A cell is at least one word of a warp's votes.
    const int bits = static_cast<int>(std::bit_width<uint32_t>(std::max(problem_.keys - 1, 0)));
    problem_.cells = {std::max(bits - 6, 5)};
  }

  void take_settings(const AttentionOptions& options) {
    if (options.window && *options.window < 1)
      refuse("window must be at least 1, not " + std::to_string(*options.window));
    problem_.back = static_cast<int>(std::min<int64_t>(options.window.value_or(kFar), kFar) - 1);
    problem_.ahead = options.causal ? 0 : problem_.back;
    const double scale = options.scale.value_or(1 / std::sqrt(problem_.head_size));
    if (!is_finite(static_cast<float>(scale)))
      refuse("scale must be a finite float32, not " + std::to_string(scale));
    visit_type(OperandTypes{}, problem_.dtype, [&]<class T>(T) {
      constexpr double kOfBias = std::numbers::log2e / Formula<T>::kRange;
      problem_.scales = {static_cast<float>(scale * kOfBias), static_cast<float>(kOfBias),
                         static_cast<float>(scale)};
      problem_.chunk = Formula<T>::kChunk;
    });
  }

  void add_mask(const View& mask) {
    checks_.input(mask, "mask");
    if (mask.dtype != DType::bool8 && mask.dtype != problem_.dtype &&
        mask.dtype != DType::float32) {
      throw DTypeError(std::string("mask must be bool, float32 or of the operands' dtype, not ") +
                       name_of(mask.dtype));
    }
    const View full = broadcast(mask, with_last_extent(shape_, problem_.keys), "mask");
    if (problem_.keys == 0) return;
    problem_.mask_dtype = mask.dtype;
    add(problem_.mask, full);
  }

  void add_integers(Integers& integers, const View& view, const char* name) {
    checks_.input(view, name);
    if (view.dtype != DType::int32 && view.dtype != DType::int64)
      throw DTypeError(name + std::string(" must be int32 or int64, not ") + name_of(view.dtype));
    integers.is_wide = view.dtype == DType::int64;
    integers.values.first.data = static_cast<char*>(const_cast<void*>(view.data));
    known_.push_back({&integers.values, broadcast(view, batch_of(shape_), name).byte_strides});
  }

  void add(Matrices& matrices, const View& view) {
    const int rank = view.shape.size(), size = size_of(view.dtype);
    const auto stride = [&](int axis) {
      return view.shape[axis] > 1 ? view.byte_strides[axis] : 0;
    };
    matrices.first = {static_cast<char*>(const_cast<void*>(view.data)), stride(rank - kRows),
                      stride(rank - kColumns)};
    matrices.head_stride = stride(rank - kHeads);
    auto bits = reinterpret_cast<std::uintptr_t>(view.data);
    for (int axis = 0; axis < rank - 1; ++axis) bits |= stride(axis);
    matrices.is_aligned = (bits | matrices.first.column_stride) % size == 0;
    matrices.is_packed = matrices.first.column_stride == size &&
                         (bits | extent(view.shape, kColumns) * size) % kPackBytes == 0;
    known_.push_back({&matrices, view.byte_strides});
  }

  void merge_batch_axes() {
    int64_t extents[kMostBatchAxes] = {1, 1, 1, 1};
    int last = -1;
    for (int axis = shape_.size() - kHeads - 1; axis >= 0 && problem_.sequences > 0; --axis) {
      if (shape_[axis] == 1) continue;
      const auto continues = [&](const Known& array) {
        return array.strides[axis] == array.matrices->batch_strides[last] * extents[last];
      };
      if (last < 0 || !std::ranges::all_of(known_, continues)) {
        if (++last == kMostBatchAxes)
          refuse("attention takes at most 4 batch axes that do not merge");
        for (const Known& array : known_) array.matrices->batch_strides[last] = array.strides[axis];
      }
      extents[last] *= shape_[axis];
    }
    for (int i = 0; i < kMostBatchAxes; ++i) problem_.batch_extents[i] = Divisor32(extents[i]);
  }

  ArrayChecks checks_;
  Problem problem_{};
  Dims shape_;
  std::vector<Known> known_;
};

void check_same(int64_t a, int64_t b, const char* both, const char* what) {
  if (a == b) return;
  refuse(std::string(both) + " must have the same " + what + ", but have " + std::to_string(a) +
         " and " + std::to_string(b));
}

void check_operand_shapes(const Dims& query, const Dims& key, const Dims& value) {
  for (const auto& [shape, name] : {std::pair{&query, "query"}, {&key, "key"}, {&value, "value"}}) {
    if (shape->size() < kHeads) {
      refuse(name + (" must have the axes (..., heads, positions, size), but has the shape " +
                     to_string(*shape)));
    }
    if (const int64_t size = extent(*shape, kColumns); size < 1 || size > kMostHeadSize)
      refuse(name + (" must have a head size from 1 to 256, not " + std::to_string(size)));
  }
  check_same(extent(query, kColumns), extent(key, kColumns), "query and key", "head size");
  check_same(extent(key, kRows), extent(value, kRows), "key and value", "length");
  check_same(extent(key, kHeads), extent(value, kHeads), "key and value", "count of heads");
  const int64_t heads = extent(query, kHeads), key_heads = extent(key, kHeads);
  if (heads != key_heads && (key_heads <= 0 || heads < key_heads || heads % key_heads != 0)) {
    refuse("the query's " + std::to_string(heads) + " heads are no multiple of the key's " +
           std::to_string(key_heads));
  }
}

}  // namespace

Dims with_batch_of(const Dims& result, const Dims& operand) {
  Dims shape = batch_of(result);
  for (const Last axis : {kHeads, kRows, kColumns}) shape.push_back(extent(operand, axis));
  return shape;
}

Dims with_last_extent(Dims result, int64_t extent) {
  result[result.size() - 1] = extent;
  return result;
}

Problem make_problem(const View& query, const View& key, const View& value, const MutableView& out,
                     const AttentionOptions& options) {
  ProblemMaker maker(query, key, value, options);
  maker.add_output(&Arrays::out, out, maker.shape(), "out");
  if (options.statistics)
    maker.add_floats(&Arrays::statistics, *options.statistics, 2, "statistics");
  return maker.finish();
}

Problem make_backward_problem(const View& grad, const View& query, const View& key,
                              const View& value, const View& out,
                              const AttentionGradients& gradients,
                              const AttentionOptions& options) {
  if (!options.statistics) refuse("the gradients need the statistics of the forward call");
  ProblemMaker maker(query, key, value, options);
  maker.add_floats(&Arrays::statistics, *options.statistics, 2, "statistics");
  maker.add_input(&Arrays::out, out, "out");
  maker.add_input(&Arrays::grad, grad, "grad");
  maker.add_output(&Arrays::of_query, gradients.query, query.shape, "the query's gradient");
  maker.add_output(&Arrays::of_key, gradients.key, key.shape, "the key's gradient");
  maker.add_output(&Arrays::of_value, gradients.value, value.shape, "the value's gradient");
  if (gradients.scores && (!options.mask || options.mask->dtype == DType::bool8))
    refuse("the scores' gradient is only for a mask that is added");
  if (gradients.scores)
    maker.add_floats(&Arrays::of_scores, *gradients.scores, maker.keys(), "the scores' gradient");
  return maker.finish();
}

}  // namespace detail::attention

Dims attention_shape(const Dims& query, const Dims& key, const Dims& value) {
  using namespace detail::attention;
  check_operand_shapes(query, key, value);
  const int rank = std::max({query.size(), key.size(), value.size()});
  Dims shape;
  for (int from_end = rank; from_end > kHeads; --from_end) {
    int64_t common = 1;
    for (const Dims* operand : {&query, &key, &value}) {
      const int64_t own = from_end > operand->size() ? 1 : (*operand)[operand->size() - from_end];
      if (own != 1 && common != 1 && own != common) {
        detail::refuse("the batch axes of " + detail::to_string(query) + ", " +
                       detail::to_string(key) + " and " + detail::to_string(value) +
                       " do not broadcast");
      }
      if (own != 1) common = own;
    }
    shape.push_back(common);
  }
  for (const int64_t last : {extent(query, kHeads), extent(query, kRows), extent(value, kColumns)})
    shape.push_back(last);
  return shape;
}

}  // namespace samebits
