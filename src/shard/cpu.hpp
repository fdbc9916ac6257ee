// Partial reductions on the CPU.
#pragma once

#include "shard/problem.hpp"

namespace samebits::detail::cpu {

void fold_shard(const Shard& shard, char* states);
void merge_spans(const Part& part, const std::vector<HeldSpan>& spans, char* states);
void finish_part(const Problem& problem);

}  // namespace samebits::detail::cpu
