// Sends the steps of a partial reduction to the back end of their device. The states are the
// caller's.
#pragma once

#include "plan/parts.hpp"

namespace samebits::detail {

void fold_shard(const Shard& shard, char* states, Stream stream, Allocator* allocator);
void run_merges(const Part& part, const std::vector<Merge>& merges, char* states, Device device,
                Stream stream, Allocator* allocator);
void run_finishings(const std::vector<Problem>& finishings, Stream stream);

}  // namespace samebits::detail
