// Starts, merges and finishes the states of exact parts.
#include "exact/cpu.hpp"
#include "exact/totals.hpp"
#include "runtime/cpu/threads.hpp"

namespace samebits::detail::exact {
namespace {

double peak_of(const char* state) {
  StateHeader header;
  std::memcpy(&header, state, sizeof header);
  return header.peak;
}

}  // namespace

void on_cpu::start_states(const View& peaks, DType requested, char* states) {
  const PerAxis<Axis> axes = input_axes(peaks);
  const Layout layout(merged(axes, "kept"), &Axis::in_stride);
  const int64_t bytes = state_bytes(requested), count = element_count(axes);
  const cpu::DefaultFloatEnvironment environment;
  std::fill_n(states, count * bytes, 0);
  visit_terms(requested, [&]<class T>(T peak) {
    const cpu::Reader read = cpu::reader_for(kDTypeOf<T>, {peaks.dtype, requested});
    for (int64_t i = 0; i < count; ++i) {
      read(static_cast<const char*>(peaks.data) + layout.offset(i), 0, 1,
           reinterpret_cast<char*>(&peak));
      const StateHeader header{0, to_result<T>(peak)};
      std::memcpy(states + i * bytes, &header, sizeof header);
    }
  });
}

void on_cpu::merge_states(Family family, DType requested, int64_t outputs,
                          std::span<const char* const> parts, char* merged) {
  const int64_t bytes = state_bytes(requested);
  const cpu::DefaultFloatEnvironment environment;
  visit_terms(requested, [&]<class T>(T) {
    const auto totals =
        std::make_unique<Totals<T>>(Goal{family, requested, false, requested, {}}, 1);
    for (int64_t offset = 0; offset < outputs * bytes; offset += bytes) {
      totals->start(1);
      for (const char* part : parts) {
        const double first = peak_of(parts[0] + offset), own = peak_of(part + offset);
        if (bit_cast<uint64_t>(own) != bit_cast<uint64_t>(first))
          refuse("the parts have different peaks: " + std::to_string(first) + " and " +
                 std::to_string(own));
        totals->add_state(0, part + offset);
      }
      totals->store_state(0, merged + offset);
    }
  });
}

void on_cpu::finish_states(const Problem& problem) {
  const Layout inputs(problem.geometry.kept, &Axis::in_stride);
  const Layout outputs(problem.geometry.kept, &Axis::out_stride);
  const Goal goal{problem.family, problem.conversion.requested, false, problem.written,
                  problem.settings};
  const cpu::DefaultFloatEnvironment environment;
  visit_terms(goal.requested, [&]<class T>(T) {
    const auto totals = std::make_unique<Totals<T>>(goal, 1);
    for (int64_t output = 0; output < problem.geometry.outputs(); ++output) {
      totals->start(1);
      totals->add_state(0, problem.input + inputs.offset(output));
      totals->round();
      totals->write(1, problem.output + outputs.offset(output), 0);
    }
  });
}

}  // namespace samebits::detail::exact
