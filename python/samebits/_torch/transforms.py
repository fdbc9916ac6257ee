"""Direct calls under vmap, grad and the other transforms of torch.func."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._batching import Batched, as_one_call, changed
from .derivative import input_gradients, save_formula
from .private import is_wrapped_by_torch_func


@dataclasses.dataclass(frozen=True)
class Transformed:
    """A call, the names of its inputs, and how to run it and to find its derivative."""

    call: Any
    names: list[str]
    invoke: Callable[..., Any]
    derivative: Callable[..., Any]

    def named(self, inputs: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.names, inputs, strict=True))

    def run(self, *inputs: Any, **changes: Any) -> Any:
        return self.invoke(changed(self.call, changes), self.named(inputs), None)

    def run_each_sample(self, inputs: Sequence[Batched | None], size: int) -> Any:
        if size == 0:
            raise ValueError("this call runs once for each sample of vmap, and there is none")
        results = [
            self.run(*(None if t is None else t.sample(i) for t in inputs)) for i in range(size)
        ]
        if isinstance(results[0], tuple):
            return tuple(map(torch.stack, zip(*results, strict=True)))
        return torch.stack(results)


class SamebitsCall(torch.autograd.Function):
    """Torch.func needs `setup_context`, which would slow the ordinary calls of `autograd.py`."""

    @staticmethod
    def forward(own: Transformed, *inputs: Tensor | None) -> Any:
        return own.run(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        own, results = inputs[0], output if isinstance(output, tuple) else (output,)
        save_formula(ctx, own.names, own.derivative(own.call, own.named(inputs[1:]), *results))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return None, *input_gradients(ctx, grads)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise ValueError("an input requires grad in forward mode, which samebits does not have")

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], own: Transformed, *tensors: Any) -> Any:
        pairs = zip(tensors, axes[1:], strict=True)
        inputs: list[Any] = [
            t if t is None else Batched(torch, t, a, info.batch_size) for t, a in pairs
        ]
        result = as_one_call(own.call, own.run, *inputs)
        if result is None:
            result = own.run_each_sample(inputs, info.batch_size)
        return result, 0


def sees(arrays: dict[str, Any]) -> bool:
    """Whether a transform has a part in the call. If not, it is an ordinary one."""
    records = torch.is_grad_enabled()
    given = (t for t in arrays.values() if t is not None)
    return any(is_wrapped_by_torch_func(t) or (records and t.requires_grad) for t in given)


def apply(own: Transformed, arrays: dict[str, Any]) -> Any:
    return SamebitsCall.apply(own, *arrays.values())  # type: ignore[no-untyped-call]
