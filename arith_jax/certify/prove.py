"""Chooses the kind of proof that fits a run, and stores its verdict. See docs/certify.md."""

import math
import numbers
import time
from typing import Any

from arith_jax.certify.any_length.proof import AnyLengthProof
from arith_jax.certify.fixed_width.proof import FixedWidthProof
from arith_jax.certify.fixed_width.text import has_fixed_width
from arith_jax.errors import InputError
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.runtime import hosts
from arith_jax.storage import files


def certify(loaded: LoadedModel, seconds: float | None = None) -> dict[str, Any]:
    """Proves the model right or refutes it, within `seconds`. Stores and returns the result."""
    started, deadline = time.monotonic(), deadline_after(seconds)
    require_provable(loaded)
    kind = FixedWidthProof if has_fixed_width(loaded.experiment) else AnyLengthProof
    return store_verdict(loaded, kind(loaded, deadline).attempt(), started)


def deadline_after(seconds: float | None) -> float:
    """Returns the reading of `time.monotonic()` at which so many seconds will have passed."""
    if seconds is not None and not (isinstance(seconds, numbers.Real) and seconds > 0):
        raise InputError(f"The seconds must be a number above 0, not {seconds!r}.")
    return time.monotonic() + (seconds or math.inf)


def require_provable(loaded: LoadedModel) -> None:
    """Refuses a model that was loaded or edited in a way that no proof covers."""
    if hosts.count() > 1:
        raise InputError("A proof runs on one host.")
    if set(loaded.edits) - {"params"}:
        raise InputError(
            "This run cannot be certified: an edit of activations may depend on more than the view."
        )
    if loaded.precision != "highest":
        raise InputError(f"A proof needs the precision highest, not {loaded.precision}.")


def store_verdict(loaded: LoadedModel, result: dict[str, Any], started: float) -> dict[str, Any]:
    """Stores a proof's result with its run, and returns it with the file's path."""
    path, seconds = loaded.result_path("certify"), time.monotonic() - started
    stored = files.write_json(path, result | {"seconds": seconds} | loaded.provenance())
    return stored | {"file": str(path)}
