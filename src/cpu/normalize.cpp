#include <vector>

#include "cpu/fold.hpp"
#include "cpu/reduce.hpp"

namespace samebits::detail::cpu {
namespace {

template <class Scale>
void scale(const Scaling& scaling) {
  using Value = typename Scale::Op::Value;
  std::vector<RowFactors<Value>> factors(Geometry::count(scaling.rows));
  Problem problem = scaling.factors;
  place_factors(problem, reinterpret_cast<char*>(factors.data()));
  reduce(problem);

  const DefaultFloatEnvironment environment;
  const Layout in(scaling.rows, &Axis::in_stride);
  const Layout out(scaling.rows, &Axis::out_stride);
  const auto [length, in_stride, out_stride] = scaling.along;
  const Weight weight = scaling.weight;
  const auto read = reader_for<Value>(problem.conversion);
  const auto read_weights = reader_for<Value>({weight.dtype, kDTypeOf<Value>});
  Value values[kRun];
  Value weights[kRun];
  std::fill_n(weights, kRun, 1);
  for (int64_t row = 0; row < std::ssize(factors); ++row) {
    for (int64_t first = 0; first < length; first += kRun) {
      const int count = run_of(length - first);
      read(scaling.input + in.offset(row) + first * in_stride, in_stride, count, values);
      if (weight.data != nullptr)
        read_weights(weight.data + first * weight.stride, weight.stride, count, weights);
      char* to = scaling.output + out.offset(row) + first * out_stride;
      visit_type(typename Scale::Op::Outputs{}, scaling.written, [&]<class Out>(Out) {
        for (int i = 0; i < count; ++i) {
          const Out result = to_result<Out>(Scale::apply(values[i], factors[row]) * weights[i]);
          std::memcpy(to + i * scaling.along.out_stride, &result, sizeof result);
        }
      });
    }
  }
}

}  // namespace

void normalize(const Scaling& scaling) {
  if (Geometry::count(scaling.rows) == 0) return;
  visit_scaling(scaling.kind, scaling.factors.written,
                [&]<class Scale>(Scale) { scale<Scale>(scaling); });
}

}  // namespace samebits::detail::cpu
