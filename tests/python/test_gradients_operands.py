"""Gradients of vecdot and of masked reductions."""

import math

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import samebits as sb

PLAIN = ["sum", "nansum", "mean", "nanmean", "prod", "amax", "aminmax", "min_with_index"]
CALLS = [(op, {}) for op in [*PLAIN, "var", "std_mean", "logsumexp"]]
CALLS += [("std", {"correction": 1})]
CALLS += [("vector_norm", {"ord": p}) for p in (0.5, 1, 2, 3, -1.5, math.inf, -math.inf)]
WHERE = torch.tensor([[1, 0, 1, 1, 0], [0, 0, 1, 0, 1], [1, 1, 1, 1, 1], [0, 0, 0, 0, 0]]).bool()


def values(shape, dtype=torch.float64, seed=0):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def poisoned(x, where):
    poison = torch.tensor([math.nan, math.inf, -math.inf]).repeat(x.numel())[: x.numel()]
    return torch.where(where, x, poison.view(x.shape).to(x.dtype))


def derivatives(results, inputs):
    """The first and second ones, the latter also for the gradients that come from above."""
    results = [r for r in (results if isinstance(results, tuple) else [results]) if r.requires_grad]
    above = [torch.full_like(result, 1.5).requires_grad_() for result in results]
    first = torch.autograd.grad(results, inputs, above, create_graph=True)
    squares = sum(gradient.abs().square().sum() for gradient in first)
    return *first, *torch.autograd.grad(squares, [*inputs, *above], materialize_grads=True)


@pytest.mark.parametrize(("op", "arguments"), CALLS, ids=str)
def test_a_mask_gives_the_derivatives_of_the_selected_elements_alone(op, arguments, device):
    x, where = poisoned(values((4, 5)), WHERE).to(device).requires_grad_(), WHERE.to(device)
    first, second, *above = derivatives(getattr(sb, op)(x, 1, where=where, **arguments), [x])
    assert not first[~where].any() and not second[~where].any()
    assert all(gradient[3] == 0 for gradient in above)
    for row in range(3):
        alone = x[row, where[row]].detach().requires_grad_()
        expected = derivatives(getattr(sb, op)(alone, **arguments), [alone])
        actual = [first[row, where[row]], second[row, where[row]], *(g[row] for g in above)]
        torch.testing.assert_close(actual, list(expected))


@pytest.mark.parametrize("op", ["mean", "prod", "var_mean", "vector_norm"])
def test_complex_input_and_a_broadcast_mask(op):
    def call(x):
        return getattr(sb, op)(x, (0, 2), where=WHERE[0])

    x = values((2, 2, 5), torch.complex128).requires_grad_()
    assert gradcheck(call, x, fast_mode=True) and gradgradcheck(call, x, fast_mode=True)


def test_a_masked_element_is_no_tie_and_gets_no_infinite_gradient():
    x = torch.ones(5, requires_grad=True)
    assert torch.autograd.grad(sb.amax(x, where=WHERE[1]), x)[0].tolist() == [0, 0, 0.5, 0, 0.5]
    for op in ("sum", "mean", "prod", "var", "vector_norm", "logsumexp"):
        result = getattr(sb, op)(x, where=WHERE[1])
        (gradient,) = torch.autograd.grad(result, x, torch.tensor(math.inf))
        assert not gradient[~WHERE[1]].any(), op


def test_a_half_type_does_not_hold_the_count():
    x = torch.ones(140_000, dtype=torch.float16, requires_grad=True)
    mean = sb.mean(x, where=torch.arange(len(x)) % 2 == 0)
    (gradient,) = torch.autograd.grad(mean, x, torch.tensor(35_008, dtype=torch.float16))
    assert gradient[:2].tolist() == [0.5, 0]


def test_changing_the_mask_before_the_backward_pass_is_an_error():
    where = WHERE.clone()
    total = sb.sum(values((4, 5)).requires_grad_(), where=where)
    where.fill_(True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


@pytest.mark.parametrize(
    ("x_shape", "y_shape", "axis", "mask_shape"),
    [
        ((3,), (3,), 0, (3,)),
        ((2, 1, 3), (4, 3), -1, (4, 3)),
        ((3,), (3, 2), 0, (3, 1)),
        ((2, 3), (4, 3, 2), 1, (4, 3, 2)),
    ],
)
@pytest.mark.parametrize("x_type", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("y_type", [torch.float64, torch.complex128], ids=str)
def test_vecdot_against_finite_differences(x_shape, y_shape, axis, mask_shape, x_type, y_type):
    inputs = values(x_shape, x_type).requires_grad_(), values(y_shape, y_type, 1).requires_grad_()
    for where in (None, values(mask_shape, seed=2) > 0):

        def call(x, y, where=where):
            return sb.vecdot(x, y, axis, where=where, keepdims=where is None)

        assert gradcheck(call, inputs, fast_mode=True) and gradgradcheck(
            call, inputs, fast_mode=True
        )


def test_masked_products_reach_no_derivative(device):
    def of(x, y):
        inputs = [t.to(device).requires_grad_() for t in (x, y)]
        return derivatives(sb.vecdot(*inputs, where=WHERE.to(device)), inputs)

    x, y = values((4, 5)), values((4, 5), seed=1)
    actual = of(poisoned(x, WHERE), poisoned(y, WHERE))
    torch.testing.assert_close(actual, of(x, y), rtol=0, atol=0)
    assert not any(gradient.cpu()[~WHERE].any() for gradient in actual[:4])


def test_a_broadcast_operand_gets_the_ordered_sum_in_the_accumulator(device):
    x = values((3001, 40)).to(device, torch.bfloat16)
    above = values(3001, seed=1).to(device, torch.bfloat16)
    for dtype in (torch.bfloat16, torch.float32):
        weight = torch.ones(40, dtype=dtype, device=device, requires_grad=True)
        sb.vecdot(x, weight, dtype=torch.bfloat16).backward(above)
        assert torch.equal(weight.grad, sb.sum(above.float()[:, None] * x.float(), 0).to(dtype))


def test_vecdot_of_a_tensor_with_itself_and_of_nothing():
    x = values(7).requires_grad_()
    assert torch.equal(torch.autograd.grad(sb.vecdot(x, x), x)[0], 2 * x)
    assert torch.autograd.grad(sb.vecdot(x, x.new_ones(0, 7)).sum(), x)[0].tolist() == [0] * 7
    with pytest.raises(ValueError, match="requires grad"):
        sb.vecdot(x, x, out=torch.empty((), dtype=x.dtype))
