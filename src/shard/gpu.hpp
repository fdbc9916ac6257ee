// Partial reductions on a GPU.
#pragma once

#include "shard/problem.hpp"

namespace samebits::detail::cuda {

void fold_shard(const Shard& shard, char* states, Stream stream, Allocator* allocator);
void merge_spans(const Part& part, const std::vector<HeldSpan>& spans, char* states, int device,
                 Stream stream, Allocator* allocator);
void finish_part(const Problem& problem, Stream stream);

}  // namespace samebits::detail::cuda
