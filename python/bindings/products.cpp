// The matrix product of samebits._core.
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "call.hpp"
#include "product/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;
using detail::TileFields;

void force_product(const std::optional<std::string>& route, const std::optional<TileFields>& tile) {
  detail::ForcedProduct choice;
  if (route) choice.route = detail::product_route_named(*route);
  if (tile) choice.tile = std::bit_cast<detail::ProductTile>(*tile);
  detail::forced_product = choice;
}

std::vector<TileFields> product_tiles(const std::string& route, int dtype) {
  std::vector<TileFields> tiles;
  for (const auto& timed :
       detail::tiles_of(detail::product_route_named(route), static_cast<DType>(dtype)))
    tiles.push_back(std::bit_cast<TileFields>(timed.tile));
  return tiles;
}

struct MatmulCall : Call {
  MatmulCall(std::optional<int> dtype, std::int64_t leaf, bool explain)
      : Call{explain}, dtype(dtype), leaf(leaf) {}

  nb::object run(const Context& context, nb::handle a, nb::handle b, nb::handle bias,
                 nb::object out) const {
    const View left = view_of(a);
    const View right = view_of(b);
    const MatmulOptions options{optional_view(bias), leaf};
    const Dims shape = matmul_shape(left.shape, right.shape);
    const auto explained = [&](const detail::ProductProblem& problem) {
      return nb::cast(detail::describe(problem, context.stream_for(a, left.device)));
    };
    const auto problem_for = [&](const MutableView& output) {
      return detail::make_product(left, right, output, options);
    };
    if (out.is_none()) {
      // A bad call is refused before its result, which may be huge, is allocated.
      const DType result = to_dtype(dtype).value_or(left.dtype);
      const auto problem = problem_for(placeholder_output(shape, result, left.device));
      if (explain) return explained(problem);
      out = context.allocator(a).array(shape, result);
    }
    const MutableView output = view_of(out);
    const detail::ProductProblem problem = problem_for(output);
    detail::check_output(output, shape, to_dtype(dtype).value_or(left.dtype), left.device);
    if (explain) return explained(problem);
    LibraryAllocator allocator = context.allocator(a);
    context.run(a, left.device,
                [&](Stream stream) { detail::solve(problem, stream, &allocator, warn); });
    return out;
  }

  nb::object settings() const { return dict_of("dtype"_a = dtype, "leaf"_a = leaf); }

  std::optional<int> dtype;
  std::int64_t leaf;
};

}  // namespace

void bind_products(nb::module_& module) {
  module.attr("DEFAULT_LEAF") = kDefaultLeaf;
  module.def("use_native_tensor_cores", &use_native_tensor_cores, "allowed"_a);
  module.def("force_product", &force_product, "route"_a.none(), "tile"_a.none());
  module.def("product_tiles", &product_tiles, "route"_a, "dtype"_a);
  module.def("imitate_other_tensor_cores", &detail::imitate_other_tensor_cores, "on"_a);
  nb::class_<MatmulCall, Call>(module, "MatmulCall")
      .def(nb::init<std::optional<int>, std::int64_t, bool>(), "dtype"_a.none(), "leaf"_a,
           "explain"_a = false)
      .def_prop_ro("settings", &MatmulCall::settings)
      .def("run", &MatmulCall::run, "context"_a, "a"_a, "b"_a, "bias"_a = nb::none(), nb::kw_only(),
           "out"_a = nb::none());
}

}  // namespace samebits::python
