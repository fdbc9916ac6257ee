#include "cpu/reduce.hpp"

#include <algorithm>

#include <cstdlib>

#include "cpu/fold.hpp"
#include "ops/catalog.hpp"
#include "plan/layout.hpp"

namespace samebits::detail::cpu {
namespace {

template <class Op>
class Folder {
 public:
  using State = typename Op::State;
  using Value = typename Op::Value;

  explicit Folder(const Problem& problem)
      : problem_(problem),
        geometry_(problem.geometry),
        read_(reader_for<Value>(problem.conversion)),
        reduced_(geometry_.reduced, &Axis::in_stride) {}

  void rows() {
    const Layout in(geometry_.kept, &Axis::in_stride);
    const Layout out(geometry_.kept, &Axis::out_stride);
    const int64_t length = geometry_.length();
    Subtrees<Op> subtrees(block_length() / kRun, length, 1);
    for (int64_t row = 0, rows = geometry_.outputs(); row < rows; ++row) {
      subtrees.start(1);
      for (int64_t first = 0; first < length; first += kRun) {
        *subtrees.next() = fold_run(problem_.input + in.offset(row), first, run_of(length - first));
        subtrees.push();
      }
      write(subtrees.total(), 1, out.offset(row));
    }
  }

  void columns() {
    const Axis inner = geometry_.kept[0];
    const Layout in(geometry_.kept, &Axis::in_stride, kRun);
    const Layout out(geometry_.kept, &Axis::out_stride, kRun);
    const int64_t length = geometry_.length();
    const int64_t per_line = ceil_div(inner.extent, kRun);
    const int64_t strips = geometry_.outputs() / inner.extent * per_line;
    Subtrees<Op> subtrees(block_length(), length, run_of(inner.extent));
    for (int64_t strip = 0; strip < strips; ++strip) {
      const int lanes = run_of(inner.extent - strip % per_line * kRun);
      const char* top = problem_.input + in.offset(strip);
      subtrees.start(lanes);
      for (int64_t row = 0; row < length; ++row) {
        read_(top + reduced_.offset(row), inner.in_stride, lanes, values_);
        State* states = subtrees.next();
        for (int lane = 0; lane < lanes; ++lane) {
          states[lane] = moved<Op>(Op::load(values_[lane], problem_.settings), row);
        }
        subtrees.push();
      }
      write(subtrees.total(), lanes, out.offset(strip));
    }
  }

 private:
  int64_t block_length() const { return problem_.chained ? kInnerTreeBlock : kMaxElements; }

  State fold_run(const char* row, int64_t first, int count) {
    const Axis inner = geometry_.reduced[0];
    for (int done = 0; done < count;) {
      const int64_t position = first + done;
      const int piece = std::min(count - done, run_of(inner.extent - position % inner.extent));
      read_(row + reduced_.offset(position), inner.in_stride, piece, values_ + done);
      done += piece;
    }
    State* from = levels_[0];
    State* to = levels_[1];
    for (int i = 0; i < count; ++i) {
      from[i] = moved<Op>(Op::load(values_[i], problem_.settings), first + i);
    }
    for (int64_t n = count; n > 1; n = (n + 1) / 2) {
      for (int64_t i = 0; i < n / 2; ++i) to[i] = Op::join(from[2 * i], from[2 * i + 1]);
      if (n % 2 != 0) to[n / 2] = from[n - 1];
      std::swap(from, to);
    }
    return from[0];
  }

  void write(const State* states, int count, int64_t offset) const {
    write_as({problem_.output, problem_.written, problem_.settings.result, 0}, states, count,
             offset);
    if (Op::paired && problem_.second.output != nullptr)
      write_as(problem_.second, states, count, offset);
  }

  void write_as(const Second& to, const State* states, int count, int64_t offset) const {
    Settings how = problem_.settings;
    how.result = to.result;
    visit_type(typename Op::Outputs{}, to.written, [&]<class Out>(Out) {
      for (int i = 0; i < count; ++i) {
        const Out result = Op::template finish<Out>(states[i], how);
        std::memcpy(to.output + ((offset + i * geometry_.kept[0].out_stride) << to.shift), &result,
                    sizeof result);
      }
    });
  }

  const Problem& problem_;
  const Geometry& geometry_;
  Reader<Value> read_;
  Layout reduced_;
  Value values_[kRun];
  State levels_[2][kRun];
};

}  // namespace

bool folds_columns(const Geometry& geometry) {
  const Axis across = geometry.kept[0];
  const Axis along = geometry.reduced[0];
  if (across.extent < 8) return false;
  return along.extent < 8 ||
         (across.in_stride != 0 && across.in_stride < std::abs(along.in_stride));
}

void reduce(const Problem& problem) {
  const DefaultFloatEnvironment environment;
  for_each_entry([&]<class E>(E, int index) {
    if (index != problem.operation.index) return;
    Folder<typename E::Op> folder(problem);
    folds_columns(problem.geometry) ? folder.columns() : folder.rows();
  });
}

}  // namespace samebits::detail::cpu
