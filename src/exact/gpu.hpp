// Exact sums on a GPU. api.hpp describes the functions of the same names.
#pragma once

#include "exact/problem.hpp"

namespace samebits::detail::exact::on_gpu {

void reduce(const Problem& problem, Stream stream, Allocator* allocator, const Forced& forced);
void start_states(const View& peaks, DType requested, char* states, Stream stream);
void merge_states(Family family, DType requested, int64_t outputs,
                  std::span<const char* const> parts, char* merged, const Queue& queue);
void finish_states(const Problem& problem, Stream stream);

}  // namespace samebits::detail::exact::on_gpu
