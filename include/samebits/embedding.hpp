// Sums, means and maxima of bags of a table's rows. docs/embedding-bags.md is their manual.
#pragma once

#include <optional>

#include "samebits/groups.hpp"

namespace samebits {

enum class BagMode : std::uint8_t { sum, mean, max };

/// Which rows of a table each bag holds, and how they are reduced.
struct Bags {
  /// 1-D with `offsets`, or else 2-D with a bag in each row.
  View indices;
  /// Where each bag starts. The last bag runs to the end, unless `include_last_offset`.
  std::optional<View> offsets = std::nullopt;
  /// For a sum: a factor for each index, of the table's dtype.
  std::optional<View> weights = std::nullopt;
  BagMode mode = BagMode::mean;
  bool include_last_offset = false;
  /// Entries that name this row are left out. A negative one counts from the end.
  std::optional<std::int64_t> padding_index = std::nullopt;
  /// Divides each row of the table's gradient by the number of entries that name it.
  bool scale_grad_by_freq = false;
};

/// The shape of `embedding_bag`'s output: a row for each bag.
Dims embedding_bag_shape(const Dims& table, const Bags& bags);

/// A bad index throws std::out_of_range. `options.include_self` and `options.fill` play no part.
///
/// The gradient of a maximum needs `winners`, a row-major int32 or int64 array of the output's
/// shape. It gets the table's row that each element came from, or -1 for an empty bag.
void embedding_bag(const View& table, const Bags& bags, const MutableView& out,
                   const GroupOptions& options = {},
                   const std::optional<MutableView>& winners = std::nullopt);

/// `grad` is the gradient of `embedding_bag`'s output. `out` has the table's shape.
void embedding_bag_table_gradient(const View& grad, const Bags& bags, const MutableView& out,
                                  const GroupOptions& options = {},
                                  const std::optional<View>& winners = std::nullopt);

/// The gradient of `bags.weights`, which it does not read. `out` has the shape of the indices.
void embedding_bag_weights_gradient(const View& grad, const View& table, const Bags& bags,
                                    const MutableView& out, const GroupOptions& options = {});

}  // namespace samebits
