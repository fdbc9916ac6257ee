"""The private names of torch that samebits uses, but for one in `samebits._dynamo`.

The names of Dynamo and Inductor come from `compiler()`, since importing those takes seconds.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, _prims_common, _subclasses
from torch._functorch import utils as functorch_utils
from torch._prims_common import wrappers
from torch._subclasses import functional_tensor
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.utils import _python_dispatch, _pytree

_C: Any = torch._C

# Tensors

# The allocators that compiled code calls. They save the time of the dispatcher.
empty_on_cpu = _C._dynamo.guards._empty_strided_cpu
empty_on_current_gpu = _C._dynamo.guards._empty_strided_cuda
# Tells autograd that these tensors were written in place.
mark_written = _C._increment_version
share_storage = _C._is_alias_of
# False for the wrappers of vmap and torch.func, and for sparse tensors.
has_storage = _C._has_storage
# Autograd's stand-in for a gradient of zeros, which has no memory.
is_zero_tensor = Tensor._is_zerotensor
# Gives an `out` tensor a shape, with the warning of torch's own operators.
resize_out = wrappers._maybe_resize_out
# Channels-last or contiguous, whichever the strides resemble.
suggest_memory_format = _prims_common.suggest_memory_format
# The strides of a contiguous tensor of some shape.
row_major_strides = _prims_common.make_contiguous_strides_for
# Fails on the tensor's device, so that the host need not wait.
assert_on_device = torch._assert_async
# Attention as products and a softmax. It returns the result and the weights.
composed_attention = torch._scaled_dot_product_attention_math
# Of a sparse COO tensor. The public methods refuse one with repeated entries.
sparse_indices, sparse_values = Tensor._indices, Tensor._values
# Unlike torch.cuda.current_device, it does not first check that CUDA is initialized. A torch
# without CUDA lacks it.
current_gpu = getattr(_C, "_cuda_getDevice", torch.cuda.current_device)

# These walk the nested lists and dictionaries of an operator's arguments.
tree_leaves, tree_map_only = _pytree.tree_leaves, _pytree.tree_map_only

# Tracing

# The subclasses that stand for real tensors while a graph is traced.
FakeTensor = _subclasses.FakeTensor
FunctionalTensor = functional_tensor.FunctionalTensor
is_jit_tracing = _C._is_tracing
count_dispatch_modes = _C._len_torch_dispatch_stack
is_inside_torch_func = _C._are_functorch_transforms_active
is_wrapped_by_torch_func = _C._functorch.is_functorch_wrapped_tensor
# A context in which new tensors are real ones, and no tracer sees them.
outside_tracing = _python_dispatch._disable_current_modes


DispatchMode = _python_dispatch.TorchDispatchMode


def is_make_fx_recording() -> bool:
    return _C._get_dispatch_mode(_C._TorchDispatchModeKey.PROXY) is not None


def is_in_torch_compile() -> bool:
    """Whether a graph that this thread traces is torch.compile's own, and not one for the user."""
    compiles = torch._guards.CompileContext.try_get() is not None
    return compiles and not torch.compiler.is_exporting()


# Autograd

# A Function that torch.func applies at its current level only, and the context that allows one.
SingleLevelFunction = _SingleLevelFunction
allow_single_level_functions = functorch_utils.enable_single_level_autograd_function
any_requires_grad = _C._any_requires_grad
# Contexts in which operators skip autograd. The second skips the tracking of views and writes too.
below_autograd = _C._AutoDispatchBelowAutograd
below_autograd_and_views = _C._AutoDispatchBelowADInplaceOrView
KEYS_BELOW_AUTOGRAD = _C._after_autograd_keyset


def is_in_forward_mode() -> bool:
    """Whether a `forward_ad.dual_level` is open, so that tensors may carry tangents."""
    return forward_ad._current_level >= 0


def newest_node() -> int:
    """The number of the node that this thread last added to autograd's graph."""
    return int(_C._autograd._get_sequence_nr()) - 1


def running_node() -> int | None:
    """The number of the node whose backward pass this thread is in."""
    node = _C._current_autograd_node()
    return None if node is None else node._sequence_nr()


# The dispatcher

# The types of `aten.sum.default` and of `aten.sum`.
Overload, Operator = torch._ops.OpOverload, torch._ops.OpOverloadPacket


def key_set(first: str, *others: str) -> Any:
    """The set of the dispatch keys with these names, such as "CPU" or "AutogradCUDA"."""
    keys = _C.DispatchKeySet(getattr(_C.DispatchKey, first))
    for name in others:
        keys = keys.add(getattr(_C.DispatchKey, name))
    return keys


def schema_of(op: Any) -> Any:
    return op._schema


def has_kernel(op: Any, key: str) -> bool:
    return bool(_C._dispatch_has_kernel_for_dispatch_key(op.name(), key))


def has_any_kernel(op: Any) -> bool:
    """False for the overloads that only TorchScript knows."""
    return bool(_C._dispatch_has_kernel(op.name()))


def is_composite(op: Any) -> bool:
    """Whether torch computes the overload by calling other operators, above autograd."""
    return bool(op.has_kernel_for_dispatch_key(_C.DispatchKey.CompositeImplicitAutograd))


def composition_of(op: Any) -> Callable[..., Any]:
    """The kernel of a composite overload."""
    return functools.partial(op._op_dk, _C.DispatchKey.CompositeImplicitAutograd)


def all_aten_overloads() -> Iterator[Any]:
    for name in _C._dispatch_get_all_op_names():
        if name.startswith("aten::"):
            operator, _, overload = name.removeprefix("aten::").partition(".")
            yield getattr(getattr(torch.ops.aten, operator), overload or "default")


def forget_kernels(op: Any) -> None:
    """Tracing looks an overload's kernels up in Python, and remembers them."""
    op._dispatch_cache.clear()


def unregister(library: torch.library.Library) -> None:
    """Removes its kernels now, without waiting for garbage collection."""
    library._destroy()


@contextlib.contextmanager
def _changing_setting(config: Any, name: str, change: Callable[[Any], Any]) -> Iterator[None]:
    """Makes every thread read `change(value)` for a setting of one of torch's config modules.

    An assignment would do on torch 2.11, but newer ones keep it to the thread or task that made
    it. Each config module has a class of its own, and a property there hides the stored value.
    """
    setattr(type(config), name, property(lambda self: change(self.__getattr__(name))))
    try:
        yield
    finally:
        delattr(type(config), name)


class Compiler:
    """Dynamo and Inductor, the two halves of torch.compile."""

    def __init__(self) -> None:
        # On import `lowering` checks the decompositions, so it must load before any is changed.
        from torch._dynamo import convert_frame
        from torch._inductor import (
            compile_fx,
            config,
            decomposition,
            lowering,
            output_code,
            pattern_matcher,
            utils,
        )

        self._frames, self._config, self._decomposition = convert_frame, config, decomposition
        self._lowering, self._utils = lowering, utils
        # Held while any thread compiles.
        self.lock: contextlib.AbstractContextManager[Any] = convert_frame.compile_lock
        # What Inductor's caches store and run.
        self.compiled_graph_class = output_code.CompiledFxGraph
        # The module and name of the function that traces a pattern for Inductor to search for.
        self.pattern_tracer = (pattern_matcher, "gen_pattern_and_search_gm")
        # The same for the passes over a graph that is not yet cut into forward and backward.
        self.joint_passes = (compile_fx, "joint_graph_passes")

    def decomposition_of(self, op: Any) -> Any:
        """The function that Inductor puts in the place of an overload, or None."""
        return self._decomposition.decompositions.get(op)

    def set_decompositions(self, functions: dict[Any, Any]) -> None:
        """None removes an overload's decomposition."""
        for op, function in functions.items():
            if function is None:
                self._decomposition.decompositions.pop(op, None)
            else:
                self._decomposition.decompositions[op] = function
        self._decomposition.fast_random_decomps.cache_clear()  # a copy of the table

    def keeping_softmax_of_samplers(self) -> Any:
        """A context without the pass that removes a softmax whose result is only sampled from."""
        return _changing_setting(self._config, "apply_gumbel_max_trick", lambda _: False)

    def tagging_caches(self, tag: Callable[[], str]) -> Any:
        """A context in which compiled graphs are cached apart from all others."""
        return _changing_setting(torch.compiler.config, "cache_key_tag", lambda own: own + tag())

    def newest_code(self) -> object:
        """Stands for the function that Dynamo compiled last."""
        return next(reversed(self._frames.output_codes.seen), None)

    def forget_compiled_code(self) -> None:
        torch._dynamo.reset_code_caches()

    def compile_with_backward(self, graph: torch.fx.GraphModule, inputs: Any) -> Any:
        """Inductor as a backend, except that the backward pass does not wait for its first run."""
        with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
            return torch._inductor.compile(graph, inputs)

    def is_inductors_own(self, function: Any) -> bool:
        return getattr(function, "__module__", "").startswith("torch._inductor.")

    def leaves_to_dispatcher(self, node: torch.fx.Node) -> bool:
        """Whether the compiled code calls the node's operator instead of a generated kernel."""
        return bool(
            node.target in self._lowering.fallbacks
            or "should_fallback" in node.meta
            or (isinstance(node.target, Overload) and self._utils.should_fallback_by_default(node))
            or self._lowering.fallback_node_due_to_unsupported_type(node)
        )

    def listing_of(self, compiled_graph: Any) -> str:
        """The text of the graph that Inductor lowered."""
        return str(compiled_graph.inductor_post_grad_graph_str)


@functools.cache
def compiler() -> Compiler:
    return Compiler()
