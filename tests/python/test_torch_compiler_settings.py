"""The override's settings for torch.compile hold in every thread, as the override does."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch._inductor import config

from samebits.torch import override


def settings():
    return torch.compiler.config.cache_key_tag, config.apply_gumbel_max_trick


def test_a_thread_that_was_already_running_sees_them():
    with ThreadPoolExecutor(1) as other:
        stock = other.submit(settings).result()
        with override():
            tag, drops_softmax = other.submit(settings).result()
            assert "samebits" in tag and not drops_softmax
        assert other.submit(settings).result() == stock


def test_a_tag_of_the_programs_own_is_kept_beside_the_overrides():
    stock = settings()
    with override(), torch.compiler.config.patch(cache_key_tag="mine"):
        assert settings()[0].startswith("mine+samebits")
    assert settings() == stock
