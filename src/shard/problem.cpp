// Validates shards and parts, and works out the merges and the finishing of a partial reduction.
#include "shard/problem.hpp"

#include "exact/api.hpp"
#include "ops/recipes.hpp"

namespace samebits::detail {
namespace {

std::string to_text(Span span) {
  return std::to_string(span.begin) + " up to " + std::to_string(span.end);
}

std::vector<Span> spans_unless_empty(Span span) {
  return span.end > span.begin ? std::vector{span} : std::vector<Span>{};
}

std::string to_text(const Task& task) {
  return std::string(name_of(task.reduction)) + " of " + samebits::name_of(task.input) +
         (task.dtype ? std::string(" as ") + samebits::name_of(*task.dtype) : "") + " over axis " +
         std::to_string(task.axis) + " into the shape " + to_string(task.result_shape()) +
         ", parameter " + std::to_string(task.parameter) + (task.is_exact() ? ", exact" : "");
}

bool match(const Task& a, const Task& b) {
  return a.reduction == b.reduction && a.input == b.input && a.dtype == b.dtype &&
         a.parameter == b.parameter && a.keepdims == b.keepdims && a.axis == b.axis &&
         a.shape == b.shape && a.order == b.order;
}

std::optional<View> checked_peak(const Task& task, const View* peak, Device device) {
  const bool is_needed = task.is_exact() && task.reduction == Reduction::logsumexp;
  if (peak == nullptr && is_needed)
    refuse("an exact part of logsumexp needs peak, the maximum over all shards");
  if (peak == nullptr) return std::nullopt;
  if (!is_needed) refuse("only an exact part of logsumexp takes a peak");
  checked_range(*peak, "peak");
  if (is_complex(peak->dtype)) throw DTypeError("peak must not be complex");
  if (peak->device != device)
    refuse("peak is on the device " + to_string(peak->device) + " but the shard is on " +
           to_string(device));
  return broadcast(*peak, task.result_shape(), "peak");
}

std::pair<Part, std::vector<Merge>> make_exact_merge(const std::vector<HeldPart>& parts) {
  Merge all{{}, 0};
  int64_t count = 0;
  for (const HeldPart& held : parts) {
    const Span span = held.part->spans.empty() ? Span{0, 0} : held.part->spans[0];
    all.spans.push_back({span, held.states});
    count = std::min(count + span.end, kMaxElements + 1);
  }
  return {Part(parts[0].part->task, spans_unless_empty({0, count})), {all}};
}

}  // namespace

int count_pieces(Span span) {
  int count = 0;
  for (int64_t position = span.begin; position < span.end; position += piece_at(position, span.end))
    ++count;
  return count;
}

DType Task::requested() const { return requested_dtype(reduction, input, dtype); }

Dims Task::result_shape() const { return samebits::result_shape(shape, {axis}, keepdims); }

Part::Part(const Task& task, std::vector<Span> given) : task(task), spans(std::move(given)) {
  if (task.shape.empty() || task.axis < 0 ||
      task.shape[checked_axis(task.axis, task.shape.size())] != 1)
    refuse("a shard must have the axis that is cut");
  // Throws for an unknown dtype, which a stored part could hold.
  size_of(task.input);
  const DType requested = task.requested();
  // Merges can add any number of inputs later, so choose the operation for the largest count.
  const Family family =
      recipe_for(task.reduction, task.parameter).family_for(requested, kMaxElements);
  operation = find_operation(family, requested);
  if (task.order == Order::inner_tree) refuse("shards merge in the orders tree and exact alone");
  check_order(recipe_for(task.reduction, task.parameter), task.order);
  if (task.is_exact()) operation.state_bytes = exact::state_bytes(requested);
  piece_bytes = checked_count(task.shape, "a shard") * operation.state_bytes;
  bytes = 0;
  int64_t reached = -1;
  for (const Span& span : spans) {
    if (span.begin <= reached || span.end <= span.begin || span.end > kMaxElements ||
        __builtin_add_overflow(bytes, (task.is_exact() ? 0 : count_pieces(span)) * piece_bytes,
                               &bytes)) {
      refuse("the positions " + to_text(span) + " are out of order, or past the limit of 2^48");
    }
    reached = span.end;
  }
  if (!task.is_exact()) return;
  if (!spans.empty() && (spans.size() > 1 || spans[0].begin > 0))
    refuse("an exact part has no positions");
  bytes = piece_bytes;
}

Shard make_shard(Reduction reduction, const View& shard, int64_t named_axis, int64_t offset,
                 const Options& options) {
  checked_range(shard, "the shard");
  if (shard.shape.empty()) refuse("a shard must have at least one dimension");
  if (offset < 0 || offset > kMaxElements)
    refuse("offset must be from 0 to 2^48, not " + std::to_string(offset));
  if (options.order == Order::exact) offset = 0;
  if (options.where != nullptr) refuse("a shard takes no where");
  if (options.initial) refuse("a shard takes no initial");
  const int axis = checked_axis(named_axis, shard.shape.size());
  const Span span{offset, offset + shard.shape[axis]};
  const Family family = recipe_for(reduction).family;
  const double parameter = family == Family::moments   ? options.correction
                           : family == Family::squares ? options.ord
                                                       : 0;
  Task task{reduction,        shard.dtype, options.dtype, parameter,
            options.keepdims, axis,        shard.shape,   options.order};
  task.shape[axis] = 1;
  const Part part(task, spans_unless_empty(span));

  // An empty shard is valid even where an empty reduction is not.
  const View input = part.spans.empty() && !task.is_exact()
                         ? View(static_cast<char*>(placeholder_address()) + (int64_t{1} << 60),
                                shard.dtype, task.shape, shard.device)
                         : shard;
  const DType result = result_dtype(reduction, shard.dtype, options.dtype);
  Problem problem = make_problem(reduction, input, {axis},
                                 {placeholder_address(), result, task.result_shape(), shard.device},
                                 task.options());
  const auto to_states = [&](int64_t bytes) {
    return bytes / size_of(result) * part.operation.state_bytes;
  };
  for (Axis& kept : problem.geometry.kept) kept.out_stride = to_states(kept.out_stride);
  const int64_t first_output =
      to_states(problem.output - static_cast<char*>(placeholder_address()));
  problem.operation = part.operation;
  problem.exact = task.is_exact();
  problem.output = nullptr;
  problem.written = DType::uint8;
  problem.keeps_states = true;
  return {part, span, problem, first_output, checked_peak(task, options.peak, shard.device)};
}

Problem runs_of(const Shard& shard, int64_t first, int64_t length, int64_t count, char* states) {
  Problem problem = shard.problem;
  auto& [kept, reduced] = problem.geometry;
  const int64_t stride = reduced[0].in_stride;
  problem.input += first * stride;
  problem.output = states + shard.first_output;
  reduced = {{length, stride, 0}};
  kept.push_back({count, length * stride, shard.part.piece_bytes});
  sort_by_memory(kept);
  kept = merged(kept, "kept");
  return problem;
}

std::pair<Part, std::vector<Merge>> make_merges(const std::vector<HeldPart>& parts) {
  if (parts.empty()) refuse("there are no parts to merge");
  const Part& model = *parts[0].part;
  std::vector<HeldSpan> held;
  for (auto [part, states, device] : parts) {
    if (device != parts[0].device) {
      refuse("the parts are on the devices " + to_string(parts[0].device) + " and " +
             to_string(device));
    }
    if (!match(part->task, model.task))
      refuse("the parts do not match: one is " + to_text(model.task) + ", and another is " +
             to_text(part->task));
    if (model.task.is_exact()) continue;
    for (const Span& span : part->spans) {
      held.push_back({span, states});
      states += count_pieces(span) * model.piece_bytes;
    }
  }
  if (model.task.is_exact()) return make_exact_merge(parts);
  std::sort(held.begin(), held.end(),
            [](const HeldSpan& a, const HeldSpan& b) { return a.span.begin < b.span.begin; });

  std::vector<Span> unions;
  std::vector<Merge> merges;
  for (const HeldSpan& next : held) {
    if (!unions.empty() && next.span.begin < unions.back().end) {
      refuse("parts overlap: they hold the positions " + to_text(merges.back().spans.back().span) +
             " and " + to_text(next.span));
    }
    if (unions.empty() || next.span.begin > unions.back().end) {
      merges.push_back({{},
                        unions.empty() ? 0
                                       : merges.back().offset +
                                             count_pieces(unions.back()) * model.piece_bytes});
      unions.push_back(next.span);
    }
    unions.back().end = next.span.end;
    merges.back().spans.push_back(next);
  }
  return {Part(model.task, unions), merges};
}

std::vector<Problem> make_finishings(const HeldPart& held, const View& first,
                                     const std::optional<View>& second, bool factors) {
  const Part& part = *held.part;
  const Span whole = part.spans.empty() ? Span{0, 0} : part.spans[0];
  if (whole.begin > 0 || part.spans.size() > 1) {
    refuse("there is a gap: no part holds the positions " +
           to_text(whole.begin > 0 ? Span{0, whole.begin} : Span{whole.end, part.spans[1].begin}));
  }
  const Task& task = part.task;
  const Recipe recipe = recipe_for(task.reduction, task.parameter);
  if (second.has_value() != (factors || recipe.second))
    refuse(std::string(recipe.name) + (second ? " has one result" : " has two results"));
  if (whole.end == 0) check_has_empty_value(recipe, task.parameter);
  if (second)
    check_no_overlap(first, checked_range(first, "out"), *second, checked_range(*second, "out"),
                     "the other output");

  const DType requested = task.requested();
  const Dims shape = task.result_shape();
  const Dims steps = contiguous_strides(shape, DType::uint8);
  std::vector<Problem> finishings;
  const auto add = [&](const View& out, DType dtype, Result result) {
    check_output(out, shape, factors ? accumulator_of(requested) : dtype, held.device);
    check_no_overlap(out, {0, 0}, out, checked_range(out, "out"));
    Problem problem{};
    problem.operation = part.operation;
    problem.exact = task.is_exact();
    problem.family = recipe.family;
    problem.conversion = {task.input, requested};
    problem.written = without_sign(out.dtype);
    problem.settings = settings_for(recipe, requested, whole.end, task.options());
    problem.settings.result = result;
    problem.device = held.device;
    problem.input = held.states;
    problem.output = static_cast<char*>(const_cast<void*>(out.data));
    PerAxis<Axis> kept;
    for (int i = shape.size() - 1; i >= 0; --i)
      kept.push_back({shape[i], steps[i] * part.operation.state_bytes, out.byte_strides[i]});
    if (part.piece_bytes == 0) return;
    problem.geometry = {merged(kept, "kept"), {{count_pieces(whole), part.piece_bytes, 0}}};
    finishings.push_back(problem);
  };
  add(first, result_dtype(task.reduction, task.input, task.dtype),
      factors ? Result::logarithm : recipe.result);
  if (second)
    add(*second, second_dtype(task.reduction, task.input, task.dtype).value_or(requested),
        recipe.second.value_or(Result::peak));
  return finishings;
}

}  // namespace samebits::detail
