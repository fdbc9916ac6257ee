// Embedding bags: the entry points beyond samebits/embedding.hpp.
#pragma once

#include <vector>

#include "runtime/cuda/source.hpp"
#include "samebits/embedding.hpp"

namespace samebits::detail {

/// What PyTorch's operator returns beside the result. Each is a row-major int32 or int64 array.
struct BagRecords {
  std::optional<MutableView> winners;
  std::optional<MutableView> entry_bags;
  std::optional<MutableView> sizes;
};

void embedding_bag_with_records(const View& table, const Bags& bags, const View& out,
                                const GroupOptions& options, const BagRecords& records);

/// The kernels of the steps, which serve every dtype.
std::vector<cuda::KernelSource> bag_kernels();

}  // namespace samebits::detail
