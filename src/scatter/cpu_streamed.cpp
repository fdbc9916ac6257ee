// The sources are read once, in order. Each slot builds its tree as a binary counter does: it holds
// a finished subtree for each set bit of its count.
#include "scatter/cpu_streamed.hpp"

#include <vector>

#include "core/type_names.hpp"
#include "ops/cpu/fold.hpp"
#include "scatter/cpu.hpp"
#include "sweep/api.hpp"

namespace samebits::detail::cpu {
namespace {

// This runs on one thread, which a sort on more than these may beat.
constexpr int kMostThreads = 8;
// A record may have to come from memory, which takes as long as this many sources do.
constexpr int kLookahead = 64;
constexpr int kSourcesAtOnce = 2048;

template <class Op>
class Counters {
 public:
  using State = typename Op::State;

  explicit Counters(int64_t slots, int64_t sources)
      : upper_levels_(
            Op::any_order ? 0 : std::max<int>(std::bit_width<uint64_t>(sources) - kLevels, 0)),
        records_(slots),
        upper_(std::make_unique_for_overwrite<State[]>(slots * upper_levels_)) {}

  // Always inlined, since GCC drops the call of a function that only prefetches.
  SAMEBITS_SHARED void prefetch(uint64_t slot) const {
    __builtin_prefetch(&records_[std::min<uint64_t>(slot, records_.size() - 1)], 1);
  }
  uint32_t count(int64_t slot) const { return records_[slot].count; }

  void push(uint64_t slot, State state) {
    Record& record = records_[slot];
    const uint32_t before = record.count++;
    if constexpr (Op::any_order) {
      record.levels[0] = Op::join(record.levels[0], state);
    } else {
      // The carries are unpredictable, so the first few are computed whether or not they happen.
      State carried[kEagerLevels + 1] = {state};
      for (int i = 0; i < kEagerLevels; ++i)
        carried[i + 1] = Op::join(record.levels[i], carried[i]);
      const int carries = std::countr_one(before);
      if (carries <= kEagerLevels) return void(record.levels[carries] = carried[carries]);
      state = carried[kEagerLevels];
      for (int i = kEagerLevels; i < carries; ++i) state = Op::join(level(slot, i), state);
      level(slot, carries) = state;
    }
  }

  State total(int64_t slot) {
    if constexpr (Op::any_order) return level(slot, 0);
    uint32_t bits = count(slot);
    State state = level(slot, std::countr_zero(bits));
    while ((bits &= bits - 1) != 0) state = Op::join(level(slot, std::countr_zero(bits)), state);
    return state;
  }

 private:
  static constexpr int kLevels = Op::any_order ? 1 : 7, kEagerLevels = 4;

  // The levels above these are rarely reached, so most of their memory is never touched.
  struct alignas((kLevels + 1) * sizeof(State)) Record {
    State levels[kLevels] = {Op::identity()};
    uint32_t count = 0;
  };

  State& level(int64_t slot, int number) {
    return number < kLevels ? records_[slot].levels[number]
                            : upper_[slot * upper_levels_ + number - kLevels];
  }

  int upper_levels_;
  std::vector<Record> records_;
  std::unique_ptr<State[]> upper_;
};

template <class Op>
void stream(const GroupProblem& problem) {
  using Value = typename Op::Value;
  const Index& index = problem.index;
  const DefaultFloatEnvironment environment;
  const Values entries(DType::uint64, conversion_of(index.dtype, DType::int64), nullptr);
  const Values values(kDTypeOf<Value>, {problem.stored, problem.stored}, nullptr);
  const Buffers buffers(2, kSourcesAtOnce * sizeof(uint64_t));
  Settings how = problem.settings;
  Counters<Op> counters(index.size, index.count);

  const int64_t index_stride = index.layout.offset(1), stride = problem.positions[0].in_stride;
  for (int64_t first = 0; first < index.count; first += kSourcesAtOnce) {
    const int count = at_most(index.count - first, kSourcesAtOnce);
    const auto* slots = reinterpret_cast<const uint64_t*>(
        entries.at(index.data + first * index_stride, index_stride, count, buffers[0], 1));
    const auto* sources = reinterpret_cast<const Value*>(
        values.at(problem.source + first * stride, stride, count, buffers[1], 1));
    const auto size = static_cast<uint64_t>(index.size);
    for (int i = 0; i < std::min(count, kLookahead); ++i) counters.prefetch(slots[i]);
    for (int i = 0; i < count; ++i) {
      if (slots[i] >= size) [[unlikely]]
        throw_fault(index.fault_at(first + i), problem.index_shape);
      if (i + kLookahead < count) counters.prefetch(slots[i + kLookahead]);
      counters.push(slots[i], Op::load(sources[i], how));
    }
  }

  if (problem.original != nullptr) copy_original(problem);
  const int64_t pitch = problem.slots[0].out_stride;
  visit_type(typename Op::Outputs{}, problem.written, [&]<class Out>(Out) {
    for (int64_t first = 0; first < index.size; first += kRun) {
      const int count = at_most(index.size - first, kRun);
      char* to = problem.output + first * pitch;
      const auto* olds = reinterpret_cast<const Value*>(values.at(to, pitch, count, buffers[0], 1));
      for (int i = 0; i < count; ++i) {
        if (counters.count(first + i) == 0) continue;
        auto total = counters.total(first + i);
        if (problem.include_self) total = Op::join(Op::load(olds[i], how), total);
        how.count = counters.count(first + i) + problem.include_self;
        const Out result = Op::template finish<Out>(total, how);
        std::memcpy(to + i * pitch, &result, sizeof result);
      }
    }
  });
}

template <class... Ops>
bool stream_if_among(const GroupProblem& problem) {
  return ((problem.operation.type == type_name<Ops>() && (stream<Ops>(problem), true)) || ...);
}

}  // namespace

bool try_streaming(const GroupProblem& problem) {
  const Index& index = problem.index;
  // Every slot has a record, which the sources must be enough to pay for.
  const int64_t most_slots = problem.operation.any_order ? 2 * index.count : index.count / 4;
  if (problem.exact || index.offsets || !index.is_one_line() ||
      element_count(problem.columns) != 1 || index.size == 0 || index.size > most_slots ||
      threads_for(index.count) > kMostThreads) {
    return false;
  }
  const bool is_done = stream_if_among<Sum<float>, Sum<double>, Sum<uint64_t>, Lowest<float>,
                                       Lowest<double>, Lowest<uint64_t>>(problem);
  if (is_done) log_route("cpu_streamed_groups");
  return is_done;
}

}  // namespace samebits::detail::cpu
