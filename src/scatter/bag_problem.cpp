// Validates the arguments of embedding bag calls.
#include "scatter/bag_problem.hpp"

namespace samebits {

Dims embedding_bag_shape(const Dims& table, const Bags& bags) {
  using detail::refuse, detail::to_string;
  const Dims& indices = bags.indices.shape;
  if (table.size() != 2)
    refuse("the table must have two dimensions, not the shape " + to_string(table));
  if (indices.size() != (bags.offsets ? 1 : 2)) {
    refuse("the index must have one dimension with offsets and two without, not the shape " +
           to_string(indices));
  }
  if (!bags.offsets) return {indices[0], table[1]};
  const Dims& offsets = bags.offsets->shape;
  if (offsets.size() != 1)
    refuse("offsets must have one dimension, not the shape " + to_string(offsets));
  if (bags.include_last_offset && offsets[0] == 0)
    refuse("with include_last_offset, offsets must have at least one entry");
  return {offsets[0] - (bags.include_last_offset ? 1 : 0), table[1]};
}

namespace detail {
namespace {

void check_like(const View& view, const char* name, const Dims& shape, DType dtype) {
  if (view.dtype != dtype) {
    throw DTypeError(std::string(name) + " must have the dtype " + name_of(dtype) + ", not " +
                     name_of(view.dtype));
  }
  if (!(view.shape == shape)) {
    refuse(std::string(name) + " must have the shape " + to_string(shape) + ", not " +
           to_string(view.shape));
  }
}

int64_t padding_row(std::optional<int64_t> index, int64_t rows) {
  if (!index) return -1;
  if (*index < -rows || *index >= rows) {
    throw std::out_of_range("the padding index " + std::to_string(*index) +
                            " is out of range for a table of " + std::to_string(rows) + " rows");
  }
  return *index < 0 ? *index + rows : *index;
}

}  // namespace

BagProblem make_bags(const Bags& bags, const View& table, const View& result, const View& out) {
  const Dims shape = embedding_bag_shape(table.shape, bags);
  if (!is_real(table.dtype)) {
    throw DTypeError(std::string("the table must have a real floating-point dtype, not ") +
                     name_of(table.dtype));
  }
  if (bags.mode > BagMode::max) refuse("unknown mode");
  if (bags.mode == BagMode::max && bags.scale_grad_by_freq)
    refuse("the mode max does not take scale_grad_by_freq");
  if (&table != &out) check_beside(table, "the table", out);
  if (&result != &out) check_beside(result, "grad", out);
  check_like(result, &result == &out ? "out" : "grad", shape, table.dtype);
  check_beside(bags.indices, "the index", out);
  if (bags.offsets) check_beside(*bags.offsets, "offsets", out);
  if (bags.weights) {
    if (bags.mode != BagMode::sum) refuse("only the mode sum takes weights");
    check_like(*bags.weights, "the weights", bags.indices.shape, table.dtype);
    check_beside(*bags.weights, "the weights", out);
  }
  const int64_t rows = table.shape[0];
  // The entries that are left out take one more slot.
  if (rows >= kMaxSlots) refuse("the table is past the limit of 2^32 - 2 rows");
  if (shape[0] >= kMaxIndices) refuse("the call is past the limit of 2^31 - 2 bags");
  return {out.device,
          table.dtype,
          rows,
          shape[1],
          shape[0],
          padding_row(bags.padding_index, rows),
          make_flat_index(bags.indices, "the index", rows),
          bags.offsets ? make_flat_index(*bags.offsets, "offsets", 0) : Index{}};
}

void check_integers(const View& view, const char* name, const Dims& shape, int64_t largest,
                    const View& out) {
  const bool is_narrow = view.dtype == DType::int32 && largest <= kMaxIndices;
  check_like(view, name, shape, is_narrow ? DType::int32 : DType::int64);
  check_beside(view, name, out);
  if (checked_count(shape, name) == 0) return;
  const Dims dense = contiguous_strides(shape, view.dtype);
  bool fits = reinterpret_cast<std::uintptr_t>(view.data) % size_of(view.dtype) == 0;
  for (int i = 0; i < shape.size(); ++i) fits &= shape[i] == 1 || view.byte_strides[i] == dense[i];
  if (!fits) refuse(std::string(name) + " must be row-major and aligned");
}

}  // namespace detail
}  // namespace samebits
