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
        scans = [recorded(lambda y: y.cumsum(0), y) for y in (x, x.flip(0))]
    assert first_difference(*scans).coverage == "not covered"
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
