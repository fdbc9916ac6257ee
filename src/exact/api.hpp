// Order::exact: the entry points for the other capabilities.
#pragma once

#include <functional>
#include <span>

#include "reduce/api.hpp"

namespace samebits {
struct GroupOptions;
}

namespace samebits::detail {

struct GroupProblem;
struct Groups;

namespace exact {

/// Where a call runs.
struct Queue {
  Device device;
  Stream stream;
};

void reduce(const Problem& problem, Stream stream, Allocator* allocator, const Forced& forced = {});
/// The problem and its routes, as text.
std::string explain(const Problem& problem, Stream stream, const Forced& forced);

void reduce_groups_on_cpu(const GroupProblem& problem, const Groups& groups, int threads);

/// Calls `fold_brackets` with zeroed memory: the word for `Settings::gave_up`, and then a bit for
/// each pack of `width` columns of each group. Then it sums the packs whose bits have been set.
void reduce_groups_on_gpu(const GroupProblem& problem, const Groups& groups, const Source& source,
                          int width, const GroupOptions& options,
                          const std::function<void(uint32_t*)>& fold_brackets);

/// The bytes of one output's state.
int state_bytes(DType requested);
/// Gives the states of a logsumexp their peaks, in row-major order. `reduce` then throws if an
/// input is above its peak.
void start_states(const View& peaks, DType requested, char* states, Stream stream);
/// Throws if the parts' peaks differ.
void merge_states(Family family, DType requested, int64_t outputs,
                  std::span<const char* const> parts, char* merged, const Queue& queue);
/// For a problem whose inputs are states, one for each output.
void finish_states(const Problem& problem, Stream stream);

/// The kernels of wide sums that inputs of this dtype need.
std::vector<cuda::KernelSource> usual_kernels(DType input);

}  // namespace exact
}  // namespace samebits::detail
