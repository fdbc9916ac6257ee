// Instantiates the kernels of one shard of the catalog. The build compiles it once for each shard.
#include "cuda/kernels.hpp"

#include "cuda/chain.cuh"
#include "cuda/columns.cuh"
#include "cuda/few_inputs.cuh"
#include "cuda/panels.cuh"
#include "cuda/rows.cuh"
#include "cuda/slabs.cuh"
#include "cuda/tiles.cuh"
#include "ops/catalog.hpp"

namespace samebits::detail::cuda {
namespace {

using Kernel = void (*)(KernelArgs);

template <Route R, class Op, class Loader>
Kernel kernel_with() {
  if constexpr (is_rows(R)) {
    return fold_rows<Op, Loader, loads_per_step(R)>;
  } else {
    return fold_columns<Op, Loader, loads_per_step(R)>;
  }
}

template <Route R, class Op, class T>
Kernel tuned_kernel() {
  constexpr int kWidth = pack_width(R, sizeof(T), sizeof(typename Op::State));
  if constexpr (!is_compiled(R, sizeof(T), sizeof(typename Op::State), Op::any_order)) {
    return nullptr;
  } else if constexpr (R == Route::panels) {
    return fold_panels<Op, T>;
  } else if constexpr (R == Route::slabs) {
    return fold_slabs<Op, T, loads_per_step(R)>;
  } else if constexpr (R == Route::rows || R == Route::columns) {
    return kernel_with<R, Op, AlignedLoader<Op, T, kWidth>>();
  } else {
    return kernel_with<R, Op, MisalignedLoader<Op, T, kWidth>>();
  }
}

template <Route R, class Op, class... Inputs>
Kernel tuned_kernel(Types<Inputs...>, [[maybe_unused]] DType stored) {
  Kernel kernel = nullptr;
  ((kernel = stored == kDTypeOf<Inputs> ? tuned_kernel<R, Op, Inputs>() : kernel), ...);
  return kernel;
}

template <class Op, class Inputs>
Kernel kernel_of(Route route, DType stored) {
  using Combiner = typename Op::Combiner;
  constexpr bool kTuned = !std::is_same_v<Inputs, Types<>>;
  switch (route) {
    case Route::rows:
      return tuned_kernel<Route::rows, Op>(Inputs{}, stored);
    case Route::misaligned_rows:
      return tuned_kernel<Route::misaligned_rows, Op>(Inputs{}, stored);
    case Route::columns:
      return tuned_kernel<Route::columns, Op>(Inputs{}, stored);
    case Route::misaligned_columns:
      return tuned_kernel<Route::misaligned_columns, Op>(Inputs{}, stored);
    case Route::slabs:
      return tuned_kernel<Route::slabs, Op>(Inputs{}, stored);
    case Route::panels:
      return tuned_kernel<Route::panels, Op>(Inputs{}, stored);
    case Route::tiles:
      if constexpr (kTuned) return fold_tiles<Op, Inputs>;
      break;
    case Route::few_inputs:
      if constexpr (kTuned) return fold_few_inputs<Op, Inputs>;
      break;
    case Route::general_rows:
      return kernel_with<Route::general_rows, Op, GeneralLoader<Op>>();
    case Route::general_columns:
      return kernel_with<Route::general_columns, Op, GeneralLoader<Op>>();
    case Route::combine:
      return kernel_with<Route::combine, Combiner, StateLoader<Combiner>>();
    case Route::spread:
      return spread_states<Combiner>;
    case Route::chain:
      if constexpr (Op::chains) return fold_chain<Combiner>;
      break;
    case Route::mark_pending:
      if constexpr (kFollowable<Op>) return mark_pending<typename Op::State>;
  }
  return nullptr;
}

}  // namespace

template <int Shard>
const void* find_kernel(int operation, Route route, DType stored) {
  Kernel kernel = nullptr;
  for_each_entry([&](auto entry, auto index) {
    using E = decltype(entry);
    if constexpr (decltype(index)::value % kShards == Shard) {
      if (index == operation) {
        kernel = kernel_of<typename E::Op, typename E::TunedInputs>(route, stored);
      }
    }
  });
  return reinterpret_cast<const void*>(kernel);
}

template const void* find_kernel<SAMEBITS_KERNEL_SHARD>(int, Route, DType);

}  // namespace samebits::detail::cuda
