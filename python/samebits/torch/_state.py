"""What the parts of the override share."""

import collections
import dataclasses


class FallthroughError(RuntimeError):
    """In strict mode, a reduction would have gone to torch's own kernel."""


@dataclasses.dataclass(slots=True)
class Settings:
    strict: bool = False
    inner_tree: bool = False


SETTINGS = Settings()
SERVED: collections.defaultdict[str, int] = collections.defaultdict(int)
FELL_THROUGH: collections.defaultdict[str, int] = collections.defaultdict(int)

# What a handler raises, before it writes anything, for a call that it does not serve. Torch's
# kernel then gets the call, so that bad input meets torch's own error.
REFUSALS = (TypeError, ValueError, IndexError)


def require(condition: object, cause: str) -> None:
    if not condition:
        raise TypeError(cause)
