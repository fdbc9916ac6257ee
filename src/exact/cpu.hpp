// Exact sums on the CPU. api.hpp describes the functions of the same names.
#pragma once

#include "exact/problem.hpp"

namespace samebits::detail::exact::on_cpu {

/// Whether neighbouring outputs are summed side by side, and not one after the other.
bool sums_columns(const Geometry& geometry);

void reduce(const Problem& problem);
void start_states(const View& peaks, DType requested, char* states);
void merge_states(Family family, DType requested, int64_t outputs,
                  std::span<const char* const> parts, char* merged);
void finish_states(const Problem& problem);

}  // namespace samebits::detail::exact::on_cpu
