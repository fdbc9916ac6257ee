#include "reduce/cpu_map.hpp"

namespace samebits::detail::cpu {

MappedValues::MappedValues(const Problem& problem, const LoopTable& loops)
    : problem_(problem),
      loops_(loops),
      map_(mapper_for(problem.map, problem.operation.accumulator)),
      elements_(kMaxOperands, kRunBytes),
      rows_(kStripRows, (kRun + kGranule) * loops.value_bytes) {
  for (int i = 0; i < operand_count(problem.map); ++i) {
    const auto [data, conversion] = problem.operand(i);
    operands_[i] = {data,
                    Layout(problem.geometry.kept, kOperandStrides[i]),
                    Layout(problem.geometry.reduced, kOperandStrides[i]),
                    {}};
    if (!is_mask(problem.map, i))
      operands_[i].values.emplace(problem.operation.accumulator, conversion, nullptr);
  }
}

void MappedValues::read_line(int64_t output, int64_t position, const Axis& line, int count,
                             char* values) const {
  const char* elements[kMaxOperands] = {};
  for (int i = 0; i < operand_count(problem_.map); ++i) {
    const OperandReader& operand = operands_[i];
    const char* from =
        operand.data + operand.kept.offset(output) + operand.reduced.offset(position);
    const int64_t stride = line.*kOperandStrides[i];
    if (operand.values) {
      elements[i] = operand.values->at(from, stride, count, elements_[i], 1);
    } else if (stride == 1) {
      elements[i] = from;
    } else {
      char* mask = elements_[i];
      for (int j = 0; j < count; ++j) mask[j] = from[j * stride];
      elements[i] = mask;
    }
  }
  map_(elements, count, values);
}

void MappedValues::read_row(int64_t output, int64_t first, int count, char* values) const {
  const Axis& line = problem_.geometry.reduced[0];
  for (int done = 0, taken = 0; done < count; done += taken) {
    taken = at_most(line.extent - (first + done) % line.extent, std::min(count - done, kRun));
    read_line(output, first + done, line, taken, values + done * loops_.value_bytes);
  }
}

void MappedValues::fold_strip(int64_t output, int lanes, int64_t first, int live, Planes to) const {
  const char* rows[kStripRows];
  for (int i = 0; i < kStripRows; ++i) rows[i] = rows_[i < live ? i : 0];
  for (int done = 0; done < lanes; done += kRun) {
    const int count = at_most(lanes - done, kRun);
    for (int i = 0; i < live; ++i)
      read_line(output + done, first + i, problem_.geometry.kept[0], count, rows_[i]);
    loops_.fold_strip(rows, live, count, first, 0, to + done, problem_.settings);
  }
}

}  // namespace samebits::detail::cpu
