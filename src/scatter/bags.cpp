// Embedding bags and their gradients, as grouped folds that gather their sources. The result groups
// the entries by bag and gathers the table's rows. The table's gradient does the reverse.
#include "scatter/bags.hpp"

#include <numeric>

#include "scatter/bag_problem.hpp"
#include "scatter/cpu.hpp"
#include "scatter/gpu.hpp"
#include "scatter/kernels/bag_row_steps.hpp"
#include "scatter/sort/cpu.hpp"
#include "scatter/sort/gpu.hpp"
#include "scatter/stepper.hpp"

namespace samebits {
namespace detail {
namespace {

char* address_of(const View& view) { return static_cast<char*>(const_cast<void*>(view.data)); }

Matrix matrix_of(const View& view) {
  return {address_of(view), view.byte_strides[0], view.byte_strides[1], view.shape[1]};
}

Integers integers_of(const std::optional<MutableView>& view) {
  return view ? Integers{view->data, view->dtype == DType::int64} : Integers{};
}

// Maps row-major positions to offsets.
Layout layout_of(const View& view) { return {merged(input_axes(view), "index"), &Axis::in_stride}; }

// Checks and lists the entries when it is made, so that a bad one stops the call before it writes.
class BagRunner {
 public:
  BagRunner(const Bags& bags, const BagProblem& problem, const GroupOptions& options,
            Integers entry_bags = {})
      : bags_(bags),
        problem_(problem),
        options_(options),
        steps_(problem.device, options),
        entries_(problem.indices.count),
        segments_(check()),
        lists_{segments_.lists.bounds, steps_.take<uint32_t>(entries_),
               steps_.take<uint32_t>(entries_), problem.rows, problem.bag_count} {
    steps_.run(ListEntries{entries_, problem.indices, problem.padding, lists_, entry_bags});
  }

  void reduce(const View& table, const View& out) {
    constexpr GroupReduction kReductions[] = {GroupReduction::sum, GroupReduction::mean,
                                              GroupReduction::amax};
    GroupProblem folded = make_gathered(kReductions[static_cast<int>(bags_.mode)], table, out);
    SortedEntries sorted{nullptr, lists_.bags, lists_.rows, entries_, problem_.bag_count};
    // Padding must not move the tree, so a sort takes it out.
    folded.fills_empty = problem_.padding < 0;
    const Groups groups = folded.fills_empty ? segments_ : sort(sorted);
    if (!folded.fills_empty) clear(out);
    fold(folded, groups, sorted, nullptr, nullptr);
  }

  void count(Integers sizes) const {
    steps_.run(CountBags{problem_.bag_count, lists_, problem_.padding >= 0, sizes});
  }

  void find_winners(const View& table, const View& maxima, Integers winners) const {
    const int64_t runs = ceil_div(problem_.columns, kColumnRun);
    steps_.run(FindWinners{problem_.bag_count * runs, runs, lists_, problem_.dtype,
                           matrix_of(table), matrix_of(maxima), winners},
               (entries_ / (problem_.bag_count + 1) + 1) * kColumnRun);
  }

  void table_gradient(const View& grad, const std::optional<View>& winners, const View& out) {
    const GroupProblem folded = make_gathered(
        bags_.scale_grad_by_freq ? GroupReduction::mean : GroupReduction::sum, grad, out);
    int64_t* sizes = nullptr;
    uint32_t* words = nullptr;
    if (bags_.mode == BagMode::mean) {
      sizes = steps_.take<int64_t>(problem_.bag_count);
      count({sizes, true});
    } else if (winners) {
      const Index given = make_flat_index(*winners, "winners", 0);
      words = steps_.take<uint32_t>(given.count);
      steps_.run(NarrowWinners{given.count, given, words});
    }
    SortedEntries sorted{nullptr, lists_.rows, lists_.bags, entries_, problem_.rows};
    const Groups groups = sort(sorted);
    clear(out);
    fold(folded, groups, sorted, sizes, words);
  }

  void weights_gradient(const View& grad, const View& table, const View& out) const {
    steps_.run(DotRows{entries_, lists_, problem_.dtype, matrix_of(table), matrix_of(grad),
                       address_of(out), layout_of(out)},
               problem_.columns);
  }

 private:
  bool on_cpu() const { return is_cpu(problem_.device); }

  GroupProblem without_sources(const Index& index, const Dims& shape = {}) const {
    GroupProblem problem{};
    problem.device = problem_.device;
    problem.index = index;
    problem.index_shape = shape;
    return problem;
  }

  // A GPU call waits only for the check of an index that `may_be_bad`.
  Groups group(const Index& index, bool may_be_bad) const {
    GroupOptions options = options_;
    options.check = options.check && may_be_bad;
    return on_cpu() ? cpu::group(index, {}) : cuda::group(without_sources(index), options);
  }

  // Returns the bags as segments of the entries. If a fault does not throw, all are empty.
  Groups check() {
    const Dims& shape = bags_.indices.shape;
    if (on_cpu()) cpu::check_index(problem_.indices, shape);
    const auto verdict =
        on_cpu() ? nullptr : cuda::check_index(without_sources(problem_.indices, shape), options_);
    const int64_t count = problem_.bag_count + 1;
    auto* bounds = steps_.take<int64_t>(count);
    steps_.run(WriteBounds{count, problem_.offsets, shape[shape.size() - 1], entries_,
                           static_cast<const uint64_t*>(verdict.get()), bounds});
    return group(make_offsets({bounds, DType::int64, {count}, problem_.device}, entries_),
                 bags_.offsets.has_value());
  }

  // Groups the entries by slot, and sets their order.
  Groups sort(SortedEntries& sorted) {
    // A GPU's sort reads int32 faster than uint32.
    const DType dtype = sorted.left_out <= kMaxIndices ? DType::int32 : DType::uint32;
    const View slots(sorted.slots, dtype, {entries_}, problem_.device);
    Groups groups = group(make_plan_index(slots, sorted.left_out + 1), false);
    sorted.order = groups.lists.order;
    auto* trimmed = steps_.take<int64_t>(groups.lists.count + 1);
    steps_.run(TrimBounds{groups.lists.count + 1, sorted, groups.lists.bounds, trimmed});
    groups.lists.bounds = trimmed;
    return groups;
  }

  void clear(const View& out) const {
    const int64_t element = size_of(out.dtype);
    const int64_t row = problem_.columns * element;
    if (row == 0) return;
    // A task takes a dense row on a CPU, and a pack of one on a GPU.
    int64_t bytes = element;
    if (out.byte_strides[1] == element) bytes = on_cpu() ? row : std::gcd(row, kPackBytes);
    const int64_t width = bytes / element;
    const View pieces(out.data, out.dtype, {out.shape[0], problem_.columns / width},
                      {out.byte_strides[0], out.byte_strides[1] * width}, out.device);
    steps_.run(
        ClearOutput{out.shape[0] * pieces.shape[1], address_of(out), layout_of(pieces), bytes},
        width);
  }

  // `sizes` and `winners` are null, or make the terms of a mean's or a maximum's gradient.
  void fold(const GroupProblem& folded, Groups groups, const SortedEntries& sorted,
            const int64_t* sizes, const uint32_t* winners) {
    if (problem_.columns == 0 || groups.lists.count == 0) return;
    PlaceSources place{};
    place.tasks = entries_;
    place.sorted = sorted;
    place.dtype = problem_.dtype;
    place.sizes = sizes;
    if (bags_.weights) {
      place.given_weights = address_of(*bags_.weights);
      place.weight_layout = layout_of(*bags_.weights);
    }
    if (bags_.weights || sizes != nullptr) {
      place.weights = steps_.take<char>(entries_ * size_of(accumulator_of(problem_.dtype)));
      groups.terms = {Term::weighted, place.weights, nullptr, nullptr, 0};
    } else if (winners != nullptr) {
      place.keys = steps_.take<uint32_t>(entries_);
      groups.terms = {Term::won, nullptr, place.keys, winners, problem_.columns};
    }
    if (sorted.order != nullptr) place.sources = steps_.take<uint32_t>(entries_);
    if (place.sources != nullptr || place.weights != nullptr) steps_.run(place);
    groups.lists.order = sorted.order != nullptr ? place.sources : sorted.sources;
    on_cpu() ? cpu::reduce_groups(folded, groups) : cuda::reduce_groups(folded, groups, options_);
  }

  const Bags& bags_;
  const BagProblem& problem_;
  const GroupOptions& options_;
  Stepper steps_;
  int64_t entries_;
  Groups segments_;
  BagLists lists_;
};

}  // namespace

void embedding_bag_with_records(const View& table, const Bags& bags, const View& out,
                                const GroupOptions& options, const BagRecords& records) {
  const BagProblem problem = make_bags(bags, table, out, out);
  const auto check_record = [&](const std::optional<MutableView>& record, const char* name,
                                const Dims& shape, int64_t largest) {
    if (!record) return;
    check_integers(*record, name, shape, largest, out);
    for (const auto& input : {std::optional(table), std::optional(bags.indices), bags.offsets}) {
      if (input) check_beside(*input, "an input", *record);
    }
  };
  if (records.winners && bags.mode != BagMode::max) refuse("only the mode max has winners");
  check_record(records.winners, "winners", out.shape, problem.rows - 1);
  check_record(records.entry_bags, "entry_bags", bags.indices.shape, problem.bag_count);
  check_record(records.sizes, "sizes", {problem.bag_count}, problem.indices.count);
  BagRunner runner(bags, problem, options, integers_of(records.entry_bags));
  runner.reduce(table, out);
  if (records.sizes) runner.count(integers_of(records.sizes));
  if (records.winners) runner.find_winners(table, out, integers_of(records.winners));
}

std::vector<cuda::KernelSource> bag_kernels() {
  return sources_of<WriteBounds, ListEntries, CountBags, TrimBounds, PlaceSources, NarrowWinners,
                    ClearOutput, FindWinners, DotRows>();
}

}  // namespace detail

void embedding_bag(const View& table, const Bags& bags, const MutableView& out,
                   const GroupOptions& options, const std::optional<MutableView>& winners) {
  detail::embedding_bag_with_records(table, bags, out, options, {winners, {}, {}});
}

void embedding_bag_table_gradient(const View& grad, const Bags& bags, const MutableView& out,
                                  const GroupOptions& options, const std::optional<View>& winners) {
  using namespace detail;
  const View table = out;
  const BagProblem problem = make_bags(bags, table, grad, table);
  if (winners.has_value() != (bags.mode == BagMode::max))
    refuse("the gradient of the mode max needs winners, and no other takes them");
  if (winners) check_integers(*winners, "winners", grad.shape, problem.rows - 1, table);
  BagRunner(bags, problem, options).table_gradient(grad, winners, table);
}

void embedding_bag_weights_gradient(const View& grad, const View& table, const Bags& bags,
                                    const MutableView& out, const GroupOptions& options) {
  using namespace detail;
  if (bags.mode != BagMode::sum) refuse("only the mode sum takes weights");
  check_output(out, bags.indices.shape, table.dtype, table.device);
  const BagProblem problem = make_bags(bags, table, grad, out);
  BagRunner(bags, problem, options).weights_gradient(grad, table, out);
}

}  // namespace samebits
