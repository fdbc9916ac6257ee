"""Embedding bags, direct and under the override, against a reference in NumPy."""

import contextlib
import dataclasses
import hashlib
import itertools

import numpy as np
import pytest
import reference
import torch
import torch.nn.functional as F
from support import assert_same_bits, at_offset, capturing, place, sample, to_numpy

import samebits as sb
import samebits.testing
import samebits.torch

# Empty bags, and those of a thread, of a warp and of several chunks.
LENGTHS = [0, 1, 2, 3, 0, 7, 8, 9, 31, 32, 33, 100, 5000, 5, 0]
KINDS = ["sum", "weighted", "mean", "max"]


@dataclasses.dataclass
class Case:
    table: np.ndarray
    indices: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray | None
    grad: np.ndarray
    mode: str
    padding: int | None = None
    by_frequency: bool = False

    def run(self, device, **changed):
        arguments = {"mode": self.mode, "padding_idx": self.padding}
        if self.weights is not None:
            arguments["per_sample_weights"] = place(self.weights, device)
        arrays = (place(x, device) for x in (self.indices, self.table, self.offsets))
        return sb.embedding_bag(*arrays, **arguments | changed)

    def tensors(self, device):
        arrays = (self.indices, self.table, self.offsets, self.weights, self.grad)
        return [None if x is None else to_torch(x, device) for x in arrays]

    def step(self, function, tensors, **arguments):
        """The result, and the gradients of the table and of any weights."""
        indices, table, offsets, weights, grad = tensors
        inputs = [x.requires_grad_() for x in (table, weights) if x is not None]
        arguments |= {"mode": self.mode, "padding_idx": self.padding}
        arguments |= {"per_sample_weights": weights, "scale_grad_by_freq": self.by_frequency}
        result = function(indices, table, offsets, **arguments)
        return [result.detach(), *torch.autograd.grad(result, inputs, grad)]

    @np.errstate(all="ignore")
    def expected(self):
        dtype = self.table.dtype
        wide = np.float64 if dtype == np.float64 else np.float32
        table, grad = self.table.astype(wide), self.grad.astype(wide)
        result, for_table = np.zeros_like(grad), np.zeros_like(table)
        for_weights, terms = np.zeros(len(self.indices), wide), {}
        for bag, ends in enumerate(itertools.pairwise([*self.offsets, len(self.indices)])):
            entries = [e for e in range(*ends) if self.indices[e] != self.padding]
            if not entries:
                continue
            rows, shares = table[self.indices[entries]], np.tile(grad[bag], (len(entries), 1))
            if self.weights is not None:
                for_weights[entries] = reference.reduce("sum", rows * shares, 1)
                factors = self.weights[entries, None].astype(wide)
                rows, shares = rows * factors, shares * factors
            if self.mode == "max":
                result[bag] = rows.max(0)
                shares = np.where(np.arange(len(rows))[:, None] == rows.argmax(0), shares, 0)
            else:
                result[bag] = reference.reduce(self.mode, rows, 0)
            if self.mode == "mean":
                shares = shares * (wide(1) / wide(len(entries)))
            for row, share in zip(self.indices[entries], shares, strict=True):
                terms.setdefault(row, []).append(share)
        for row, shares in terms.items():
            reduce = "mean" if self.by_frequency else "sum"
            for_table[row] = reference.reduce(reduce, np.array(shares), 0)
        results = [result, for_table] + [for_weights] * (self.weights is not None)
        return [reference.with_one_nan(x.astype(dtype)) for x in results]

    def check(self, *steps):
        names = ["result", "table's gradient", "weights' gradient"]
        for name, expected, *results in zip(names, self.expected(), *steps, strict=False):
            for result in results:
                bits = result.cpu().contiguous().view(torch.uint8).numpy()
                assert_same_bits(bits.view(expected.dtype), expected, name)


def to_torch(x, device):
    bits = torch.from_numpy(x.view(f"i{x.itemsize}").copy())
    return bits.view(getattr(torch, x.dtype.name)).to(device)


def make(kind, dtype="float32", columns=24, rows=300, lengths=LENGTHS, **settings):
    """Rows 0 and 1 are in most long bags many times, so the gradient has long groups too."""
    count = sum(lengths)
    indices = (np.random.default_rng(1).random(count) ** 6 * rows).astype(np.int64)
    offsets = np.cumsum([0, *lengths])[:-1]
    weights = sample(count, dtype, seed=2) if kind == "weighted" else None
    table, grad = sample((rows, columns), dtype), sample((len(lengths), columns), dtype, seed=3)
    mode = "sum" if kind == "weighted" else kind
    return Case(table, indices, offsets, weights, grad, mode, **settings)


@contextlib.contextmanager
def served():
    with sb.torch.override(strict=True):
        sb.torch.stats(reset=True)
        yield
        assert sb.torch.stats()["served"]["embedding_bag"] and not sb.torch.stats()["fell_through"]


def check_both_ways(case, device):
    direct = case.step(sb.embedding_bag, case.tensors(device))
    with served():
        case.check(direct, case.step(F.embedding_bag, case.tensors(device)))


@pytest.mark.parametrize(("dtype", "padding"), [("float32", None), ("float32", 1), ("bfloat16", 1)])
@pytest.mark.parametrize("kind", KINDS)
def test_results_and_gradients_have_the_references_bits(kind, dtype, padding, device):
    check_both_ways(make(kind, dtype, padding=padding), device)


@pytest.mark.parametrize("kind", KINDS)
def test_float64(kind):
    check_both_ways(make(kind, "float64"), "cpu")


@pytest.mark.parametrize(
    "shape",
    [
        {"columns": 1},
        {"columns": 3, "padding": 0},
        {"columns": 1100, "lengths": [3, 0, 40]},
        {"rows": 5000, "lengths": [3, 0, 40, 300], "padding": 0},
        {"lengths": [0, 0, 1, 0, 0, 0, 2, 0, 0], "rows": 2, "padding": 1},
        {"lengths": [1, 2, 3], "rows": 1, "padding": 0},
        {"lengths": [70_000, 3], "columns": 4, "rows": 9, "padding": 2},
        {"lengths": [0, 0]},
    ],
    ids=str,
)
def test_other_shapes(shape, device):
    for kind in KINDS:
        check_both_ways(make(kind, **shape), device)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_scaling_by_frequency_is_a_mean(kind, device):
    check_both_ways(make(kind, padding=1, by_frequency=True), device)


@pytest.mark.parametrize("kind", KINDS)
def test_infinities_and_nans_stay_in_their_bags(kind, device):
    case = make(kind, padding=1)
    case.table[1], case.table[5, :3], case.table[9, 2:5] = np.nan, np.nan, np.inf
    case.grad[0], case.grad[7, 1] = np.nan, -np.inf
    check_both_ways(case, device)


def test_the_first_of_equal_maxima_gets_the_gradient(device):
    table = torch.tensor([[1.0, -0.0], [1.0, 0.0]], device=device, requires_grad=True)
    result = sb.embedding_bag(torch.tensor([[0, 1, 0, 1]], device=device), table, mode="max")
    result.sum().backward()
    assert table.grad.tolist() == [[1, 0], [0, 1]] and not result.signbit().any()


@pytest.mark.parametrize("name", sb.info()["instruction_sets"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_instruction_set_agrees(kind, name):
    with sb.testing.instruction_set(name):
        check_both_ways(make(kind, "float16", columns=37, rows=40, lengths=LENGTHS[:12]), "cpu")


PINNED = {
    "sum": "3aeea16963e00465",
    "weighted": "07b12b158fd7b6ec",
    "mean": "16e2727f8e182c9a",
    "max": "0860c0ecfdf9b498",
}


@pytest.mark.parametrize("kind", KINDS)
def test_pinned_bits(kind, device):
    def fractions(*shape):
        whole = np.arange(np.prod(shape)).reshape(shape) * 2654435761 % 1000003
        return (whole / 1000003 - 0.5).astype(np.float32)

    case = make(kind, padding=1)
    case.table, case.grad = fractions(*case.table.shape), fractions(*case.grad.shape)
    case.indices = np.arange(len(case.indices)) ** 2 % 293
    case.weights = fractions(len(case.indices)) if kind == "weighted" else None
    results = case.step(sb.embedding_bag, case.tensors(device))
    case.check(results)
    digest = hashlib.sha256(b"".join(x.cpu().numpy().tobytes() for x in results))
    assert digest.hexdigest()[:16] == PINNED[kind]


@pytest.mark.parametrize("kind", KINDS)
def test_every_way_to_name_the_bags(kind, device):
    case = make(kind, lengths=[11] * 6)
    for function, context in [
        (sb.embedding_bag, contextlib.nullcontext),
        (F.embedding_bag, served),
    ]:
        indices, table, offsets, weights, grad = case.tensors(device)
        ends = torch.arange(0, 67, 11, device=device, dtype=torch.int32)
        square = None if weights is None else weights.view(6, 11).T.contiguous().T
        with context():
            case.check(case.step(function, [indices.int(), table, offsets, weights, grad]))
            tensors = [indices.int(), table, ends, weights, grad]
            case.check(case.step(function, tensors, include_last_offset=True))
            results = case.step(function, [indices.view(6, 11), table, None, square, grad])
            case.check([*results[:2], *(x.flatten() for x in results[2:])])


def test_entries_outside_the_offsets_are_in_no_bag(device):
    table = torch.eye(4, device=device, requires_grad=True)
    indices, offsets = torch.arange(4, device=device), torch.tensor([1, 3], device=device)
    result = sb.embedding_bag(indices, table, offsets, mode="sum", include_last_offset=True)
    result.sum().backward()
    assert result.tolist() == table.grad.T[:1].tolist() == [[0, 1, 1, 0]]


def test_padding_anywhere_changes_nothing(device):
    table, rows = sample((9, 24)), np.arange(21) % 8
    padded = np.array([np.insert(rows, at, 8) for at in ([0, 0, 0], [1, 6, 9], [21, 21, 21])])
    result = sb.embedding_bag(place(padded, device), place(table, device), padding_idx=-1)
    assert_same_bits(result, np.tile(reference.reduce("mean", table[rows], 0), (3, 1)))


VIEWS = {
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "transposed": np.asfortranarray,
    "misaligned": lambda x: at_offset(x, 1),
    "read-only": lambda x: np.broadcast_to(x, x.shape),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("padding", [None, 1])
def test_views(view, padding, device):
    case = make("weighted", padding=padding)
    expected = case.expected()[0]
    for name in ("table", "indices", "offsets", "weights"):
        setattr(case, name, VIEWS[view](getattr(case, name)))
    assert_same_bits(case.run(device), expected)
    if view != "read-only":
        out = place(VIEWS[view](np.ones_like(expected)), device)
        assert case.run(device, out=out) is out
        assert_same_bits(out, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_of_strided_and_expanded_tensors(kind, device):
    case = make(kind)
    case.grad[1:] = case.grad[0]
    indices, table, offsets, weights, grad = case.tensors(device)
    tensors = [indices, table.T.contiguous().T, offsets, weights, grad[:1].expand_as(grad)]
    case.check(case.step(sb.embedding_bag, tensors))


@pytest.mark.parametrize(("bags", "columns"), [(0, 4), (2, 0)])
@pytest.mark.parametrize("kind", KINDS)
def test_empty_results(kind, bags, columns, device):
    case = make(kind, lengths=[2] * bags, columns=columns)
    result, *gradients = case.step(sb.embedding_bag, case.tensors(device))
    assert result.shape == (bags, columns) and not any(x.any() for x in gradients)


def test_jax():
    jnp = pytest.importorskip("jax.numpy")
    case = make("weighted")
    arrays = map(jnp.asarray, (case.indices, case.table, case.offsets))
    result = sb.embedding_bag(*arrays, mode="sum", per_sample_weights=jnp.asarray(case.weights))
    assert isinstance(result, jnp.ndarray)
    assert_same_bits(np.asarray(result), case.expected()[0])


@pytest.mark.parametrize("padding", [None, 1])
@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("indices", 300, IndexError, "index 300 at position 6 is out of range for an axis of 300"),
        ("indices", -1, IndexError, "index -1 at position 6 is out of range"),
        ("offsets", 9999, IndexError, "offset 9999 at position 6 is out of range"),
        ("offsets", 2, ValueError, "offset 2 at position 6 is out of order"),
    ],
)
def test_a_bad_index_is_named_and_nothing_is_written(name, value, error, message, padding, device):
    case = make("weighted", padding=padding)
    getattr(case, name)[6] = value
    out = place(np.ones_like(case.grad), device)
    with pytest.raises(error, match=message):
        case.run(device, out=out)
    assert (to_numpy(out) == 1).all()
    if device == "cuda":
        assert not to_numpy(case.run(device, check=False)).any()
        with pytest.raises(error, match=message):
            sb.check_indices()


TABLE, SQUARE = np.ones((2, 3)), np.zeros((2, 2), int)


@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        ({"mode": "amax"}, ValueError, "mode must be one of sum, mean, max"),
        ({"weight": TABLE[0]}, ValueError, "table must have two dimensions"),
        ({"weight": SQUARE}, TypeError, "real floating-point"),
        ({"input": TABLE}, TypeError, "integer dtype"),
        ({"input": SQUARE[0]}, ValueError, "two without"),
        ({"input": torch.tensor(SQUARE)}, TypeError, "the index is a Tensor"),
        ({"input": SQUARE + np.eye(2, k=1, dtype=int) * 7}, IndexError, r"7 at position \(0, 1\)"),
        ({"offsets": SQUARE[0]}, ValueError, "one dimension with offsets"),
        ({"input": SQUARE[0], "offsets": SQUARE}, ValueError, "offsets must have one dimension"),
        ({"per_sample_weights": TABLE[:, :2]}, ValueError, "only the mode sum"),
        ({"per_sample_weights": TABLE, "mode": "sum"}, ValueError, r"shape \(2, 2\)"),
        ({"per_sample_weights": SQUARE, "mode": "sum"}, TypeError, "dtype float64"),
        ({"scale_grad_by_freq": True, "mode": "max"}, ValueError, "scale_grad_by_freq"),
        ({"padding_idx": 2}, IndexError, "padding index 2"),
        ({"padding_idx": 2**70}, IndexError, "padding index"),
        ({"out": TABLE}, ValueError, "out overlaps the table"),
        ({"out": np.ones((3, 3))}, ValueError, r"out must have the shape \(2, 3\)"),
    ],
)
def test_bad_arguments(changed, error, message):
    with pytest.raises(error, match=message):
        sb.embedding_bag(**{"input": SQUARE, "weight": TABLE} | changed)


@pytest.mark.parametrize("kind", [*KINDS, "by frequency"])
def test_second_derivatives(kind):
    scales = kind == "by frequency"
    case = make("weighted" if scales else kind, "float64", 3, 9, [2, 0, 7])
    indices, table, offsets, weights, _ = case.tensors("cpu")
    inputs = [x.requires_grad_() for x in (table, weights) if x is not None]
    settings = {"mode": case.mode, "padding_idx": 0, "scale_grad_by_freq": scales}

    def bags(table, weights=None):
        return sb.embedding_bag(indices, table, offsets, per_sample_weights=weights, **settings)

    assert scales or torch.autograd.gradcheck(bags, inputs)
    assert torch.autograd.gradgradcheck(bags, inputs)


@pytest.mark.parametrize("padding", [None, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_either_pass_can_be_torchs_own(kind, padding, device):
    case = make(kind, lengths=[0, 1, 7, 40, 0, 3], padding=padding)
    stock = case.step(F.embedding_bag, case.tensors(device))

    def check(forward):
        results = case.step(forward, case.tensors(device))
        torch.testing.assert_close(results, stock, rtol=1e-4, atol=1e-3)

    def served_forward(*args, **kwargs):
        with served():
            return F.embedding_bag(*args, **kwargs)

    check(served_forward)
    with contextlib.ExitStack() as scopes:

        def stock_forward(*args, **kwargs):
            result = F.embedding_bag(*args, **kwargs)
            scopes.enter_context(sb.torch.override(strict=True))
            return result

        check(stock_forward)


@pytest.mark.parametrize("padding", [None, 1])
@pytest.mark.parametrize("kind", KINDS[:3])
def test_sparse_gradients_stay_torchs(kind, padding, device):
    case = make(kind, padding=padding)
    stock = case.step(F.embedding_bag, case.tensors(device), sparse=True)[1]
    with served():
        result, gradient, *_ = case.step(F.embedding_bag, case.tensors(device), sparse=True)
    case.check([result])
    assert gradient.is_sparse and torch.equal(gradient._values(), stock._values())


def test_a_module_without_gradients(device):
    case = make("mean")
    indices, table, offsets, *_ = case.tensors(device)
    with served():
        case.check([torch.nn.EmbeddingBag.from_pretrained(table)(indices, offsets)])


def test_an_unserved_call_is_counted_and_a_bad_one_gets_torchs_error():
    table, indices = torch.eye(3), torch.arange(3)
    with sb.torch.override(strict=True):
        sb.torch.stats(reset=True)
        result = F.embedding_bag(
            indices, table, torch.tensor([0, 2]), mode="sum", include_last_offset=True
        )
        assert result.tolist() == [[1, 1, 0]]
        assert sb.torch.stats()["fell_through"] == {"embedding_bag": 1}
        with pytest.raises(RuntimeError, match="valid range"):
            F.embedding_bag(indices[None] + 1, table, mode="sum")
        with pytest.raises(RuntimeError, match="has to be 0"):
            F.embedding_bag(indices, table, torch.tensor([1]))


@pytest.mark.parametrize("operator", ["_embedding_bag", "_embedding_bag_forward_only"])
def test_the_records_have_the_shapes_that_tracing_sees(operator, device):
    op = getattr(torch.ops.aten, operator).default
    indices, offsets = torch.arange(5, device=device), torch.tensor([0, 2, 5], device=device)
    dtypes = (torch.float32, torch.bfloat16)
    for dtype, mode, last, padding in itertools.product(dtypes, range(3), (False, True), (-1, 1)):
        tensors = (torch.ones(5, 24, device=device, dtype=dtype), indices, offsets)
        settings = (False, mode, False, None, last, padding)
        with torch._subclasses.FakeTensorMode() as fake:
            traced = op(*map(fake.from_tensor, tensors), *settings)
        with served():
            assert [x.shape for x in op(*tensors, *settings)] == [x.shape for x in traced]


@pytest.mark.parametrize("kind", ["weighted", "max"])
def test_compiled_code_has_the_same_bits(kind, device):
    case = make(kind, padding=1)
    with served():
        compiled = torch.compile(lambda *args, **kwargs: F.embedding_bag(*args, **kwargs))
        case.check(case.step(compiled, case.tensors(device)))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["weighted", "max"])
def test_a_graph_captures_both_passes(kind):
    case, graph = make(kind, padding=1), torch.cuda.CUDAGraph()
    with served():
        case.step(F.embedding_bag, case.tensors("cuda"))
        tensors = case.tensors("cuda")
        with capturing(graph):
            results = case.step(F.embedding_bag, tensors)
    case.indices = case.indices[::-1].copy()
    tensors[0].copy_(to_torch(case.indices, "cuda"))
    graph.replay()
    case.check(results)


@pytest.mark.gpu
def test_the_outer_offsets_are_ignored_on_a_gpu_as_in_torch():
    tensors = [x.cuda() for x in (torch.arange(4), torch.eye(4), torch.tensor([1, 2, 3]))]
    with served():
        result = F.embedding_bag(*tensors, mode="sum", include_last_offset=True)
    assert result.tolist() == [[1, 1, 0, 0], [0, 0, 1, 1]]


@pytest.mark.gpu
def test_no_row_is_stored_for_each_entry():
    """The rows of these entries would take 1 GiB."""
    table = torch.randn(500, 1024, device="cuda", requires_grad=True)
    indices = torch.randint(500, (256, 1024), device="cuda")
    weights = torch.randn(indices.shape, device="cuda", requires_grad=True)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    sb.embedding_bag(indices, table, mode="sum", per_sample_weights=weights).sum().backward()
    sb.embedding_bag(indices, table, mode="max", padding_idx=0).sum().backward()
    assert torch.cuda.max_memory_allocated() - before < 100 << 20
