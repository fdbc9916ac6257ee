#include "runtime/cuda/alarm.hpp"

#include <atomic>
#include <mutex>
#include <vector>

#include "runtime/cuda/calls.hpp"

namespace samebits::detail::cuda {
namespace {

struct Spare {
  std::mutex mutex;
  std::vector<Alarm::Signal*> signals;
};

Spare& spare() {
  static Spare& kept = *new Spare;  // other threads may still run when statics are destroyed
  return kept;
}

}  // namespace

Alarm::Alarm() {
  const std::lock_guard lock(spare().mutex);
  std::vector<Signal*>& signals = spare().signals;
  if (signals.empty()) {
    const BesideCaptures beside;
    void* signal = nullptr;
    check(cudaHostAlloc(&signal, sizeof(Signal), cudaHostAllocPortable | cudaHostAllocMapped),
          "allocate pinned memory");
    signals.push_back(static_cast<Signal*>(signal));
  }
  signal_ = signals.back();
  signals.pop_back();
  *signal_ = {};
}

void Alarm::wait(Stream stream) const noexcept {
  const std::atomic_ref finished(signal_->finished);
  const BesideCaptures beside;
  // A query takes a lock of the driver's, which other threads need for their launches.
  constexpr unsigned kPollsForAQuery = 1 << 16;
  for (unsigned polls = 1; finished.load() == 0; ++polls) {
    if (polls % kPollsForAQuery != 0) continue;
    const bool is_busy = cudaStreamQuery(stream) == cudaErrorNotReady;
    cudaGetLastError();
    if (!is_busy) return;
  }
}

Alarm::~Alarm() {
  const std::lock_guard lock(spare().mutex);
  spare().signals.push_back(signal_);
}

}  // namespace samebits::detail::cuda
