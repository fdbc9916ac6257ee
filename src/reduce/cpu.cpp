#include "reduce/cpu.hpp"

#include <cstdlib>
#include <vector>

#include "reduce/api.hpp"
#include "reduce/cpu_rows.hpp"
#include "runtime/cpu/threads.hpp"

namespace samebits::detail {

bool folds_columns(const Geometry& geometry) {
  const Axis across = geometry.kept[0];
  const Axis along = geometry.reduced[0];
  if (across.extent < 8) return false;
  return along.extent < 8 || (across.leading_stride() != 0 &&
                              std::abs(across.leading_stride()) < std::abs(along.leading_stride()));
}

namespace cpu {
namespace {

// A thread folds a range of columns at a time. Its states take about this many bytes at each level
// of the tree, so that they stay in the cache.
constexpr int kRangeStateBytes = 16 << 10;
constexpr int64_t kPrefetchBytes = 4096;

// Each output's inputs are cut into splits, which threads fold on their own. If there are several,
// their states wait in `split_states_` and are folded last.
class Reducer {
 public:
  explicit Reducer(const Problem& problem)
      : problem_(problem),
        loops_(loops_for(problem.operation)),
        values_(accumulator_of(problem.conversion.requested), problem.conversion,
                reinterpret_cast<const char*>(problem.input_range.end)),
        line_(problem.geometry.kept[0]),
        outputs_(problem.geometry.outputs()),
        length_(problem.geometry.length()),
        threads_(threads_for(outputs_ * length_)),
        inputs_at_(problem.geometry.kept, &Axis::in_stride),
        outputs_at_(problem.geometry.kept, &Axis::out_stride) {
    for (int i = 0; is_mapped() && i < threads_; ++i) mapped_.emplace_back(problem, loops_);
  }

  void rows() {
    const int split_length = problem_.chained ? kInnerTreeBlock : RowFolder::kLongestSplit;
    cut_into(split_length);
    std::vector<RowFolder> folders;
    folders.reserve(threads_);
    for (int i = 0; i < threads_; ++i)
      folders.emplace_back(problem_, loops_, values_, at_most(length_, split_length));
    const int64_t runs = outputs_ * split_count_;
    // If rows interleave in memory, fold the same split of all of them while the cache holds it.
    const Axis along = problem_.geometry.reduced[0];
    const bool by_split = split_count_ > 1 && line_.in_stride < std::abs(along.in_stride);
    const bool short_rows =
        length_ * along.in_stride < kPrefetchBytes && line_.in_stride > kPrefetchBytes;
    const int64_t ahead = short_rows            ? line_.in_stride
                          : along.in_stride < 0 ? -kPrefetchBytes
                                                : kPrefetchBytes;
    const auto locate = [&](int64_t run) {
      return by_split ? std::pair(run % outputs_, run / outputs_)
                      : std::pair(run / split_count_, run % split_count_);
    };
    share_out(runs, threads_, [&](int thread, int64_t first, int64_t end) {
      RowFolder& folder = folders[thread];
      for (; first < end; first += folder.batch()) {
        const int count = at_most(end - first, folder.batch());
        const bool whole_rows = split_count_ == 1 && !is_mapped();
        for (int done = 0, rows = 0; whole_rows && done < count; done += rows) {
          rows = left_in_line(first + done, count - done);
          folder.add_rows(problem_.input + inputs_at_.offset(first + done), line_.in_stride, rows,
                          static_cast<int>(length_), ahead);
        }
        for (int i = 0; !whole_rows && i < count; ++i) {
          const auto [output, split] = locate(first + i);
          const int inputs = at_most(length_ - split * split_length, split_length);
          is_mapped() ? folder.add_mapped(mapped_[thread], output, split * split_length, inputs)
                      : folder.add(problem_.input + inputs_at_.offset(output), split * split_length,
                                   inputs, ahead);
        }
        const Planes states = folder.fold();
        if (split_count_ == 1) write(states, first, count);
        for (int i = 0; split_count_ > 1 && i < count; ++i) {
          const auto [output, split] = locate(first + i);
          loops_.copy(states + i, states_of(split, output), 1, split * split_length);
        }
      }
    });
    fold_splits();
  }

  void columns() {
    const auto most_lanes = static_cast<int>(
        whole_granules(ceil_div(line_.extent, ceil_div(line_.extent, range_lanes()))));
    const int64_t per_line = ceil_div(line_.extent, most_lanes);
    const int64_t ranges = outputs_ / line_.extent * per_line;
    const int64_t wanted_splits = threads_ > 1 ? ceil_div<int64_t>(4 * threads_, ranges) : 1;
    const int64_t even =
        ceil_pow2(std::max<int64_t>(ceil_div(length_, wanted_splits), 8 * kStripRows));
    const int64_t split_length = problem_.chained ? kInnerTreeBlock : even;
    cut_into(split_length);
    std::vector<std::pair<Subtrees, StripFolder>> folders;
    folders.reserve(threads_);
    for (int i = 0; i < threads_; ++i) {
      folders.emplace_back(Subtrees(loops_, split_length / kStripRows, most_lanes),
                           StripFolder(loops_, values_, problem_.settings));
    }
    const Layout reduced(problem_.geometry.reduced, &Axis::in_stride);
    const int64_t strip_bytes = kStripRows * problem_.geometry.reduced[0].in_stride;
    const int64_t ahead =
        strip_bytes * ceil_div(kPrefetchBytes, std::max<int64_t>(std::abs(strip_bytes), 1));
    share_out(ranges * split_count_, threads_, [&](int thread, int64_t task, int64_t end) {
      auto& [subtrees, folder] = folders[thread];
      for (; task < end; ++task) {
        const int64_t range = task / split_count_;
        const int64_t split = task % split_count_;
        const int64_t column = range % per_line * most_lanes;
        const int64_t output = range / per_line * line_.extent + column;
        const int lanes = at_most(line_.extent - column, most_lanes);
        const char* top = problem_.input + inputs_at_.offset(output);
        const int64_t last = std::min(length_, (split + 1) * split_length);
        subtrees.start(lanes);
        for (int64_t row = split * split_length; row < last; row += kStripRows) {
          const int live = at_most(last - row, kStripRows);
          if (is_mapped()) {
            mapped_[thread].fold_strip(output, lanes, row, live, subtrees.next());
          } else {
            const char* rows[kStripRows];
            reduced.addresses(top, row, 1, rows);
            folder.fold(rows, live, line_.in_stride, lanes, row,
                        length_ > kStripRows ? ahead : kPrefetchBytes / 4, subtrees.next());
          }
          subtrees.push();
        }
        split_count_ == 1 ? write(subtrees.total(), output, lanes)
                          : loops_.copy(subtrees.total(), states_of(split, output), lanes, 0);
      }
    });
    fold_splits();
  }

 private:
  bool is_mapped() const { return problem_.map != MapKind::none; }

  // Columns that are not contiguous use little of each cache line, and the next strip reads the
  // same lines again. A narrow range keeps those in the cache.
  int range_lanes() const {
    const bool apart = line_.in_stride > size_of(problem_.conversion.stored);
    return apart ? kRun : std::max(kRun, kRangeStateBytes / loops_.state_bytes);
  }

  int left_in_line(int64_t output, int limit) const {
    return at_most(line_.extent - output % line_.extent, limit);
  }

  void cut_into(int64_t split_length) {
    split_count_ = std::max<int64_t>(1, ceil_div(length_, split_length));
    if (split_count_ > 1)
      split_states_.emplace(1, whole_granules(split_count_ * outputs_) * loops_.state_bytes);
  }

  Planes states_of(int64_t split, int64_t output) const {
    return {(*split_states_)[0], whole_granules(split_count_ * outputs_),
            split * outputs_ + output};  // NOLINT(bugprone-unchecked-optional-access)
  }

  void fold_splits() const {
    if (split_count_ == 1) return;
    Subtrees subtrees(loops_, split_count_, at_most(outputs_, kRun),
                      problem_.chained ? 1 : kMaxElements);
    const DefaultFloatEnvironment environment;
    for (int64_t output = 0; output < outputs_; output += kRun) {
      const int lanes = at_most(outputs_ - output, kRun);
      subtrees.start(lanes);
      for (int64_t split = 0; split < split_count_; ++split) {
        loops_.copy(states_of(split, output), subtrees.next(), lanes, 0);
        subtrees.push();
      }
      write(subtrees.total(), output, lanes);
    }
  }

  void write(Planes states, int64_t first, int count) const {
    const SecondOutput& second = problem_.second;
    Settings other = problem_.settings;
    other.result = second.result;
    for (int done = 0; done < count;) {
      const int lanes = left_in_line(first + done, count - done);
      const int64_t offset = outputs_at_.offset(first + done);
      if (problem_.keeps_states) {
        loops_.pack(states + done, lanes, problem_.origin, problem_.output + offset,
                    line_.out_stride);
      } else {
        write_results(loops_, states + done, lanes, problem_.written, problem_.settings,
                      problem_.output + offset, line_.out_stride);
      }
      if (second.output != nullptr) {
        write_results(loops_, states + done, lanes, second.written, other,
                      second.output + (offset << second.shift), line_.out_stride << second.shift);
      }
      done += lanes;
    }
  }

  const Problem& problem_;
  const LoopTable& loops_;
  Values values_;
  Axis line_;
  int64_t outputs_;
  int64_t length_;
  int threads_;
  Layout inputs_at_;
  Layout outputs_at_;
  std::vector<MappedValues> mapped_;  // one for each thread
  int64_t split_count_ = 1;
  std::optional<Buffers> split_states_;
};

}  // namespace

void reduce(const Problem& problem) {
  if (problem.geometry.outputs() == 0) return;
  Reducer reducer(problem);
  folds_columns(problem.geometry) ? reducer.columns() : reducer.rows();
}

}  // namespace cpu
}  // namespace samebits::detail
