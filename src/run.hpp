// Sends a validated problem to the back end of its device.
#pragma once

#include "plan/plan.hpp"

namespace samebits::detail {

void run(const Problem& problem, Stream stream, Allocator* allocator, const Forced& forced = {});
std::string explain(const Problem& problem, const Forced& forced = {});

}  // namespace samebits::detail
