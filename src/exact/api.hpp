// Order::exact, on the CPU: the entry points for the other capabilities.
#pragma once

#include <span>

#include "reduce/api.hpp"

namespace samebits::detail {

struct GroupProblem;
struct Groups;

namespace exact {

/// Throws unless the device is the CPU.
inline void check_device(const char* name, Device device) {
  if (!is_cpu(device)) {
    refuse(name + (" has no GPU kernels for the order exact, and the input is on " +
                   to_string(device) + "; move it to the CPU"));
  }
}

/// Whether neighbouring outputs are summed side by side, and not one after the other.
bool sums_columns(const Geometry& geometry);

/// A logsumexp that keeps its states takes their peaks, and throws if an input is above its own.
void reduce(const Problem& problem);
void reduce_groups(const GroupProblem& problem, const Groups& groups, int threads);

/// The bytes of one output's state.
int state_bytes(DType requested);
/// Makes the states of no inputs, with the peaks of a logsumexp, in row-major order.
void start_states(const View& peaks, DType requested, char* states);
/// Throws if the parts' peaks differ.
void merge_states(Family family, DType requested, int64_t outputs,
                  std::span<const char* const> parts, char* merged);
/// For a problem whose inputs are states, one for each output.
void finish_states(const Problem& problem);

}  // namespace exact
}  // namespace samebits::detail
