"""The formulas against float64, beside torch."""

import accuracy
import pytest


@pytest.mark.parametrize("name", accuracy.CALLS)
def test_the_error_is_about_torchs_or_less(name, device):
    for kind, x in accuracy.data(rows=128).items():
        ours, theirs = accuracy.errors(name, x.to(device))
        # So few rows leave a tenth or two of noise in each figure.
        assert ours <= max(1.25 * theirs, 0.6), kind
