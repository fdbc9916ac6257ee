// Names the kernels of wide sums, and launches them.
#include "exact/gpu.hpp"

#include "core/type_names.hpp"
#include "exact/kernels/args.hpp"
#include "runtime/cuda/alarm.hpp"
#include "runtime/cuda/api.hpp"
#include "scatter/api.hpp"

namespace samebits::detail::exact {
namespace {

// A thread's inputs should outweigh the clearing and joining of its digits.
constexpr int kFewestInputs = 32;
// Fewer splits would not pay for their shared totals.
constexpr int kFewestSplits = 4;

enum class Job : std::uint8_t { dense, groups, windows, parts, peaks };

struct WideKernel {
  Job job;
  DType accumulator;
  std::optional<DType> stored = {};  // none if the kernel learns it at run time

  auto operator<=>(const WideKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  cuda::KernelSource source() const {
    constexpr std::pair<const char*, const char*> kKernels[] = {
        {"exact/kernels/dense.cuh", "exact::sum_wide"},
        {"exact/kernels/groups.cuh", "exact::sum_wide_groups"},
        {"exact/kernels/groups.cuh", "exact::sum_wide_windows"},
        {"exact/kernels/parts.cuh", "exact::add_parts"},
        {"exact/kernels/parts.cuh", "exact::place_peaks"}};
    const auto [header, name] = kKernels[static_cast<int>(job)];
    const std::string_view value = type_name(accumulator);
    return {{header},
            job >= Job::parts ? cuda::instance(name, value)
                              : cuda::instance(name, value, stored ? type_name(*stored) : "void")};
  }
};

// Launches kernels whose threads each hold a WideTotal.
class Launcher {
 public:
  Launcher(DType requested, const Queue& queue)
      : accumulator_(accumulator_of(requested)), queue_(queue) {
    visit_type(Accumulators{}, accumulator_, [&]<class Value>(Value) {
      total_bytes_ = sizeof(WideTotal<Value>);
      shared_total_bytes = sizeof(SharedTotal<Value>);
    });
    threads_ = floor_pow2(kMaxSharedBytes / total_bytes_, kMostWideThreads);
    resident_threads = threads_ * 4 * cuda::multiprocessors(queue.device.index, queue.stream);
  }

  const cuda::Kernel& kernel(Job job, std::optional<DType> stored = {}) const {
    return cuda::kernel_for(WideKernel{job, accumulator_, stored}, queue_.device.index);
  }

  void launch(const cuda::Kernel& kernel, int64_t tasks, const void* args) const {
    const int64_t blocks = ceil_div(std::min<int64_t>(tasks, resident_threads), threads_);
    cuda::enqueue(kernel, {blocks, threads_, 1, threads_ * total_bytes_}, args, queue_.stream);
  }

  int64_t shared_total_bytes = 0;
  int resident_threads;

 private:
  DType accumulator_;
  Queue queue_;
  int total_bytes_ = 0, threads_;
};

// Waits for the kernels that check a logsumexp's peaks, unless a graph is being captured.
class PeakCheck {
 public:
  PeakCheck(bool is_needed, const Queue& queue, WideSink& sink) : queue_(queue) {
    if (is_needed && !cuda::is_capturing(queue.stream)) sink.alarm = alarm_.emplace().word();
  }

  void finish(const char* error) const {
    if (!alarm_) return;
    cuda::synchronize(queue_.device.index, queue_.stream);
    if (*alarm_->word() != 0) refuse(error);
  }

 private:
  Queue queue_;
  std::optional<cuda::Alarm> alarm_;
};

WideSink sink_of(const Problem& problem) {
  return {.output = problem.output,
          .written = real_part(problem.written),
          .keeps_states = problem.keeps_states,
          .has_peaks = problem.family == Family::logsumexp,
          .second = problem.second,
          .settings = problem.settings,
          .alarm = nullptr,
          .layout = Layout(problem.geometry.kept, &Axis::out_stride)};
}

WideOperand operand_of(const Problem& problem, int number) {
  return {input_source(problem, number), Layout(problem.geometry.kept, kOperandStrides[number]),
          Layout(problem.geometry.reduced, kOperandStrides[number])};
}

std::optional<DType> stored_type(const Source& input, const Source& factor = {}) {
  const DType stored = input.conversion.stored;
  const bool are_alike =
      factor.data == nullptr || (factor.plain && factor.conversion.stored == stored);
  return input.plain && are_alike ? std::optional(stored) : std::nullopt;
}

WideDenseArgs plan_dense(const Problem& problem, int resident_threads) {
  const auto& [kept, reduced] = problem.geometry;
  WideDenseArgs args{};
  args.outputs = problem.geometry.outputs();
  args.length = problem.geometry.length();
  args.by_outputs = Divisor(args.outputs);
  const bool by_columns = kept[0].extent >= kWarpSize && std::abs(kept[0].leading_stride()) <
                                                             std::abs(reduced[0].leading_stride());
  const int lanes = by_columns ? 1 : floor_pow2(args.length / kFewestInputs, kWarpSize);
  args.lane_bits = std::countr_zero<unsigned>(lanes);
  args.splits = std::min(resident_threads / (args.outputs * lanes),
                         args.length / (int64_t{4} * kFewestInputs * lanes));
  if (args.splits < kFewestSplits) args.splits = 1;
  args.skips_nan = problem.family == Family::nansum || problem.family == Family::nanmean;
  args.sink = sink_of(problem);
  args.input = operand_of(problem, 0);
  if (multiplies(problem.map)) args.factor = operand_of(problem, 1);
  if (has_mask(problem.map)) args.mask = operand_of(problem, operand_count(problem.map) - 1);
  return args;
}

}  // namespace

void on_gpu::reduce(const Problem& problem, Stream stream, Allocator* allocator,
                    const Forced& forced) {
  const Queue queue{problem.device, stream};
  const int device = problem.device.index;
  const Launcher launcher(problem.conversion.requested, queue);
  WideDenseArgs args = plan_dense(problem, launcher.resident_threads);
  const cuda::Kernel& kernel =
      launcher.kernel(Job::dense, stored_type(args.input.source, args.factor.source));

  std::optional<Problem> bracket = bracket_of(problem);
  const int64_t totals = args.splits > 1 ? args.outputs * launcher.shared_total_bytes : 0;
  const int64_t zeroed = totals + (bracket ? sizeof(uint32_t) : 0);
  const auto zeros = cuda::take_scratch(zeroed, device, stream, allocator);
  if (zeroed > 0) cuda::clear(zeros.get(), zeroed, device, stream);
  args.shared_totals = zeros.get();
  std::shared_ptr<void> peaks;
  if (bracket) {
    args.sink.settings.gave_up = bracket->settings.gave_up =
        reinterpret_cast<uint32_t*>(static_cast<char*>(zeros.get()) + totals);
    run(*bracket, stream, allocator, forced);
  } else if (args.sink.has_peaks && !problem.keeps_states) {
    const int64_t bytes = args.outputs * size_of(problem.operation.accumulator);
    peaks = cuda::take_scratch(bytes, device, stream, allocator);
    args.peaks = peaks.get();
    run(peaks_of(problem, peaks.get()), stream, allocator, forced);
  }
  const PeakCheck check(args.sink.has_peaks && problem.keeps_states, queue, args.sink);
  launcher.launch(kernel, args.outputs * args.splits << args.lane_bits, &args);
  check.finish("the shard holds an input that is above its peak");
}

void reduce_groups_on_gpu(const GroupProblem& problem, const Groups& groups, const Source& source,
                          int width, const GroupOptions& options,
                          const std::function<void(uint32_t*)>& fold_brackets) {
  const int device = problem.device.index;
  const Launcher launcher(problem.stored, {problem.device, options.stream});
  const cuda::Kernel& for_groups = launcher.kernel(Job::groups, stored_type(source));
  const cuda::Kernel& for_windows = launcher.kernel(Job::windows, stored_type(source));
  const int64_t columns = element_count(problem.columns);
  const int64_t windows = groups.longest > kWideWindow ? ceil_div(groups.sources, kWideWindow) : 0;
  const int64_t zeroed = 4 * (1 + ceil_div(groups.lists.count * columns / width, 32));
  const auto zeros = cuda::take_scratch(zeroed, device, options.stream, options.allocator);
  const auto totals = cuda::take_scratch(windows * columns * launcher.shared_total_bytes, device,
                                         options.stream, options.allocator);
  auto* gave_up = static_cast<uint32_t*>(zeros.get());
  cuda::clear(gave_up, zeroed, device, options.stream);
  fold_brackets(gave_up);

  WideGroupArgs args{};
  args.lists = groups.lists;
  args.columns = columns;
  args.by_columns = Divisor(columns);
  args.pack_bits = std::countr_zero<unsigned>(width);
  args.include_self = problem.include_self;
  args.given_up = gave_up + 1;
  args.shared_totals = totals.get();
  args.sink.output = problem.output;
  args.sink.written = real_part(problem.written);
  args.sink.settings = problem.settings;
  args.sink.settings.gave_up = gave_up;
  args.sink.layout = Layout(problem.columns, &Axis::out_stride);
  args.input = {source, Layout(problem.columns, &Axis::in_stride),
                Layout(problem.positions, &Axis::in_stride)};
  args.slots = Layout(problem.slots, &Axis::out_stride);
  args.units = groups.lists.count;
  launcher.launch(for_groups, args.units * columns, &args);
  args.units = windows;
  launcher.launch(for_windows, args.units * columns, &args);
}

void on_gpu::start_states(const View& peaks, DType requested, char* states, Stream stream) {
  const PerAxis<Axis> axes = input_axes(peaks);
  const PeaksArgs args{
      element_count(axes),
      state_bytes(requested),
      states,
      {static_cast<const char*>(peaks.data), nullptr, false, {peaks.dtype, requested}},
      Layout(merged(axes, "kept"), &Axis::in_stride)};
  const Launcher launcher(requested, {peaks.device, stream});
  launcher.launch(launcher.kernel(Job::peaks), args.outputs, &args);
}

void on_gpu::merge_states(Family family, DType requested, int64_t outputs,
                          std::span<const char* const> parts, char* merged, const Queue& queue) {
  const Launcher launcher(requested, queue);
  WidePartsArgs args{};
  args.outputs = outputs;
  args.states = args.sink.layout = Layout({{outputs, state_bytes(requested), 0}}, &Axis::in_stride);
  args.sink.output = merged;
  args.sink.keeps_states = true;
  const PeakCheck check(family == Family::logsumexp, queue, args.sink);
  for (std::size_t done = 0; done < parts.size();) {
    // A later launch adds to the result of the one before.
    args.parts[0] = merged;
    for (args.count = done > 0 ? 1 : 0; args.count < kPartsInLaunch && done < parts.size();)
      args.parts[args.count++] = parts[done++];
    launcher.launch(launcher.kernel(Job::parts), outputs, &args);
  }
  check.finish("the parts have different peaks");
}

void on_gpu::finish_states(const Problem& problem, Stream stream) {
  const WidePartsArgs args{problem.geometry.outputs(),
                           1,
                           {problem.input},
                           Layout(problem.geometry.kept, &Axis::in_stride),
                           sink_of(problem)};
  const Launcher launcher(problem.conversion.requested, {problem.device, stream});
  launcher.launch(launcher.kernel(Job::parts), args.outputs, &args);
}

std::vector<cuda::KernelSource> usual_kernels(DType input) {
  const DType accumulator = accumulator_of(input), stored = conversion_of(input, input).stored;
  std::vector sources{WideKernel{Job::dense, accumulator, stored}.source(),
                      WideKernel{Job::parts, accumulator}.source()};
  if (is_integral(input)) return sources;
  for (const Job job : {Job::groups, Job::windows})
    sources.push_back(WideKernel{job, accumulator, stored}.source());
  if (is_real(input)) sources.push_back(WideKernel{Job::peaks, accumulator}.source());
  return sources;
}

}  // namespace samebits::detail::exact
