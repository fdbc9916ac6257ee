// The embedding bags of samebits._core.
#include "scatter/bags.hpp"

#include <utility>

#include "call.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

std::optional<MutableView> optional_output(nb::handle array) {
  return array.is_none() ? std::nullopt : std::optional(view_of(array));
}

struct BagCall : Call {
  BagCall(int mode, IndexCheck check, bool has_offsets, bool include_last_offset,
          std::optional<std::int64_t> padding_index, bool scale_grad_by_freq)
      : mode(mode),
        check(check),
        has_offsets(has_offsets),
        include_last_offset(include_last_offset),
        padding_index(padding_index),
        scale_grad_by_freq(scale_grad_by_freq) {}

  nb::object run(const Context& context, nb::handle table, nb::handle indices, nb::handle offsets,
                 nb::handle weights, nb::object out, nb::handle winners, nb::handle entry_bags,
                 nb::handle sizes) const {
    // Adapters pass only the arrays that there are.
    if (!has_offsets && weights.is_none()) std::swap(offsets, weights);
    const View rows = view_of(table);
    const Bags bags = bags_of(indices, offsets, weights);
    const detail::BagRecords records{optional_output(winners), optional_output(entry_bags),
                                     optional_output(sizes)};
    LibraryAllocator allocator = context.allocator(table);
    detail::checked_range(rows, "the table");
    if (out.is_none()) out = allocator.array(embedding_bag_shape(rows.shape, bags), rows.dtype);
    const View target = view_of(out);
    context.run(table, rows.device, [&](Stream queue) {
      GroupOptions waiting = options(queue, allocator);
      waiting.check = check == IndexCheck::wait;
      detail::embedding_bag_with_records(rows, bags, target, waiting, records);
    });
    return out;
  }

  nb::object table_gradient(const Context& context, nb::handle grad, nb::handle indices,
                            nb::handle offsets, nb::handle weights, nb::handle winners,
                            std::int64_t rows) const {
    const View source = view_of(grad);
    if (source.shape.size() != 2) detail::refuse("grad must have two dimensions");
    const Bags bags = bags_of(indices, offsets, weights);
    const std::optional<View> won = optional_view(winners);
    LibraryAllocator allocator = context.allocator(grad);
    nb::object out = allocator.array({rows, source.shape[1]}, source.dtype);
    const MutableView target = view_of(out);
    context.run(grad, source.device, [&](Stream queue) {
      embedding_bag_table_gradient(source, bags, target, options(queue, allocator), won);
    });
    return out;
  }

  nb::object weights_gradient(const Context& context, nb::handle grad, nb::handle table,
                              nb::handle indices, nb::handle offsets) const {
    const View source = view_of(grad);
    const View rows = view_of(table);
    const Bags bags = bags_of(indices, offsets, nb::none());
    LibraryAllocator allocator = context.allocator(grad);
    nb::object out = allocator.array(bags.indices.shape, source.dtype);
    const MutableView target = view_of(out);
    context.run(grad, source.device, [&](Stream queue) {
      embedding_bag_weights_gradient(source, rows, bags, target, options(queue, allocator));
    });
    return out;
  }

  Bags bags_of(nb::handle indices, nb::handle offsets, nb::handle weights) const {
    return {view_of(indices),           optional_view(offsets), optional_view(weights),
            static_cast<BagMode>(mode), include_last_offset,    padding_index,
            scale_grad_by_freq};
  }

  // These never wait, since a gradient's forward call has checked the index.
  GroupOptions options(Stream queue, Allocator& allocator) const {
    return {.check = false,
            .stream = queue,
            .allocator = &allocator,
            .asserts = check == IndexCheck::device_assert};
  }

  int mode;
  IndexCheck check;
  bool has_offsets;
  bool include_last_offset;
  std::optional<std::int64_t> padding_index;
  bool scale_grad_by_freq;
};

}  // namespace

void bind_bags(nb::module_& module) {
  module.attr("BAG_MODES") = nb::make_tuple("sum", "mean", "max");
  nb::class_<BagCall, Call>(module, "BagCall")
      .def(nb::init<int, IndexCheck, bool, bool, std::optional<std::int64_t>, bool>(), "mode"_a,
           "check"_a, "has_offsets"_a, "include_last_offset"_a, "padding_index"_a.none(),
           "scale_grad_by_freq"_a)
      .def_ro("mode", &BagCall::mode)
      .def_ro("include_last_offset", &BagCall::include_last_offset)
      .def_ro("padding_index", &BagCall::padding_index)
      .def_ro("scale_grad_by_freq", &BagCall::scale_grad_by_freq)
      .def("run", &BagCall::run, "context"_a, "table"_a, "indices"_a, "offsets"_a = nb::none(),
           "weights"_a = nb::none(), nb::kw_only(), "out"_a = nb::none(), "winners"_a = nb::none(),
           "entry_bags"_a = nb::none(), "sizes"_a = nb::none())
      .def("table_gradient", &BagCall::table_gradient, "context"_a, "grad"_a, "indices"_a,
           "offsets"_a.none(), "weights"_a.none(), "winners"_a.none(), "rows"_a)
      .def("weights_gradient", &BagCall::weights_gradient, "context"_a, "grad"_a, "table"_a,
           "indices"_a, "offsets"_a.none());
}

}  // namespace samebits::python
