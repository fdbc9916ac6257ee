"""Times awkward scatters on a GPU, with and without the override."""

import functools
from collections.abc import Callable, Iterator

import torch
from scatter import index_for, microseconds

import samebits.torch


def all_calls() -> Iterator[tuple[str, str, Callable[[], object]]]:
    """The kind of call, its case, and the call."""
    for slots, spread in ((256, "flat"), (2**20, "flat"), (2**20, "zipf")):
        index, case = index_for(2**24, slots, spread), f"2^24 into {slots} {spread}"
        bins, ones = index.new_zeros(slots), torch.ones_like(index)
        yield "integer histogram", case, functools.partial(bins.scatter_add_, 0, index, ones)
        peaks, values = bins.float(), torch.randn(len(index), device="cuda")
        yield "maxima", case, functools.partial(peaks.scatter_reduce_, 0, index, values, "amax")
    for sources, width, slots in ((2**18, 128, 2**14), (2**20, 16, 2**17), (8192, 2048, 4096)):
        index, case = index_for(sources, slots, "flat"), f"{sources}x{width} into {slots}"
        target = torch.zeros(width, slots, device="cuda", requires_grad=True)
        src = torch.randn(sources, width, device="cuda")
        add = target.detach().T.index_add_
        yield "transposed target", case, functools.partial(add, 0, index, src)
        backward = functools.partial(torch.autograd.grad, retain_graph=True)
        grad = src.T.contiguous()
        yield (
            "backward of x[:, i]",
            case,
            functools.partial(backward, target[:, index], target, grad),
        )


def main() -> None:
    print(torch.cuda.get_device_name(), "call | case | torch, us | torch / samebits", sep="\n")
    for kind, case, call in all_calls():
        stock = microseconds(call)
        with samebits.torch.override(strict=True):
            print(kind, case, stock, f"{stock / microseconds(call):.2f}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
