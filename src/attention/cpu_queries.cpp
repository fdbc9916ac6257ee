#include "attention/cpu_queries.hpp"

#include <numeric>

namespace samebits::detail::attention {
namespace {

int threads_for(const Problem& problem) {
  // A multiply-add in a product costs far less than an element of a reduction.
  const double work = static_cast<double>(problem.all_rows()) * std::max(problem.keys, 1) *
                      (problem.head_size + problem.value_size) / 4;
  return cpu::threads_for(static_cast<int64_t>(std::min(work, 1e15)));
}

}  // namespace

CpuPlan::CpuPlan(const Problem& problem)
    : Problem(problem), loops(loops_for(problem)), threads(threads_for(problem)) {}

void CpuPlan::prepare() {
  if (mask.exists()) summarize_mask();
  if (origins_vary()) sort_queries();
}

void CpuPlan::summarize_mask() {
  summaries_.resize(masks() * queries);
  summaries = summaries_.data();
  cpu::share_out(masks() * queries, threads, [&](int, int64_t first, int64_t end) {
    for (int64_t number = first; number < end; ++number) {
      const int row = static_cast<int>(number % queries);
      const Sequence own = sequence(number / queries / masks_in_sequence());
      const Matrix entries = mask.of(own, static_cast<int>(number / queries % masks_in_sequence()));
      const Span span = reach(own, row);
      for (int start = span.first; start < span.end; start += kBlock) {
        float biases[kBlock];
        const int count = std::min(kBlock, span.end - start);
        loops.read_biases(entries.row(row) + start * entries.column_stride, entries.column_stride,
                          count, biases);
        loops.summarize(biases, start, count, *this, summaries[number]);
      }
    }
  });
}

void CpuPlan::sort_queries() {
  order_.resize(masks() * queries);
  order = order_.data();
  cpu::share_out(masks(), threads, [&](int, int64_t first, int64_t end) {
    for (int64_t number = first; number < end; ++number) {
      const Sequence own = sequence(number / masks_in_sequence());
      const int head = static_cast<int>(number % masks_in_sequence());
      const auto phase = [&](int row) { return phase_of(sight(own, head, row).span); };
      int places[kChainStep] = {};
      for (int row = 0; row < queries; ++row) ++places[phase(row)];
      std::exclusive_scan(places, places + kChainStep, places, 0);
      for (int row = 0; row < queries; ++row) order[number * queries + places[phase(row)]++] = row;
    }
  });
}

int CpuPlan::tile_rows(int64_t matrices, int rows) const {
  constexpr int kFewestRows = 24, kTasksForAThread = 4;
  int most = kMostRows;
  while (threads > 1 && most > kFewestRows &&
         matrices * ceil_div(rows, most) < kTasksForAThread * threads)
    most /= 2;
  return std::clamp(rows, 1, most);
}

void CpuPlan::for_each_query_tile(const std::function<void(int, const QueryTile&)>& work) const {
  const int length = query_tile_rows(), tiles = ceil_div(rows_in_bundle(), length);
  const int64_t tasks = int64_t{sequences} * bundles_in_sequence() * tiles;
  cpu::share_out(tasks, threads, [&](int thread, int64_t first, int64_t end) {
    QueryRow rows[kMostRows];
    for (int64_t task = first; task < end; ++task) {
      const Sequence own = sequence(task / tiles / bundles_in_sequence());
      const auto first_head =
          static_cast<int>(task / tiles % bundles_in_sequence() * bundle.value());
      // The last queries see the most keys, and come first.
      const auto start = static_cast<int>((tiles - 1 - task % tiles) * length);
      const int count = std::min(length, rows_in_bundle() - start);
      for (int i = 0; i < count; ++i) {
        uint32_t rank = start + i;
        const int head = first_head + static_cast<int>(bundle.divide(rank));
        const int row = sorted_query(own, head, static_cast<int>(rank));
        rows[i] = {head, row, sight(own, head, row)};
      }
      const auto key_head = static_cast<int>(group.quotient(first_head));
      for (int i = 0, next = 0; i < count; i = next) {
        while (next < count && phase_of(rows[next].sight.span) == phase_of(rows[i].sight.span))
          ++next;
        work(thread, {own, key_head, {rows + i, rows + next}});
      }
    }
  });
}

KeyWalk::KeyWalk(const CpuPlan& plan, const QueryTile& tile, int offset, int length)
    : plan_(plan), tile_(tile) {
  for (int i = 0; i < std::ssize(tile.rows); ++i) {
    chunks_[i] = chunk_of(tile.rows[i].sight.span, offset, length);
    all_ = all_.hull(chunks_[i]);
    cells_ |= tile.rows[i].sight.cells;
  }
  block_ = {all_.first, all_.first};
}

bool KeyWalk::next() {
  do {
    if (block_.end >= all_.end) return false;
    block_ = {block_.end, std::min(block_.end + kBlock, all_.end)};
  } while ((plan_.cells.of(block_) & cells_) == 0);
  for (int i = 0; i < std::ssize(tile_.rows); ++i) visible_[i] = chunks_[i].inside(block_);
  return true;
}

const float* KeyWalk::biases_of(int row) {
  const QueryRow& own = tile_.rows[row];
  if (own.sight.is_plain) return nullptr;
  const Matrix mask = plan_.mask.of(tile_.sequence, own.head);
  plan_.loops.read_biases(mask.row(own.query) + block_.first * mask.column_stride,
                          mask.column_stride, block_.end - block_.first, biases_);
  return biases_;
}

}  // namespace samebits::detail::attention
