// Sends a validated problem to the back end of its device.
#pragma once

#include "plan/normalize.hpp"

namespace samebits::detail {

void run(const Problem& problem, Stream stream, Allocator* allocator, const Forced& forced = {});
std::string explain(const Problem& problem, Stream stream, const Forced& forced = {});

void run(const Scaling& scaling, Stream stream, Allocator* allocator, const Forced& forced = {});
std::string explain(const Scaling& scaling, Stream stream, const Forced& forced = {});

}  // namespace samebits::detail
