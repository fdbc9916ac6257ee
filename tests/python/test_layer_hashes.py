"""The published bits of the layers and their gradients, which can never change."""

import numpy as np
import pytest
from layer_calls import Call, from_tensor
from layer_cases import LOGITS
from test_hashes import digest, pinned_input, rows_of

NORM = ["weight", "bias"]
RUNNING = [*NORM, "running_mean", "running_var"]
# The operation, its arrays beside x, and its other arguments.
FORMS = {
    "layer_norm": ("layer_norm", NORM, {}),
    "group_norm": ("group_norm", NORM, {"groups": 2}),
    "instance_norm": ("instance_norm", RUNNING, {}),
    "batch_norm": ("batch_norm", RUNNING, {"training": True}),
    "evaluation": ("batch_norm", RUNNING, {}),
    "rms_norm": ("rms_norm", ["weight"], {}),
    **{op: (op, [], {"axis": -1}) for op in ("softmax", "log_softmax", "logsumexp")},
    "cross_entropy": ("cross_entropy", ["index", "weight"], {}),
    "smoothing": ("cross_entropy", ["index"], {"label_smoothing": 0.1, "reduction": "none"}),
    "probabilities": ("cross_entropy", ["target", "weight"], {"reduction": "sum"}),
    "token_log_prob": ("token_log_prob", ["index"], {}),
    "nll_loss": ("nll_loss", ["index", "weight"], {}),
    "mse_loss": ("mse_loss", ["target"], {}),
    "l1_loss": ("l1_loss", ["target"], {"reduction": "sum"}),
    "smooth_l1_loss": ("smooth_l1_loss", ["target"], {"beta": 0.3}),
    "huber_loss": ("huber_loss", ["target"], {"delta": 0.3, "reduction": "none"}),
    "binary_cross_entropy": ("binary_cross_entropy", ["target", "weight"], {"reduction": "none"}),
    "with_logits": (LOGITS, ["target", "weight", "pos_weight"], {"reduction": "none"}),
}


def pinned_call(form, dtype):
    op, names, arguments = FORMS[form]
    shape = (5, 6, 7, 7) if op in ("group_norm", "instance_norm", "batch_norm") else (9, 197)
    values = pinned_input(op, dtype).reshape(7, -1)

    def take(line, shape):
        return values[line, : int(np.prod(shape))].reshape(shape)

    arrays = {name: abs(take(2 + k, shape[1])) for k, name in enumerate(names)}
    if "target" in names:
        arrays["target"] = abs(take(1, shape))
    if arrays.pop("index", None) is not None:
        arrays["target"] = np.array([0, 196, -100, 5, 77, 128, 5, 31, 150])
    x = take(0, shape)
    call = Call(op, abs(x) / 2 if op == "binary_cross_entropy" else x, **arrays, **arguments)
    call.upstream = take(6, call.results["result"].shape)
    return call


def digests(call, found):
    parts = (call.results, call.gradients)
    return [digest(np.concatenate([found[k].ravel() for k in sorted(part)])) for part in parts]


ROWS = rows_of("pinned_layer_hashes.csv")


def test_the_reference_gives_them():
    assert {row[0] for row in ROWS} == FORMS.keys()
    for row in ROWS:
        call = pinned_call(*row[:2])
        assert digests(call, call.expected) == row[2:], row


@pytest.mark.parametrize("form", FORMS)
def test_pinned_hashes(form, device):
    # Every other dtype would take kernels of its own.
    for row in (r for r in ROWS if r[0] == form and (device == "cpu" or r[1] == "float32")):
        call = pinned_call(*row[:2])
        found = {name: from_tensor(value) for name, value in call.on_tensors(device).items()}
        assert digests(call, found) == row[2:], row
