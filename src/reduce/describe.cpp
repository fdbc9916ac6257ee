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

void print_windows(std::ostream& text, const TileIndexing& indexing) {
  static constexpr const char* kNames[] = {"in order", "over lines", "down lines", "across teams"};
  text << ", windows of " << indexing.window << ", " << indexing.lanes.value() << " lanes "
       << kNames[static_cast<int>(indexing.arrangement)];
}

void print_panels(std::ostream& text, const PanelIndexing& indexing) {
  text << ", panels of " << indexing.panel_matrices << " x " << indexing.panel_rows << " x "
       << indexing.panel_columns;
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
         << pass.args.splits << " of " << pass.split_length
         << (pass.followed && is_rows(pass.route) ? ", chained as they come" : "");
    if (pass.route == Route::tiles) print_windows(text, pass.args.tile_indexing);
    if (pass.route == Route::panels) print_panels(text, pass.args.panel_indexing);
    text << '\n';
  }
  text << "scratch: " << plan.scratch_bytes << " B";
  return text.str();
}

}  // namespace samebits::detail
