// Problems and plans as text, for `explain`.
#include <sstream>

#include "reduce/api.hpp"
#include "reduce/plan.hpp"

namespace samebits::detail {
namespace {

void print_axes(std::ostream& text, const char* kind, const PerAxis<Axis>& axes) {
  text << kind << ':';
  for (int i = axes.size() - 1; i >= 0; --i) {
    text << ' ' << axes[i].extent << " (stride " << axes[i].in_stride << " B)"
         << (i > 0 ? " x" : "");
  }
  text << '\n';
}

void print_tiling(std::ostream& text, const Tiling& tiling) {
  static constexpr const char* kNames[] = {"in order", "over lines", "down lines", "across teams"};
  text << ", windows of " << tiling.window << ", " << tiling.lanes.value() << " lanes "
       << kNames[static_cast<int>(tiling.arrangement)];
}

void print_paneling(std::ostream& text, const Paneling& paneling) {
  text << ", panels of " << paneling.panel_matrices << " x " << paneling.panel_rows << " x "
       << paneling.panel_columns;
}

}  // namespace

std::string describe(const Problem& problem) {
  std::ostringstream text;
  text << problem.name << " of " << samebits::name_of(problem.input_dtype)
       << (has_mask(problem.map) ? " with a mask" : "") << " on " << to_string(problem.device)
       << '\n';
  print_axes(text, "kept", problem.geometry.kept);
  print_axes(text, "reduced", problem.geometry.reduced);
  return text.str();
}

std::string describe(const Plan& plan) {
  std::ostringstream text;
  for (const Pass& pass : plan.passes) {
    text << "route " << name_of(pass.route) << ": blocks " << pass.blocks << ", threads "
         << pass.shape.x << " x " << pass.shape.y << ", steps " << pass.shape.steps << ", parts "
         << pass.args.parts << " of " << pass.split_length
         << (pass.followed && is_rows(pass.route) ? ", chained as they come" : "");
    if (pass.route == Route::tiles) print_tiling(text, pass.args.tiling);
    if (pass.route == Route::panels) print_paneling(text, pass.args.paneling);
    text << '\n';
  }
  text << "scratch: " << plan.scratch_bytes << " B";
  return text.str();
}

}  // namespace samebits::detail
