// The threads of the CPU back end. Their count changes no result.
#pragma once

namespace samebits {

/// For the whole process. 0 goes back to OpenMP's count, which OMP_NUM_THREADS sets.
void set_num_threads(int threads);

/// It is 1 in the child of a fork.
int get_num_threads();

}  // namespace samebits
