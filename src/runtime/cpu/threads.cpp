#include "runtime/cpu/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <string>
#include <vector>

#include "samebits/threads.hpp"

namespace samebits {
namespace {

constexpr int kMostThreads = 1024;
constexpr int64_t kElementsForAThread = 1 << 15;
// Several ranges a thread even out their costs.
constexpr int kRangesForAThread = 8;

std::atomic<int> chosen_threads = 0;

// OpenMP's threads do not survive a fork, and a child that waits for them hangs.
std::atomic<bool> forked = false;
const int kWatchingForks = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

void set_num_threads(int threads) {
  if (threads < 0 || threads > kMostThreads) {
    throw std::invalid_argument("the count of threads must be from 0 to 1024, not " +
                                std::to_string(threads));
  }
  chosen_threads = threads;
}

int get_num_threads() {
  if (forked) return 1;
  const int chosen = chosen_threads;
  return chosen > 0 ? chosen : omp_get_max_threads();
}

namespace detail::cpu {

int threads_for(int64_t elements) {
  const int64_t worth = elements / kElementsForAThread;
  return worth < 2 ? 1 : static_cast<int>(std::min<int64_t>(worth, get_num_threads()));
}

void share_out(int64_t tasks, int threads, const std::function<void(int, int64_t, int64_t)>& run) {
  if (threads == 1 || tasks <= 1) {
    const DefaultFloatEnvironment environment;
    return run(0, 0, tasks);
  }
  const int64_t range = (tasks - 1) / (threads * kRangesForAThread) + 1;
  const int64_t ranges = (tasks - 1) / range + 1;
  // A thread starts on a stretch of its own, which its cache may still hold, and then helps others.
  std::vector<std::atomic<int64_t>> taken(threads);
#pragma omp parallel num_threads(threads)
  {
    const DefaultFloatEnvironment environment;
    const int thread = omp_get_thread_num();
    for (int turn = 0; turn < threads; ++turn) {
      const int owner = (thread + turn) % threads;
      const int64_t start = ranges * owner / threads;
      const int64_t end = ranges * (owner + 1) / threads;
      for (int64_t next = start + taken[owner]++; next < end; next = start + taken[owner]++) {
        run(thread, next * range, std::min(tasks, (next + 1) * range));
      }
    }
  }
}

}  // namespace detail::cpu
}  // namespace samebits
