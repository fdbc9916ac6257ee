// The attention of samebits._core, and its gradients.
#include <nanobind/stl/string.h>

#include "attention/api.hpp"
#include "call.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;
using namespace detail::attention;

void force_attention(const std::optional<std::string>& route, int warps, int lines, int slots,
                     int blocks, std::optional<bool> splits) {
  const bool are_whole_steps =
      lines == 0 || lines == 16 || lines == 32 || lines == 64 || lines == 128;
  if (warps < 0 || blocks < 0 || !are_whole_steps || slots < 0 || slots == 1 || slots > 8)
    detail::refuse("there is no such tile of attention");
  detail::attention::forced = {
      route ? std::optional(detail::product_route_named(*route)) : std::nullopt,
      warps,
      lines,
      slots,
      blocks,
      splits};
}

struct AttentionCall : Call {
  AttentionCall(bool causal, std::optional<double> scale, std::optional<std::int64_t> window,
                bool explain)
      : Call{explain}, causal(causal), scale(scale), window(window) {}

  nb::object run(const Context& context, nb::handle query, nb::handle key, nb::handle value,
                 nb::handle mask, nb::handle starts, nb::handle lengths, nb::handle statistics,
                 nb::object out) const {
    const View q = view_of(query), k = view_of(key), v = view_of(value);
    const AttentionOptions options = options_for(mask, starts, lengths, statistics);
    const Dims shape = attention_shape(q.shape, k.shape, v.shape);
    // A bad call is refused before its result, which may be huge, is allocated.
    Problem problem = make_problem(
        q, k, v, out.is_none() ? placeholder_output(shape, q.dtype, q.device) : view_of(out),
        options);
    if (explain) return nb::cast(describe(problem, context.stream_for(query, q.device)));
    LibraryAllocator allocator = context.allocator(query);
    if (out.is_none()) {
      out = allocator.array(shape, q.dtype);
      problem = make_problem(q, k, v, view_of(out), options);
    }
    context.run(query, q.device, [&](Stream stream) { solve(problem, stream, &allocator, warn); });
    return out;
  }

  void backward(const Context& context, nb::handle grad, nb::handle query, nb::handle key,
                nb::handle value, nb::handle mask, nb::handle starts, nb::handle lengths,
                nb::handle statistics, nb::handle out, nb::handle of_query, nb::handle of_key,
                nb::handle of_value, nb::handle of_scores) const {
    const View upstream = view_of(grad), result = view_of(out);
    const Problem problem = make_backward_problem(
        upstream, view_of(query), view_of(key), view_of(value), result,
        {view_of(of_query), view_of(of_key), view_of(of_value), optional_output(of_scores)},
        options_for(mask, starts, lengths, statistics));
    LibraryAllocator allocator = context.allocator(query);
    context.run(query, problem.device, [&](Stream stream) {
      solve_backward(problem, upstream, result, stream, &allocator, warn);
    });
  }

  AttentionOptions options_for(nb::handle mask, nb::handle starts, nb::handle lengths,
                               nb::handle statistics) const {
    return {optional_view(mask),
            causal,
            scale,
            window,
            optional_view(starts),
            optional_view(lengths),
            optional_output(statistics)};
  }

  nb::object settings() const {
    return dict_of("causal"_a = causal, "scale"_a = scale, "window"_a = window);
  }

  bool causal;
  std::optional<double> scale;
  std::optional<std::int64_t> window;
};

}  // namespace

void bind_attention(nb::module_& module) {
  module.def("attention_shape",
             [](const nb::tuple& query, const nb::tuple& key, const nb::tuple& value) {
               return to_tuple(attention_shape(to_dims(query), to_dims(key), to_dims(value)));
             });
  module.def("force_attention", &force_attention, "route"_a.none(), "warps"_a, "lines"_a, "slots"_a,
             "blocks"_a, "splits"_a.none());
  nb::class_<AttentionCall, Call>(module, "AttentionCall")
      .def(nb::init<bool, std::optional<double>, std::optional<std::int64_t>, bool>(), "causal"_a,
           "scale"_a.none(), "window"_a.none(), "explain"_a = false)
      .def_prop_ro("settings", &AttentionCall::settings)
      .def("run", &AttentionCall::run, "context"_a, "query"_a, "key"_a, "value"_a, "mask"_a.none(),
           "starts"_a.none(), "lengths"_a.none(), "statistics"_a = nb::none(), nb::kw_only(),
           "out"_a = nb::none())
      .def("backward", &AttentionCall::backward, "context"_a, "grad"_a, "query"_a, "key"_a,
           "value"_a, "mask"_a.none(), "starts"_a.none(), "lengths"_a.none(), "statistics"_a,
           "out"_a, "of_query"_a, "of_key"_a, "of_value"_a, "of_scores"_a.none());
}

}  // namespace samebits::python
