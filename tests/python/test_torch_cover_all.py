"""Products and attention under `cover="all"`, and the reports of what it does not serve."""

import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import samebits as sb
import samebits.torch
from samebits.torch import FallthroughError, override, stats

each_dtype = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)


def strictly():
    return override(strict=True, cover="all")


def samples(dtype, device, *shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(device, dtype) for shape in shapes]


def test_the_cover_is_the_widest_that_any_scope_asks_for():
    def serves_products():
        stats(reset=True)
        torch.ones(2, 2) @ torch.ones(2, 2)
        return "mm" in stats()["served"]

    with override():
        assert not serves_products()
        with override(cover="all"), override():
            assert serves_products() and not torch.backends.mha.get_fastpath_enabled()
        assert not serves_products() and torch.backends.mha.get_fastpath_enabled()
    with pytest.raises(ValueError, match='cover must be "reductions" or "all"'):
        samebits.torch.enable(cover="products")
    assert not samebits.torch.is_enabled()


@each_dtype
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_every_spelling_of_a_product_has_one_result(mode, dtype, device):
    x, weight, bias = samples(dtype, device, (3, 5, 300), (7, 300), (7,))
    plain, biased = sb.matmul(x, weight.T), sb.matmul(x, weight.T, bias=bias)
    weights = weight.T.expand(3, -1, -1)
    with strictly(), mode():
        pairs = [
            (x @ weight.T, plain),
            (torch.bmm(x, weights), plain),
            (torch.einsum("bti,oi->bto", x, weight), plain),
            (torch.mv(weight, x[1, 2]), plain[1, 2]),
            (torch.dot(weight[3], x[1, 2]), plain[1, 2, 3]),
            (torch.mm(x[0], weight.T, out=x.new_empty(0)), plain[0]),
            (functional.linear(x, weight, bias), biased),
            (functional.linear(x.transpose(0, 1), weight, bias).transpose(0, 1), biased),
            (functional.linear(x[1, 2], weight, bias), biased[1, 2]),
            (torch.baddbmm(bias, x, weights), biased),
            (bias.clone().addmv_(weight, x[1, 2]), biased[1, 2]),
            (torch.addmm(bias * torch.nan, x[0], weight.T, beta=0, alpha=2), plain[0] * 2),
            (torch.addmm(bias, x[0] * torch.nan, weight.T, alpha=0)[0], bias),
        ]
    assert [i for i, pair in enumerate(pairs) if not torch.equal(*pair)] == []


@each_dtype
def test_a_scaled_product_of_one_row(dtype, device):
    bias, x, weights = samples(dtype, device, (7,), (3, 5, 300), (3, 300, 7))
    with strictly():
        alone, together = (torch.baddbmm(bias, rows, weights, alpha=0.3) for rows in (x[:, :1], x))
    assert torch.equal(alone, together[:, :1])


def with_gradients(function, *inputs):
    leaves = [x.detach().requires_grad_() for x in inputs]
    result = function(*leaves)
    return [result.detach(), *torch.autograd.grad(result, leaves, result.detach())]


@each_dtype
def test_a_linear_layer_has_the_direct_calls_gradients(dtype, device):
    inputs = samples(dtype, device, (3, 50, 300), (7, 300), (7,))
    expected = with_gradients(lambda x, w, b: sb.matmul(x, w.T, bias=b), *inputs)
    with strictly():
        assert all(map(torch.equal, with_gradients(functional.linear, *inputs), expected))


SCALED_GRADIENTS = {
    "var": lambda x: x.var(-1),
    "std": lambda x: x.std(-1),
    "normalize": functional.normalize,
    "prod": lambda x: x.prod(-1),
}


@each_dtype
@pytest.mark.parametrize("name", SCALED_GRADIENTS)
def test_gradients_that_scale_by_powers_of_two_are_served(name, dtype, device):
    (x,) = samples(dtype, "cpu", (6, 30))
    function = SCALED_GRADIENTS[name]
    with strictly():
        in_batch, alone = (with_gradients(function, y)[1].cpu() for y in (x.to(device), x[2:3]))
    assert torch.equal(in_batch[2:3], alone)
    exact = with_gradients(function, x.double())[1]
    tolerance = 8 * torch.finfo(dtype).eps
    torch.testing.assert_close(in_batch.double(), exact, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("queries", "keys"), [(20, 20), (9, 20), (20, 9)])
def test_attention_has_torchs_meaning(queries, keys, device):
    *inputs, bias = samples(
        torch.float32,
        device,
        (2, 4, queries, 16),
        (2, 2, keys, 16),
        (2, 2, keys, 8),
        (queries, keys),
    )
    for settings in (
        {"is_causal": True},
        {"attn_mask": bias > -1, "scale": 0.3},
        {"attn_mask": bias},
    ):

        def attend(*operands, settings=settings):
            return functional.scaled_dot_product_attention(*operands, **settings, enable_gqa=True)

        stats(reset=True)
        with strictly():
            found = with_gradients(attend, *inputs)
        assert (
            stats()["served"]["scaled_dot_product_attention"] == 1
            and "bmm" not in stats()["served"]
        )
        torch.testing.assert_close(found, with_gradients(attend, *inputs), atol=1e-4, rtol=1e-4)


def test_the_math_backend_has_a_second_derivative(device):
    (x,) = samples(torch.float32, device, (2, 4, 20, 16))

    def second_derivative():
        with sdpa_kernel(SDPBackend.MATH):
            result = functional.scaled_dot_product_attention(x.requires_grad_(), x, x)
        (first,) = torch.autograd.grad(result.square().sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), x)

    with strictly():
        found = second_derivative()
    torch.testing.assert_close(found, second_derivative(), atol=1e-3, rtol=1e-3)


def test_dropout_does_not_let_a_mask_grow_the_batch():
    operands = 3 * [torch.ones(1, 2, 4, 8, dtype=torch.bfloat16)]
    mask = torch.ones(5, 2, 4, 4, dtype=torch.bool)
    with samebits.torch.override(cover="all"), pytest.raises(RuntimeError, match="shape"):
        functional.scaled_dot_product_attention(*operands, mask, 0.1)


def test_attention_with_dropout_is_composed(device):
    inputs = samples(torch.float32, device, *3 * [(2, 4, 20, 16)])
    results = []
    with strictly():
        for _ in range(2):
            stats(reset=True)
            torch.manual_seed(0)
            results.append(functional.scaled_dot_product_attention(*inputs, dropout_p=0.2))
            assert stats()["served"]["bmm"] == 2
        with pytest.raises(RuntimeError):
            functional.scaled_dot_product_attention(inputs[0][..., :3], *inputs[1:])
    assert torch.equal(*results)


@pytest.mark.parametrize("hiding", ["none", "causal", "mask"])
def test_halves_with_dropout_keep_or_drop_each_weight(hiding, device):
    query, key, bias = samples(torch.bfloat16, device, (2, 4, 30, 16), (2, 2, 20, 16), (30, 20))
    value = torch.eye(20).to(key).expand(2, 2, 20, 20)  # so the result is the weights
    bias[7] = -torch.inf
    settings = {"none": {}, "causal": {"is_causal": True}, "mask": {"attn_mask": bias}}[hiding]

    def attend(*operands, dropout=0.25):
        torch.manual_seed(0)
        return functional.scaled_dot_product_attention(
            *operands, dropout_p=dropout, enable_gqa=True, **settings
        )

    with strictly():
        found, again = (with_gradients(attend, query, key, value) for _ in range(2))
        is_kept, is_visible = found[0] != 0, attend(query, key, value, dropout=0) != 0
    assert all(map(torch.equal, found, again))
    assert 0.7 < is_kept.sum() / is_visible.sum() < 0.8

    def in_float64(query, key, weighted):
        with sdpa_kernel(SDPBackend.MATH):
            weights = attend(query, key, value.double(), dropout=0) * is_kept / 0.75
        return weights @ weighted.repeat_interleave(2, 1)

    settings = {name: x.double() if x is bias else x for name, x in settings.items()}
    expected = with_gradients(in_float64, query.double(), key.double(), value.double())
    for ours, exact in zip(found, expected, strict=True):
        assert (ours - exact).norm() < 0.02 * exact.norm()


@torch.no_grad()
def test_torchs_own_transformer_layers(device):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(32, 4, 50, activation="gelu", batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 2).eval()
    (x,) = samples(torch.float32, "cpu", (3, 40, 32))
    padding = torch.arange(40) >= torch.tensor([[40], [23], [7]])
    with strictly():
        alone = encoder(x[1:2, :23])[0]
        together = encoder.to(device)(x.to(device), src_key_padding_mask=padding.to(device))
    assert torch.equal(together[1, :23].cpu(), alone)


def test_compiled_products_and_attention_keep_their_bits(device):
    def block(x, weight, bias):
        heads = functional.linear(x, weight, bias).view(1, -1, 2, 8).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(
            heads, heads.flip(2), -heads.flip(3), is_causal=True
        )
        return mixed[0, :, -1:] @ weight[:8, :1].detach()

    inputs = samples(torch.bfloat16, device, (1, 30, 40), (16, 40), (16,))
    with strictly():
        found, expected = (
            with_gradients(f, *inputs) for f in (torch.compile(block, fullgraph=True), block)
        )
    assert torch.equal(found[0], expected[0])
    # Inductor adds the three gradients of `heads` itself, and rounds once.
    torch.testing.assert_close(
        found, expected, atol=0.05 * float(expected[2].abs().max()), rtol=0.05
    )


def test_of_equal_values_the_first_wins(device):
    x = (torch.arange(3000, device=device) % 3).float()
    with strictly():
        assert x.topk(4).indices.tolist() == [2, 5, 8, 11]
        assert x[:20].argsort()[:3].tolist() == [0, 3, 6]
        x[[70, 9, 2000]] = torch.tensor([5.0, 4, 3], device=device)
        assert x.topk(3).indices.tolist() == [70, 9, 2000]
        assert (-x).topk(4, largest=False).indices.tolist() == [70, 9, 2000, 2]
        assert x.topk(4).values.untyped_storage().size() == 16


UNCOVERED = {
    "convolution": lambda x: functional.conv2d(x, x[:, :, :3, :3]),
    "avg_pool2d": lambda x: functional.avg_pool2d(x, 2),
    "fft_r2c": torch.fft.rfft,
    "atan": lambda x: x.atan_(),
    "mm": lambda x: x[0, 0].to_sparse() @ x[0, 0],
    "log10": lambda x: torch.arange(1, 5, device=x.device).log10(),
    "histc": torch.histc,
    "arange": lambda x: torch.arange(0, 1, 0.1, device=x.device),
    "abs": lambda x: torch.view_as_complex(x[..., :2].contiguous()).abs(),
    "coalesce": lambda x: torch.sparse_coo_tensor(
        x[0, 0, :1].long() * 0, x[0, 0, 0], check_invariants=True
    ).coalesce(),
    "pow": lambda x: x.double().abs() ** 0.3,
}


@pytest.mark.parametrize("name", UNCOVERED)
def test_what_is_not_served_is_reported(name, device):
    (x,) = samples(torch.float32, device, (2, 2, 8, 8))
    before, call = x.clone(), UNCOVERED[name]
    with strictly(), pytest.raises(FallthroughError, match=f"does not serve this call of {name}:"):
        call(x)
    assert torch.equal(x, before)
    stats(reset=True)
    with override(cover="all"):
        found = call(x.clone())
    assert stats()["fell_through"] == {name: 1}
    torch.testing.assert_close(found, call(x))


def test_integers_are_exact(device):
    whole = torch.arange(6, device=device)
    with strictly():
        assert (whole.cumsum(0) % 4 // 2).tolist() == [0, 0, 1, 1, 1, 1]
