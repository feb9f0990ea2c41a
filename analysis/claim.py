"""A row of the claims table. Its verdict follows from checks on result files."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from arith_jax.config.schema import dimensions, make_config
from arith_jax.plots.groups import Setting

ALL, NONE = 0.99, 0.01
"""A share counts as all from the first, and as none up to the second."""
_HELPS = 0.1
"""The least gain in mean accuracy that counts as help."""


class Claim(NamedTuple):
    claim: str
    paper: str
    ours: str
    checks: Sequence[bool]
    """One for each seed or part. Without any, the claim was not run."""
    command: str

    @property
    def verdict(self) -> str:
        if not self.checks:
            return "not run at this size"
        return "holds" if all(self.checks) else "partly" if any(self.checks) else "does not hold"


def helps(better: Sequence[float], worse: Sequence[float]) -> bool:
    return statistics.fmean(better) >= statistics.fmean(worse) + _HELPS


def size_of(setting: Setting) -> str:
    sizes, seeds = dimensions(make_config(setting.runs[0]["settings"]).model), len(setting.runs)
    return f"{seeds} seed{'s' * (seeds > 1)}, {sizes['layers']} layers of width {sizes['width']}"
