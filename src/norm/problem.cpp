#include "norm/problem.hpp"

namespace samebits::detail {

NormProblem::NormProblem(NormKind kind, int64_t groups, const View& x, int parameter_axes,
                         const NormOptions& options)
    : kind(kind), shape(x.shape), groups_(groups) {
  const std::string name = kNormNames[static_cast<int>(kind)];
  const bool may_run = kind == NormKind::instance || kind == NormKind::batch;
  training = options.training || !may_run;
  // RMSNorm's forward call takes a negative one.
  if (is_nan(options.eps) || (options.eps < 0 && kind != NormKind::rms))
    refuse("eps must not be negative or NaN");
  if (options.running_mean.has_value() != options.running_var.has_value())
    refuse("running_mean and running_var must be given together");
  if (options.mean.has_value() != options.rstd.has_value())
    refuse("mean and rstd must be given together");
  if (options.running_mean && !may_run) refuse(name + " has no running statistics");
  if (!training && !options.running_mean)
    refuse(name + " needs running_mean and running_var unless it is training");

  const int rank = x.shape.size();
  if (kind == NormKind::layer || kind == NormKind::rms) {
    const int axes = options.axes != 0 ? options.axes : std::max(parameter_axes, 1);
    if (axes < 0 || axes > std::max(rank, 1)) {
      refuse(name + " cannot take the last " + std::to_string(axes) + " axes of the shape " +
             to_string(x.shape));
    }
    const int first = std::max(rank - axes, 0);
    row_axes = axes_from(first);
    sharing_axes = ~row_axes;
    parameter_shape = rank > 0 ? Dims(x.shape.begin() + first, x.shape.end()) : Dims{};
  } else {
    if (rank < 2)
      refuse(name + " needs the axes (samples, channels, ...), not the shape " +
             to_string(x.shape));
    parameter_shape = {x.shape[1]};
    sharing_axes = ~only_axis(1);
    row_axes = kind == NormKind::batch || !training ? sharing_axes : axes_from(2);
  }
  if (kind == NormKind::group) {
    if (groups < 1 || x.shape[1] % groups != 0) {
      refuse("groups must divide the " + std::to_string(x.shape[1]) + " channels, but is " +
             std::to_string(groups));
    }
    shape = elements(x).shape;
    sharing_axes &= ~only_axis(2);
  }
  for (int axis = 0; axis < shape.size(); ++axis)
    length *= (row_axes & only_axis(axis)) != 0 ? shape[axis] : 1;
}

void NormProblem::cut_channels(Dims& extents, Dims& strides, int axis) const {
  const int64_t in_group = extents[axis] / groups_;
  extents.push_back(groups_);
  strides.push_back(strides[axis] * in_group);
  extents[axis] = in_group;
  for (Dims* dims : {&extents, &strides})
    std::rotate(dims->begin() + axis, dims->end() - 1, dims->end());
}

}  // namespace samebits::detail
