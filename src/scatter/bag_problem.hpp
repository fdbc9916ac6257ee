// Validated embedding bag calls.
#pragma once

#include "samebits/embedding.hpp"
#include "scatter/problem.hpp"

namespace samebits::detail {

struct BagProblem {
  Device device;
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t bag_count;
  int64_t padding;  // a row, or -1
  Index indices;
  Index offsets;  // without entries for 2-D indices
};

/// Checks the bags, the table and the `result` or its gradient, and that writing `out` changes
/// none of the others. `out` may be `table` or `result` itself.
BagProblem make_bags(const Bags& bags, const View& table, const View& result, const View& out);

/// Checks an array of row or bag numbers that goes with `out`.
void check_integers(const View& view, const char* name, const Dims& shape, int64_t largest,
                    const View& out);

}  // namespace samebits::detail
