#include "reduce/strided/tiles.hpp"

#include <array>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "reduce/routes.hpp"

namespace samebits::detail {
namespace {

// Keeps the blocks below 2^31, however little each of them takes.
constexpr int64_t kMostInputs = int64_t{1} << 37;
// Leaves room for the positions that a last window's threads compute and drop.
constexpr int64_t kLongest = (int64_t{1} << 31) - (1 << 20);

double fraction(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

int64_t threads_of(const Tiling& tiling) {
  const int64_t lanes = tiling.arrangement == Lanes::across_teams ? 1 : tiling.lanes.value();
  return round_up(lanes * tiling.depth.value() * tiling.teams, kWarpSize);
}

// Broadcast axes count as far apart, since lanes across them would read nothing new.
int64_t distance_of(const Axis& axis) {
  return axis.in_stride == 0 ? std::numeric_limits<int64_t>::max() : std::abs(axis.in_stride);
}

// The reduced axis that lies closest in memory.
int closest_reduced_axis(const PerAxis<Axis>& reduced) {
  const int first = has_scrap_lines(reduced) ? 1 : 0;
  const auto closer = [](const Axis& a, const Axis& b) { return distance_of(a) < distance_of(b); };
  const Axis* closest = std::min_element(reduced.begin() + first, reduced.end(), closer);
  return static_cast<int>(closest - reduced.begin());
}

// An axis of the teams: a kept one, a reduced one outside the lines, or the windows of a line.
struct TeamAxis {
  Axis output;
  int64_t positions;
  int64_t distance;
};

// Closest in memory first.
std::vector<TeamAxis> team_axes(const PerAxis<Axis>& kept, const PerAxis<Axis>& reduced,
                                int64_t line, int64_t window) {
  std::vector<TeamAxis> axes;
  for (const Axis& axis : kept) axes.push_back({axis, 0, distance_of(axis)});
  int64_t positions = 1;
  int64_t window_bytes = 0;
  for (const Axis& axis : reduced) {
    if (positions >= line) axes.push_back({{axis.extent, 0, 0}, positions, distance_of(axis)});
    if (positions < std::min(line, window)) {
      window_bytes += std::min(axis.extent, window / positions) * std::abs(axis.in_stride);
    }
    positions *= axis.extent;
  }
  axes.push_back({{ceil_div(line, window), 0, 0}, window, window_bytes});
  std::erase_if(axes, [](const TeamAxis& axis) { return axis.output.extent == 1; });
  std::stable_sort(axes.begin(), axes.end(),
                   [](const TeamAxis& a, const TeamAxis& b) { return a.distance < b.distance; });
  if (axes.empty()) axes.push_back({{1, 0, 0}, 0, 0});
  return axes;
}

struct Cut {
  int64_t window;
  int64_t subtree;
};

// Chooses among the arrangements of lanes, and sizes the windows.
class Tiler {
 public:
  explicit Tiler(const Problem& problem)
      : kept_(problem.geometry.kept),
        reduced_(problem.geometry.reduced),
        element_(size_of(problem.conversion.stored)),
        value_(problem.operation.value_bytes),
        state_(problem.operation.state_bytes),
        chunk_(chunk_length(value_)),
        length_(problem.geometry.length()) {
    const int closest = closest_reduced_axis(reduced_);
    across_ = reduced_[closest];
    for (int i = 0; i < closest; ++i) line_ *= reduced_[i].extent;
  }

  Tiling choose() const {
    const Axis outputs = kept_[0];
    if (distance_of(outputs) < distance_of(across_)) {
      const bool alone =
          outputs.extent * outputs.in_stride >= kSectorBytes || line_ < 2 * shortest_subtree();
      const int64_t line = alone ? length_ : line_;
      return across_teams(line, neighbouring_teams(line), shortest_subtree());
    }
    if (line_ == 1) return in_order();
    // If the lines are short and far apart, lanes do better to read neighbouring outputs.
    const bool thin = distance_of(reduced_[0]) / 2 > across_.extent * std::abs(across_.in_stride);
    if (thin && line_ <= kTileThreads && distance_of(outputs) < kSectorBytes) {
      return across_teams(length_, neighbouring_teams(length_), shortest_subtree());
    }

    Tiling best{};
    double least = std::numeric_limits<double>::infinity();
    const auto consider = [&](const Tiling& tiling) {
      if (const double cycles = cost(tiling); cycles < least) {
        least = cycles;
        best = tiling;
      }
    };
    // The cache undoes a transposition that lies within a window, unless that is spread thinly.
    const bool compact = !thin || line_ <= kTileThreads;
    if (compact && line_ * across_.extent <= kTileThreads * chunk_) consider(in_order());
    if (line_ <= kTileThreads) consider(over_lines());
    if (line_ <= kTileThreads * chunk_ / 16) consider(down_lines());
    if (line_ < shortest_subtree()) return best;
    const int64_t teams = neighbouring_teams(line_);
    consider(across_teams(line_, teams, shortest_subtree()));
    if (teams > chunk_ / 2) consider(across_teams(line_, chunk_ / 2, shortest_subtree()));
    if (teams <= chunk_ / 4) consider(across_teams(line_, teams, 4 * shortest_subtree()));
    return best;
  }

 private:
  int64_t shortest_subtree() const {
    return std::clamp<int64_t>(ceil_pow2(kInputPerScratch * state_ / element_), kWarpSize,
                               kTileThreads / 2);
  }
  int64_t longest_subtree() const { return int64_t{kWarpSize} * chunk_; }

  // How many teams' lines lie side by side in memory, up to what a warp reads at once.
  int64_t neighbouring_teams(int64_t line) const {
    const auto axes = team_axes(kept_, reduced_, line, line);
    int64_t teams = 1;
    for (const TeamAxis& axis : axes) {
      if (teams >= chunk_ || axis.distance != teams * axes[0].distance) break;
      teams *= axis.output.extent;
    }
    return teams > chunk_ / 4 ? std::min<int64_t>(ceil_pow2(teams), chunk_) : teams;
  }

  // A warp's cycles for each useful load. They are bound by its instructions, by the cache lines
  // that it touches or by its stores' conflicts. The figures fit 500 transposed sums on an H100.
  double cost(const Tiling& tiling) const {
    const bool ordered = tiling.arrangement == Lanes::in_order;
    const int64_t abreast =
        ordered ? 1 : std::min<int64_t>({tiling.lanes.value(), across_.extent, kWarpSize});
    const int64_t spread = std::min<int64_t>(std::abs(reduced_[0].in_stride), kCacheLine);
    const double cache_lines = fraction(kWarpSize * spread, abreast * kCacheLine);
    const double cycles =
        std::max({7.5, 7 + cache_lines / (ordered ? 8 : 3), 4.0 + conflicts(tiling)});
    const int64_t line = tiling.cut.value();
    const double loads =
        fraction(threads_of(tiling) * chunk_ * ceil_div(line, tiling.window), line * tiling.teams);
    return cycles * loads *
           (1 + fraction(int64_t{2} * state_, int64_t{element_} << tiling.subtree_bits));
  }

  // The turns that the shared memory takes for a warp's store.
  int conflicts(const Tiling& tiling) const {
    std::array<int, kWarpSize> stores{};
    for (int thread = 0; thread < chunk_; ++thread) {
      const Seat seat = tiling.seat(thread);
      const uint32_t skew =
          tiling.arrangement == Lanes::across_teams && tiling.slack > 0 ? seat.team * line_ : 0;
      ++stores[tiling.slot(seat.team, skew + seat.lane_start + seat.place) & (chunk_ - 1)];
    }
    return *std::max_element(stores.begin(), stores.end()) * kWarpSize / chunk_;
  }

  // Where a step can be whole lines, a thread's addresses are evenly spaced, which costs less.
  Tiling in_order() const {
    int64_t period = 1;
    for (const Axis& axis : reduced_) {
      if (period * axis.extent > kTileThreads || length_ < 2 * kTileThreads * chunk_) break;
      period *= axis.extent;
    }
    const Cut cut = cut_row(kTileThreads / period * period * chunk_);
    const int64_t lanes = round_up(ceil_div(cut.window, chunk_), period);
    return make(Lanes::in_order, lanes, 1, lanes, length_, cut);
  }

  Tiling over_lines() const {
    // No more than two lanes to a bank.
    const int64_t most_lanes = std::min(kTileThreads / line_, 2 * chunk_ / std::gcd(line_, chunk_));
    const Cut cut = cut_row(most_lanes * line_ * chunk_);
    const int64_t lanes = ceil_div(cut.window, line_ * chunk_);
    return make(Lanes::over_lines, lanes, line_, lanes * line_, length_, cut);
  }

  // A window may have parts of two lines at its ends.
  Tiling down_lines() const {
    const int64_t depth = ceil_div(line_, chunk_);
    const int64_t most_lanes = kTileThreads / depth;
    const int64_t spare = length_ > most_lanes * line_ ? 1 : 0;
    const Cut cut = cut_row((most_lanes - spare) * line_);
    Tiling tiling =
        make(Lanes::down_lines, ceil_div(cut.window, line_) + spare, depth, depth, length_, cut);
    tiling.reach = line_;
    tiling.grid = NearDivisor(line_);
    tiling.slack = spare * round_up(line_, chunk_);
    tiling.team_slots += tiling.slack;
    return tiling;
  }

  // A block has about `teams` teams, each with a window of one line. A line's subtrees start where
  // they happen to, so a team reads on past its window until the last one ends.
  Tiling across_teams(int64_t line, int64_t teams, int64_t shortest) const {
    const int64_t most = kTileThreads / teams * chunk_;
    const bool whole = line == length_;
    const int64_t aligned = whole ? std::max<int64_t>(ceil_pow2(line), chunk_) : line & -line;
    const int64_t subtree = std::min(
        {longest_subtree(), floor_pow2(most), whole ? aligned : std::max(aligned, shortest)});
    const int64_t overlap = subtree - std::min(subtree, aligned);
    const auto depth_for = [&](int64_t window) {
      return ceil_div(std::min(window, line) + overlap, chunk_);
    };
    const auto loads_for = [&](int64_t window) {
      return depth_for(window) * ceil_div(line, window);
    };
    // Any window will do, but one that is not whole subtrees takes the slots of another.
    const int64_t unit = subtree > kWarpSize ? subtree : subtree - overlap;
    int64_t window = even_window(line, most - overlap, unit);
    if (overlap > 0 && window > chunk_ + unit) {
      const int64_t shallower =
          even_window(line, std::max(unit, (depth_for(window) - 1) * chunk_ - overlap), unit);
      if (loads_for(shallower) < loads_for(window)) window = shallower;
    }
    // Teams' slots are whole packs apart, so only their lines' lengths part them within a pack.
    const int64_t pack = kPackBytes / value_;
    const int64_t lanes = std::min(teams, chunk_ / (whole ? pack : std::gcd(line, pack)));
    Tiling tiling = make(Lanes::across_teams, lanes, depth_for(window), depth_for(window), line,
                         {window, subtree});
    tiling.teams *= lanes;
    tiling.slack = round_up(overlap, chunk_);
    tiling.team_slots =
        tiling.slack + round_up(std::min(round_up(window, subtree), length_), chunk_);
    // Eight lanes read at once, without conflicts if they are of one team.
    const int64_t chunks = round_up(tiling.chunks.value(), 8);
    if (chunks <= round_up(tiling.depth.value() * tiling.teams, kWarpSize) / tiling.teams)
      tiling.chunks = NearDivisor(chunks);
    return padded(tiling);
  }

  // Spare packs after each team's slots spread the lanes over the banks.
  Tiling padded(Tiling tiling) const {
    const int pack = kPackBytes / value_;
    const uint32_t bare = tiling.team_slots;
    std::pair best{kWarpSize + 1, bare};
    for (; tiling.team_slots < bare + chunk_ && best.first > kWarpSize / chunk_;
         tiling.team_slots += pack) {
      best = std::min(best, {conflicts(tiling), tiling.team_slots});
    }
    tiling.team_slots = best.second;
    const auto fitting = kMaxSharedBytes / (sizeof(Team) + std::size_t{tiling.team_slots} * value_);
    tiling.teams =
        std::min<uint32_t>(tiling.teams, fitting / tiling.lanes.value() * tiling.lanes.value());
    return tiling;
  }

  // Windows of at most `most` positions.
  Cut cut_row(int64_t most) const {
    if (length_ <= most)
      return {length_, std::clamp<int64_t>(ceil_pow2(length_), chunk_, longest_subtree())};
    int64_t subtree = std::clamp<int64_t>(floor_pow2(most / 8), chunk_, longest_subtree());
    if (most % subtree != 0) subtree = std::max<int64_t>(subtree / 2, chunk_);
    return {even_window(length_, most, subtree), subtree};
  }

  // Whole subtrees, at most `most` positions, and as few as cut the line into as many windows.
  static int64_t even_window(int64_t line, int64_t most, int64_t subtree) {
    return round_up(ceil_div(line, ceil_div(line, most / subtree * subtree)), subtree);
  }

  Tiling make(Lanes arrangement, int64_t lanes, int64_t depth, int64_t step, int64_t line,
              Cut cut) const {
    return {.arrangement = arrangement,
            .lanes = NearDivisor(lanes),
            .depth = NearDivisor(depth),
            .lane_pitch = static_cast<uint32_t>(arrangement == Lanes::in_order       ? 1
                                                : arrangement == Lanes::across_teams ? 0
                                                                                     : line_),
            .step = NearDivisor(step),
            .reach = kLongest,
            .teams = static_cast<uint32_t>(kTileThreads / (lanes * depth)),
            .window = static_cast<uint32_t>(cut.window),
            .grid = NearDivisor(1),
            .cut = NearDivisor(line),
            .subtree_bits = std::countr_zero<uint64_t>(cut.subtree),
            .chunks = NearDivisor(round_up(cut.window, cut.subtree) / chunk_),
            .slack = 0,
            .team_slots = static_cast<uint32_t>(round_up(cut.window, chunk_) + kPackBytes / value_),
            .walk = Walk(reduced_, element_, step)};
  }

  const PerAxis<Axis>& kept_;
  const PerAxis<Axis>& reduced_;
  int element_;
  int value_;
  int state_;
  int chunk_;
  int64_t length_;
  Axis across_;
  int64_t line_ = 1;
};

}  // namespace

Walk::Walk(const PerAxis<Axis>& axes, int element_bytes, uint32_t step)
    : stride_(static_cast<uint32_t>(axes[0].in_stride / element_bytes)),
      step_stride_(step * stride_),
      wraps_(axes.size() - 1) {
  uint32_t period = 1;
  for (int i = 0; i < wraps_; ++i) {
    period *= static_cast<uint32_t>(axes[i].extent);
    const auto jump = static_cast<uint32_t>(
        (axes[i + 1].in_stride - axes[i].extent * axes[i].in_stride) / element_bytes);
    const uint32_t span = std::min(period, kFarthest);
    const int shift = static_cast<int>(std::bit_width(2 * kFarthest * span));
    wrap_[i] = {NearDivisor(period), jump, step % period, span, ceil_div(1U << shift, span), shift};
    step_stride_ += step / period * jump;
  }
}

bool fits_tiles(const Problem& problem) {
  const auto& [kept, reduced] = problem.geometry;
  int64_t span = 0;
  for (const Axis& axis : reduced) span += (axis.extent - 1) * std::abs(axis.in_stride);
  const int64_t length = problem.geometry.length();
  return length > 0 && length < kLongest && length * problem.geometry.outputs() <= kMostInputs &&
         span / size_of(problem.conversion.stored) < kLongest && reduced.size() <= kMaxTileAxes &&
         kept.size() + reduced.size() <= kMaxMergedAxes;
}

bool runs_across_memory(const Geometry& geometry) {
  const int closest = closest_reduced_axis(geometry.reduced);
  return closest > 0 && distance_of(geometry.reduced[closest]) < distance_of(geometry.kept[0]);
}

Tiling choose_tiling(const Problem& problem) { return Tiler(problem).choose(); }

void lay_out_teams(const Problem& problem, const PerAxis<Axis>& written, Pass& pass) {
  KernelArgs& args = pass.args;
  const Tiling& tiling = args.tiling;
  PerAxis<Axis> outputs;
  PerAxis<Axis> origins;
  for (const TeamAxis& axis :
       team_axes(written, problem.geometry.reduced, tiling.cut.value(), tiling.window)) {
    outputs.push_back(axis.output);
    origins.push_back({axis.output.extent, axis.positions, 0});
  }
  outputs = merged(outputs, "kept");
  origins = merged(origins, "reduced");
  args.kept = Layout(outputs, &Axis::in_stride);
  args.written = Layout(outputs, &Axis::out_stride);
  args.reduced = Layout(origins, &Axis::in_stride);
  args.packs = element_count(outputs);
  pass.shape = {static_cast<int>(threads_of(tiling)), 1, 1};
  pass.blocks = checked_blocks(ceil_div(args.packs, tiling.teams));
  pass.shared_bytes = static_cast<int>(
      tiling.teams * (sizeof(Team) + size_t{tiling.team_slots} * problem.operation.value_bytes));
}

}  // namespace samebits::detail
