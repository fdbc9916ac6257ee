#include "sweep/cpu_tiles.hpp"

namespace samebits::detail::cpu {
namespace {

void set_value(char* to, int bytes, double value) {
  bytes == sizeof(float) ? void(*reinterpret_cast<float*>(to) = static_cast<float>(value))
                         : void(*reinterpret_cast<double*>(to) = value);
}

// Calls `visitor(done, count, offset)` for each stretch of `range` that one stride walks.
template <class Visitor>
void each_stretch(const Walk& walk, Range range, Visitor visitor) {
  for (int done = 0; done < range.count;) {
    const int count = walk.reach(range.first + done, range.count - done);
    visitor(done, count, walk.offset(range.first + done));
    done += count;
  }
}

}  // namespace

Walk::Walk(const SweepAxes& axes, int operand) {
  axes_[0] = {1, 0};
  for (const SweepAxis& axis : axes) {
    const int64_t stride = axis.strides[operand];
    if (count_ > 0 && stride == axes_[count_ - 1].extent * axes_[count_ - 1].stride) {
      axes_[count_ - 1].extent *= axis.extent;
    } else {
      axes_[count_++] = {axis.extent, stride};
    }
  }
  count_ = std::max(count_, 1);
}

TileOperand::TileOperand(const SweepProblem& problem, int operand, const SweepAxes& outer,
                         const SweepAxes& inner, char* buffer)
    : entry_(problem.operands[operand]),
      outer_(outer, operand),
      inner_(inner, operand),
      outer_positions_(outer, kPositionsOperand),
      inner_positions_(inner, kPositionsOperand),
      value_bytes_(size_of(problem.accumulator)),
      element_bytes_(size_of(entry_.dtype)),
      fill_(filler_for(problem.accumulator)),
      buffer_(buffer) {
  auto bits = reinterpret_cast<std::intptr_t>(entry_.data);
  for (const SweepAxes* axes : {&outer, &inner}) {
    for (const SweepAxis& axis : *axes) bits |= axis.strides[operand];
  }
  streams_ = problem.streams(operand) && inner_.stride() == element_bytes_;
  aligned_ = bits % element_bytes_ == 0;
  plain_ = entry_.kind == OperandKind::array && aligned_ && entry_.dtype == problem.accumulator;
  if (entry_.kind == OperandKind::constant) {
    set_value(buffer_, value_bytes_, entry_.constant);
    fill_(buffer_, 0, 1, kSweepStep, buffer_);
  }
  if (entry_.kind != OperandKind::array) return;
  read_ = reader_for(problem.accumulator, {entry_.dtype, problem.accumulator});
  round_ = rounder_for(problem.accumulator, entry_.dtype);
}

bool TileOperand::is_in_place(Range outer, Range inner) const {
  return plain_ && (inner_.stride() == value_bytes_ || inner.count == 1) &&
         inner_.reach(inner.first, inner.count) == inner.count &&
         outer_.reach(outer.first, outer.count) == outer.count;
}

Lines TileOperand::in_place(Range outer, Range inner) const {
  return {entry_.data + outer_.offset(outer.first) + inner_.offset(inner.first), outer_.stride()};
}

Lines TileOperand::read(Range outer, Range inner) {
  if (entry_.kind == OperandKind::constant) return {buffer_, 0, true};
  if (streams_) prefetch_after(outer, inner);
  if (is_in_place(outer, inner)) return in_place(outer, inner);
  const int64_t pitch = inner.count * value_bytes_;
  if (entry_.kind == OperandKind::one_hot) {
    for (int line = 0; line < outer.count; ++line)
      read_one_hot(outer.first + line, inner, buffer_ + line * pitch);
    return {buffer_, pitch};
  }
  const bool outer_is_even = outer_.reach(outer.first, outer.count) == outer.count;
  const bool inner_is_even = inner_.reach(inner.first, inner.count) == inner.count;
  const int lines = outer_is_even && outer_.stride() == 0 ? 1 : outer.count;
  const Held wanted{outer_.offset(outer.first) + (inner_is_even ? inner_.offset(inner.first) : 0),
                    lines, inner_is_even ? Range{-1, inner.count} : inner};
  const bool uniform =
      outer_is_even && inner_is_even && inner_.stride() == 0 && inner.count >= kSweepStep;
  if (!outer_is_even || wanted != held_) {
    held_ = outer_is_even ? wanted : Held{};
    if (uniform) {
      read_uniform(entry_.data + wanted.offset, lines);
    } else if (outer_is_even && inner_is_even && inner_.stride() != 0 &&
               outer_.stride() == inner.count * inner_.stride()) {
      read_(entry_.data + wanted.offset, inner_.stride(), lines * inner.count, buffer_);
    } else {
      for (int line = 0; line < lines; ++line)
        read_line(entry_.data + outer_.offset(outer.first + line), inner, buffer_ + line * pitch);
    }
  }
  return {buffer_, lines == 1 ? 0 : uniform ? kSweepStep * value_bytes_ : pitch, uniform};
}

// Tiles are read in bursts, between which the processor's own prefetcher would rest.
void TileOperand::prefetch_after(Range outer, Range inner) const {
  const int bytes = inner.count * element_bytes_;
  const bool is_dense = outer.count == 1 || outer_.stride() == bytes;
  const char* next = entry_.data + outer_.offset(outer.first) + inner_.offset(inner.first) +
                     outer.count * (is_dense ? bytes : outer_.stride());
  for (int line = 0; line < outer.count; ++line, next += outer_.stride()) {
    for (int done = 0; done < bytes; done += 64) __builtin_prefetch(next + done, 0, 2);
  }
}

void TileOperand::read_uniform(const char* first, int lines) const {
  if (plain_) return fill_(first, outer_.stride(), lines, kSweepStep, buffer_);
  alignas(64) char values[kSweepTile / kSweepStep * sizeof(double)];
  read_(first, outer_.stride(), lines, values);
  fill_(values, value_bytes_, lines, kSweepStep, buffer_);
}

void TileOperand::read_line(const char* line, Range inner, char* to) const {
  each_stretch(inner_, inner, [&](int done, int count, int64_t offset) {
    char* values = to + done * value_bytes_;
    if (inner_.stride() != 0) return read_(line + offset, inner_.stride(), count, values);
    if (!plain_) read_(line + offset, 0, 1, values);
    fill_(plain_ ? line + offset : values, 0, 1, count, values);
  });
}

void TileOperand::read_one_hot(int64_t line, Range inner, char* to) const {
  std::memset(to, 0, inner.count * value_bytes_);
  const auto distance_at = [&](int64_t index) {
    const char* target = entry_.data + outer_.offset(line) + inner_.offset(index);
    return *reinterpret_cast<const int64_t*>(target) - outer_positions_.offset(line) -
           inner_positions_.offset(index);
  };
  // Along a row, the first lane tells where the target is.
  const bool along_row = inner_positions_.stride() == 1;
  for (int done = 0; done < inner.count;) {
    const int count =
        along_row ? inner_positions_.reach(inner.first + done, inner.count - done) : 1;
    const int64_t distance = distance_at(inner.first + done);
    if (distance >= 0 && distance < count)
      set_value(to + (done + distance) * value_bytes_, value_bytes_, 1);
    done += count;
  }
}

Lines TileOperand::destination(Range outer, Range inner) const {
  return is_in_place(outer, inner) ? in_place(outer, inner)
                                   : Lines{buffer_, inner.count * value_bytes_};
}

void TileOperand::store(Range outer, Range inner) const {
  if (entry_.kind == OperandKind::constant || is_in_place(outer, inner)) return;
  const bool direct = aligned_ && inner_.stride() == element_bytes_;
  alignas(64) char elements[kSweepTile * sizeof(double)];
  for (int line = 0; line < outer.count; ++line) {
    char* start = entry_.data + outer_.offset(outer.first + line);
    each_stretch(inner_, inner, [&](int done, int count, int64_t offset) {
      round_(buffer_ + (line * inner.count + done) * value_bytes_, count,
             direct ? start + offset : elements);
      if (!direct) write_run(elements, element_bytes_, count, start + offset, inner_.stride());
    });
  }
}

}  // namespace samebits::detail::cpu
