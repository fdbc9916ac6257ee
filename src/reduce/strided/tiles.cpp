// Chooses how the route `tiles` lays its threads over an input. The aim is that a warp's loads
// coalesce, its stores to shared memory avoid bank conflicts, and few loads are wasted. In the sum
// of a transposed 1001 x 1001 matrix, for example, a line is a column of the stored matrix, so
// neighbouring lanes should read neighbouring lines. Where several arrangements could do that, a
// small cost model decides. kernels/tile_indexing.hpp defines lines, windows and teams.
#include "reduce/strided/tiles.hpp"

#include <array>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "reduce/routes.hpp"

namespace samebits::detail {
namespace {

// Keeps the number of blocks below 2^31, however few inputs each of them takes.
constexpr int64_t kMostInputs = int64_t{1} << 37;
// The most inputs of one output. The margin is for threads that compute positions past the end.
constexpr int64_t kLongest = (int64_t{1} << 31) - (1 << 20);

double fraction(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

int64_t threads_of(const TileIndexing& indexing) {
  const int64_t lanes = indexing.arrangement == Lanes::across_teams ? 1 : indexing.lanes.value();
  return round_up(lanes * indexing.depth.value() * indexing.teams, kWarpSize);
}

// Broadcast axes count as far apart, since lanes across them would read nothing new.
int64_t distance_of(const Axis& axis) {
  return axis.in_stride == 0 ? std::numeric_limits<int64_t>::max() : std::abs(axis.in_stride);
}

// The reduced axis with the smallest stride. An innermost axis shorter than a sector does not
// count, since it gives a warp too little to read.
int closest_reduced_axis(const PerAxis<Axis>& reduced) {
  const int first = has_sub_sector_lines(reduced) ? 1 : 0;
  const auto closer = [](const Axis& a, const Axis& b) { return distance_of(a) < distance_of(b); };
  const Axis* closest = std::min_element(reduced.begin() + first, reduced.end(), closer);
  return static_cast<int>(closest - reduced.begin());
}

// Teams are numbered along these axes: the kept ones, the reduced ones outside a line, and one that
// counts the windows of a line.
struct TeamAxis {
  Axis output;        // its extent, with strides of 0 unless it is a kept axis
  int64_t positions;  // how far a step along it moves the window
  int64_t distance;   // and about how many bytes that step moves in the input
};

// Sorted by distance, so that neighbouring teams read neighbouring memory.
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

struct Lengths {
  int64_t window;
  int64_t split;
};

// Chooses among the arrangements of lanes, and sizes the windows.
class TilePlanner {
 public:
  explicit TilePlanner(const Problem& problem)
      : kept_(problem.geometry.kept),
        reduced_(problem.geometry.reduced),
        element_(size_of(problem.conversion.stored)),
        value_(problem.operation.value_bytes),
        state_(problem.operation.state_bytes),
        items_(items_per_thread(value_)),
        length_(problem.geometry.length()) {
    const int closest = closest_reduced_axis(reduced_);
    closest_axis_ = reduced_[closest];
    for (int i = 0; i < closest; ++i) line_ *= reduced_[i].extent;
  }

  TileIndexing choose() const {
    const Axis outputs = kept_[0];
    // A kept axis has the smallest stride, so lanes read neighbouring outputs. If those do not fill
    // a sector, lanes take neighbouring lines as well.
    if (distance_of(outputs) < distance_of(closest_axis_)) {
      const bool only_outputs =
          outputs.extent * outputs.in_stride >= kSectorBytes || line_ < 2 * shortest_split();
      const int64_t line = only_outputs ? length_ : line_;
      return across_teams(line, neighbouring_teams(line), shortest_split());
    }
    if (line_ == 1) return in_order();
    // If the lines are short and far apart, lanes do better to read neighbouring outputs.
    const bool sparse =
        distance_of(reduced_[0]) / 2 > closest_axis_.extent * std::abs(closest_axis_.in_stride);
    if (sparse && line_ <= kTileThreads && distance_of(outputs) < kSectorBytes) {
      return across_teams(length_, neighbouring_teams(length_), shortest_split());
    }

    TileIndexing best{};
    double least = std::numeric_limits<double>::infinity();
    const auto consider = [&](const TileIndexing& indexing) {
      if (const double cycles = cost(indexing); cycles < least) {
        least = cycles;
        best = indexing;
      }
    };
    // If one window covers the whole transposed matrix, the cache serves even loads in the
    // contract's order well, unless the matrix has large gaps in memory.
    const bool compact = !sparse || line_ <= kTileThreads;
    if (compact && line_ * closest_axis_.extent <= kTileThreads * items_) consider(in_order());
    if (line_ <= kTileThreads) consider(over_lines());
    if (line_ <= kTileThreads * items_ / 16) consider(down_lines());
    if (line_ < shortest_split()) return best;
    const int64_t teams = neighbouring_teams(line_);
    consider(across_teams(line_, teams, shortest_split()));
    if (teams > items_ / 2) consider(across_teams(line_, items_ / 2, shortest_split()));
    if (teams <= items_ / 4) consider(across_teams(line_, teams, 4 * shortest_split()));
    return best;
  }

 private:
  // Each split writes a state to the scratch, so short splits would need too much of it.
  int64_t shortest_split() const {
    return std::clamp<int64_t>(ceil_pow2(kInputPerScratch * state_ / element_), kWarpSize,
                               kTileThreads / 2);
  }
  // One warp folds a split.
  int64_t longest_split() const { return int64_t{kWarpSize} * items_; }

  // How many teams' lines lie side by side in memory, up to what a warp reads at once.
  int64_t neighbouring_teams(int64_t line) const {
    const auto axes = team_axes(kept_, reduced_, line, line);
    int64_t teams = 1;
    for (const TeamAxis& axis : axes) {
      if (teams >= items_ || axis.distance != teams * axes[0].distance) break;
      teams *= axis.output.extent;
    }
    return teams > items_ / 4 ? std::min<int64_t>(ceil_pow2(teams), items_) : teams;
  }

  // Estimates a warp's cycles for each useful load. The limit is its instructions, the cache lines
  // that it touches, or its stores' bank conflicts. Wasted loads and the states of short splits add
  // to that. The constants were fitted to timings of transposed sums.
  double cost(const TileIndexing& indexing) const {
    const bool ordered = indexing.arrangement == Lanes::in_order;
    const int64_t coalesced =
        ordered ? 1 : std::min<int64_t>({indexing.lanes.value(), closest_axis_.extent, kWarpSize});
    const int64_t spread = std::min<int64_t>(std::abs(reduced_[0].in_stride), kCacheLine);
    const double cache_lines = fraction(kWarpSize * spread, coalesced * kCacheLine);
    const double cycles =
        std::max({7.5, 7 + cache_lines / (ordered ? 8 : 3), 4.0 + conflicts(indexing)});
    const int64_t line = indexing.window_period.value();
    const double loads = fraction(threads_of(indexing) * items_ * ceil_div(line, indexing.window),
                                  line * indexing.teams);
    return cycles * loads *
           (1 + fraction(int64_t{2} * state_, int64_t{element_} << indexing.split_bits));
  }

  // How many ways a warp's store to the tile conflicts in the banks; 1 means no conflict.
  int conflicts(const TileIndexing& indexing) const {
    std::array<int, kWarpSize> stores{};
    for (int thread = 0; thread < items_; ++thread) {
      const ThreadCoords coords = indexing.coords_of(thread);
      const uint32_t line_start =
          indexing.arrangement == Lanes::across_teams && indexing.front_padding > 0
              ? coords.team * line_
              : 0;
      ++stores[indexing.tile_index(coords.team,
                                   line_start + coords.lane_start + coords.depth_index) &
               (items_ - 1)];
    }
    return *std::max_element(stores.begin(), stores.end()) * kWarpSize / items_;
  }

  // If the step can be a multiple of the inner axes' extents, a thread's addresses are evenly
  // spaced, and cheaper to compute.
  TileIndexing in_order() const {
    int64_t period = 1;
    for (const Axis& axis : reduced_) {
      if (period * axis.extent > kTileThreads || length_ < 2 * kTileThreads * items_) break;
      period *= axis.extent;
    }
    const Lengths lengths = choose_lengths(kTileThreads / period * period * items_);
    const int64_t lanes = round_up(ceil_div(lengths.window, items_), period);
    return make(Lanes::in_order, lanes, 1, lanes, length_, lengths);
  }

  TileIndexing over_lines() const {
    // Lanes store a line apart. Limit them so that at most two share a bank.
    const int64_t most_lanes = std::min(kTileThreads / line_, 2 * items_ / std::gcd(line_, items_));
    const Lengths lengths = choose_lengths(most_lanes * line_ * items_);
    const int64_t lanes = ceil_div(lengths.window, line_ * items_);
    return make(Lanes::over_lines, lanes, line_, lanes * line_, length_, lengths);
  }

  // A window may begin and end in the middle of a line, which takes one lane more.
  TileIndexing down_lines() const {
    const int64_t depth = ceil_div(line_, items_);
    const int64_t most_lanes = kTileThreads / depth;
    const int64_t spare = length_ > most_lanes * line_ ? 1 : 0;
    const Lengths lengths = choose_lengths((most_lanes - spare) * line_);
    TileIndexing indexing = make(Lanes::down_lines, ceil_div(lengths.window, line_) + spare, depth,
                                 depth, length_, lengths);
    indexing.lane_span = line_;
    indexing.origin_multiple = Divisor32(line_);
    indexing.front_padding = spare * round_up(line_, items_);
    indexing.team_pitch += indexing.front_padding;
    return indexing;
  }

  // A block has about `teams` teams, each with a window of one line. Splits are aligned within the
  // output and not within the line, so a team reads up to `overlap` positions past its window to
  // finish its last split.
  TileIndexing across_teams(int64_t line, int64_t teams, int64_t shortest) const {
    const int64_t most = kTileThreads / teams * items_;
    const bool whole = line == length_;
    const int64_t aligned = whole ? std::max<int64_t>(ceil_pow2(line), items_) : line & -line;
    const int64_t split = std::min(
        {longest_split(), floor_pow2(most), whole ? aligned : std::max(aligned, shortest)});
    const int64_t overlap = split - std::min(split, aligned);
    const auto depth_for = [&](int64_t window) {
      return ceil_div(std::min(window, line) + overlap, items_);
    };
    const auto loads_for = [&](int64_t window) {
      return depth_for(window) * ceil_div(line, window);
    };
    // Any length of window is correct, but one that is not a multiple of the split needs shared
    // memory for one more split.
    const int64_t unit = split > kWarpSize ? split : split - overlap;
    int64_t window = even_window(line, most - overlap, unit);
    if (overlap > 0 && window > items_ + unit) {
      const int64_t shallower =
          even_window(line, std::max(unit, (depth_for(window) - 1) * items_ - overlap), unit);
      if (loads_for(shallower) < loads_for(window)) window = shallower;
    }
    // Teams' regions of the tile are whole packs apart, so lanes reach the other banks of a pack
    // only if their lines start at different places in one. Use no more lanes than they can reach
    // banks.
    const int64_t pack = kPackBytes / value_;
    const int64_t lanes = std::min(teams, items_ / (whole ? pack : std::gcd(line, pack)));
    TileIndexing indexing = make(Lanes::across_teams, lanes, depth_for(window), depth_for(window),
                                 line, {window, split});
    indexing.teams *= lanes;
    indexing.front_padding = round_up(overlap, items_);
    indexing.team_pitch =
        indexing.front_padding + round_up(std::min(round_up(window, split), length_), items_);
    // Shared memory serves packs to eight lanes at once, without conflicts if all are of one team.
    // So round a team's runs up to eight where the block has threads to spare.
    const int64_t runs = round_up(indexing.runs.value(), 8);
    if (runs <= round_up(indexing.depth.value() * indexing.teams, kWarpSize) / indexing.teams)
      indexing.runs = Divisor32(runs);
    return padded(indexing);
  }

  // Pads each team's region by the number of packs that gives the fewest bank conflicts, and then
  // drops the teams that no longer fit in shared memory.
  TileIndexing padded(TileIndexing indexing) const {
    const int pack = kPackBytes / value_;
    const uint32_t bare = indexing.team_pitch;
    std::pair best{kWarpSize + 1, bare};
    for (; indexing.team_pitch < bare + items_ && best.first > kWarpSize / items_;
         indexing.team_pitch += pack) {
      best = std::min(best, {conflicts(indexing), indexing.team_pitch});
    }
    indexing.team_pitch = best.second;
    const auto fitting =
        kMaxSharedBytes / (sizeof(Team) + std::size_t{indexing.team_pitch} * value_);
    indexing.teams = std::min<uint32_t>(indexing.teams,
                                        fitting / indexing.lanes.value() * indexing.lanes.value());
    return indexing;
  }

  // Cuts an output into windows of at most `most` positions, and those into splits.
  Lengths choose_lengths(int64_t most) const {
    if (length_ <= most)
      return {length_, std::clamp<int64_t>(ceil_pow2(length_), items_, longest_split())};
    int64_t split = std::clamp<int64_t>(floor_pow2(most / 8), items_, longest_split());
    if (most % split != 0) split = std::max<int64_t>(split / 2, items_);
    return {even_window(length_, most, split), split};
  }

  // Cuts a line into the fewest windows of at most `most` positions, as evenly as whole splits
  // allow. A line of 1100 with `most` 1024 and splits of 64 gets windows of 576.
  static int64_t even_window(int64_t line, int64_t most, int64_t split) {
    return round_up(ceil_div(line, ceil_div(line, most / split * split)), split);
  }

  TileIndexing make(Lanes arrangement, int64_t lanes, int64_t depth, int64_t step, int64_t line,
                    Lengths lengths) const {
    return {
        .arrangement = arrangement,
        .lanes = Divisor32(lanes),
        .depth = Divisor32(depth),
        .lane_pitch = static_cast<uint32_t>(arrangement == Lanes::in_order       ? 1
                                            : arrangement == Lanes::across_teams ? 0
                                                                                 : line_),
        .step = Divisor32(step),
        .lane_span = kLongest,
        .teams = static_cast<uint32_t>(kTileThreads / (lanes * depth)),
        .window = static_cast<uint32_t>(lengths.window),
        .origin_multiple = Divisor32(1),
        .window_period = Divisor32(line),
        .split_bits = std::countr_zero<uint64_t>(lengths.split),
        .runs = Divisor32(round_up(lengths.window, lengths.split) / items_),
        .front_padding = 0,
        .team_pitch = static_cast<uint32_t>(round_up(lengths.window, items_) + kPackBytes / value_),
        .layout = Layout32(reduced_, element_, step)};
  }

  const PerAxis<Axis>& kept_;
  const PerAxis<Axis>& reduced_;
  int element_;
  int value_;
  int state_;
  int items_;
  int64_t length_;
  Axis closest_axis_;
  int64_t line_ = 1;
};

}  // namespace

Layout32::Layout32(const PerAxis<Axis>& axes, int element_bytes, uint32_t step)
    : stride_(static_cast<uint32_t>(axes[0].in_stride / element_bytes)),
      step_stride_(step * stride_),
      wraps_(axes.size() - 1) {
  uint32_t period = 1;
  for (int i = 0; i < wraps_; ++i) {
    period *= static_cast<uint32_t>(axes[i].extent);
    const auto jump = static_cast<uint32_t>(
        (axes[i + 1].in_stride - axes[i].extent * axes[i].in_stride) / element_bytes);
    const uint32_t span = std::min(period, kMaxSpan);
    const int shift = static_cast<int>(std::bit_width(2 * kMaxSpan * span));
    wrap_[i] = {Divisor32(period), jump, step % period, span, ceil_div(1U << shift, span), shift};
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

TileIndexing choose_tile_indexing(const Problem& problem) { return TilePlanner(problem).choose(); }

void lay_out_teams(const Problem& problem, const PerAxis<Axis>& written, Pass& pass) {
  KernelArgs& args = pass.args;
  const TileIndexing& indexing = args.tile_indexing;
  PerAxis<Axis> outputs;
  PerAxis<Axis> origins;
  for (const TeamAxis& axis : team_axes(written, problem.geometry.reduced,
                                        indexing.window_period.value(), indexing.window)) {
    outputs.push_back(axis.output);
    origins.push_back({axis.output.extent, axis.positions, 0});
  }
  outputs = merged(outputs, "kept");
  origins = merged(origins, "reduced");
  args.kept = Layout(outputs, &Axis::in_stride);
  args.written = Layout(outputs, &Axis::out_stride);
  args.reduced = Layout(origins, &Axis::in_stride);
  args.packs = element_count(outputs);
  pass.shape = {static_cast<int>(threads_of(indexing)), 1, 1};
  pass.blocks = checked_blocks(ceil_div(args.packs, indexing.teams));
  pass.shared_bytes =
      static_cast<int>(indexing.teams * (sizeof(Team) + size_t{indexing.team_pitch} *
                                                            problem.operation.value_bytes));
}

}  // namespace samebits::detail
