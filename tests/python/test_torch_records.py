"""Records of runs, and the first difference between two."""

import pytest
import torch
from torch import nn

from samebits.torch import Record, first_difference, override, record


class Centered(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


class Model(nn.Module):
    def __init__(self, *last):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(300, 40), nn.GELU(), *last)

    def forward(self, x):
        return self.layers(x)


def recorded(model, x):
    with record() as run:
        model(x)
    return run


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(8, 5, 300)


def test_a_sequence_against_its_place_in_a_batch(x, device):
    model = Model(nn.LayerNorm(40))
    with override(strict=True, cover="all"):
        alone = recorded(model, x[3:4, :2])
        assert first_difference(alone, recorded(model.to(device), x.to(device))) is None
        model = Model(Centered())
        found = first_difference(recorded(model, x), recorded(model, x[3:4]))
    assert (found.operator, found.module, found.coverage) == ("mean", "Model.layers.2", "served")
    assert (
        found.line == f"python/test_torch_records.py:{Centered.forward.__code__.co_firstlineno + 1}"
    )
    assert str(found).startswith("First difference: mean, after 2 equal results\n")


def test_it_tells_whether_an_operator_is_covered(x):
    model = Model()
    with override(cover="all"):
        ours = recorded(model, x)
        angles = [recorded(lambda y: y.atan(), y) for y in (x, x.flip(0))]
        refused = [recorded(lambda y: y**0.3, y.double().abs()) for y in (x, x.flip(0))]
    assert first_difference(*angles).coverage == "not covered"
    assert first_difference(*refused).coverage == "not covered"
    found = first_difference(
        ours, recorded(model, x + 1e-3 * (torch.arange(8) == 2)[:, None, None])
    )
    assert (found.operator, found.coverage) == ("addmm", "switched off")
    assert 'cover="all"' in str(found)


def test_one_bit_in_a_backward_pass(x):
    model, runs = Model(), []
    for last in (1.0, 1 + 2**-23):
        grad = torch.ones(8, 5, 40)
        grad[2, 1, 7] = last
        with override(cover="all"), record() as run:
            torch.autograd.grad(model(x), list(model.parameters()), grad)
        runs.append(run)
    found = first_difference(*runs)
    assert (found.operator, found.differing_rows, found.rows) == ("gelu_backward", 1, 40)
    assert found.module == "Model.layers.1 (backward)"


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_runs_are_paired_whichever_operators_torch_picks(mode, x):
    layer = nn.TransformerEncoderLayer(300, 4, 50, batch_first=True).eval()
    with override(cover="all"), mode():
        assert first_difference(recorded(layer, x[3:4]), recorded(layer, x)) is None
        expected = layer(x)
        with record():
            assert torch.equal(layer(x), expected)
        convolved = [recorded(lambda y: torch.conv1d(y, x[:2]), y) for y in (x, x + 1)]
    assert first_difference(*convolved).coverage == "not covered"
    for name, call in {
        "attention": lambda y: nn.functional.scaled_dot_product_attention(*3 * [y[None, ..., :64]]),
        "layer_norm": lambda y: nn.functional.layer_norm(y, [300]),
    }.items():
        with override(cover="all"), mode():
            ours = recorded(call, x)
        found = first_difference(ours, recorded(call, x + 1e-3 * x.flip(0)))
        assert name in found.operator and found.coverage == "switched off"


def test_gradients_of_leaves_updates_in_place_and_complex_numbers(x):
    def step(rate):
        leaf = x.clone().requires_grad_()
        gradients = torch.autograd.grad(nn.Tanh()(leaf).sum(), leaf)
        torch.complex(x, x).sum()
        torch._foreach_add_([x.clone()], gradients, alpha=rate)

    assert first_difference(recorded(step, 0.1), recorded(step, 0.2)).operator == "_foreach_add_"


def test_saving_and_loading(x, tmp_path):
    run, path = recorded(Model(), x), tmp_path / "run"
    run.save(path)
    loaded = Record.load(path)
    assert [step[:-1] for step in loaded.steps] == [step[:-1] for step in run.steps]
    assert first_difference(run, loaded) is None
    with pytest.raises(ValueError, match="no operator in common"):
        first_difference(run, Record())
    for damaged in (b"", b"text", path.read_bytes()[:-40]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="is not a record"):
            Record.load(path)
