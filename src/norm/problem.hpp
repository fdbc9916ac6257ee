// Where the rows and the parameters of a norm lie in its input.
#pragma once

#include "core/array_checks.hpp"
#include "samebits/normalize.hpp"
#include "sweep/api.hpp"

namespace samebits::detail {

enum class NormKind : std::uint8_t { layer, group, instance, batch, rms };
inline constexpr const char* kNormNames[] = {"layer_norm", "group_norm", "instance_norm",
                                             "batch_norm", "rms_norm"};

/// Throws on bad input, as do its methods. It makes the call's arrays into operands of sweeps over
/// `shape`, which is the input's with the channels of group norm cut into groups.
class NormProblem {
 public:
  /// `parameter_axes` is the rank of a weight or bias, or 0 if there is none.
  NormProblem(NormKind kind, int64_t groups, const View& x, int parameter_axes,
              const NormOptions& options);

  /// A view with the input's shape.
  template <class Void>
  BasicView<Void> elements(BasicView<Void> view) const {
    if (kind == NormKind::group) cut_channels(view.shape, view.byte_strides, 1);
    return view;
  }

  /// A view with `parameter_shape`.
  template <class Void>
  std::optional<BasicView<Void>> parameter(std::optional<BasicView<Void>> view) const {
    if (!view || kind == NormKind::layer || kind == NormKind::rms) return view;
    if (kind == NormKind::group) cut_channels(view->shape, view->byte_strides, 0);
    while (view->shape.size() < shape.size() - 1) {
      view->shape.push_back(1);
      view->byte_strides.push_back(0);
    }
    return view;
  }

  NormKind kind;
  Dims shape;
  Dims parameter_shape;
  AxisSet row_axes;
  AxisSet sharing_axes;  // those along which a parameter does not change
  int64_t length = 1;    // of a row
  /// Whether rows are normalized by their own statistics, and not by the running ones.
  bool training;

 private:
  void cut_channels(Dims& extents, Dims& strides, int axis) const;

  int64_t groups_;
};

}  // namespace samebits::detail
