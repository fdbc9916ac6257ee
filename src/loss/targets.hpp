// The first step of a loss over class indices.
#pragma once

#include "samebits/loss.hpp"
#include "sweep/api.hpp"

namespace samebits::detail {

/// Arrays with one element for each row: see TargetArgs.
struct Targets {
  MutableView positions, picked, weight, counted;
};

/// `target` has the shape of `values`, but the extent 1 along `axis`. With `picks` false, only the
/// shape of `values` is read. Throws for a bad target if it may wait for them.
Targets look_up_targets(const View& target, const View& values, bool picks, int axis,
                        const ClassLossOptions& options, Workspace& workspace);

/// Whether a call on a GPU is to wait for a check of its input.
bool waits_for_check(bool wanted, const Workspace& workspace);

}  // namespace samebits::detail
