"""Withdraws stored proofs that rest on a check which did not hold for their model."""

import contextlib
from collections.abc import Mapping
from typing import Any

from arith_jax.runtime.progress import say
from arith_jax.storage import files, paths
from arith_jax.storage.rundir import RunDirectory

CHECKER = 2
"""The version of `certify`'s checks, which each verdict records. The first recorded none."""


def withdraw_unsound_proofs(run: RunDirectory) -> None:
    """Turns such a verdict into "undecided", and keeps all else that its file holds."""
    for path in paths.children(run.path / "certify"):
        stored = files.read_if_whole(path) if path.suffix == ".json" else None
        if stored and (reason := _fault(run, stored)):
            say(f"warning: The proof in {path} does not stand. {reason} Run `certify` again.")
            with contextlib.suppress(OSError):  # The run may be read-only.
                withdrawn = {
                    "verdict": "undecided",
                    "reason": reason,
                    "withdrawn_verdict": "proved",
                }
                files.write_json(path, stored | withdrawn)


def _fault(run: RunDirectory, stored: Mapping[str, Any]) -> str | None:
    model = run.config.model
    if stored.get("verdict") != "proved" or "checker" in stored:
        return None
    if model.position == "column" and model.norm_position == "after":
        return "Its check of the column mask applied a norm that this model does not."
    if (stored.get("least_margin_seen") or 0) <= stored.get("allowance", 0):
        return "In a sampled view, the right token did not lead by more than the allowance."
    return None
