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
    if seconds is not None and not (isinstance(seconds, numbers.Real) and seconds > 0):
        raise InputError(f"The seconds for certify must be a number above 0, not {seconds!r}.")
    if hosts.count() > 1:
        raise InputError("certify runs on one host.")
    if set(loaded.edits) - {"params"}:
        raise InputError(
            "This run cannot be certified: an edit of activations may depend on more than the view."
        )
    if loaded.precision != "highest":
        raise InputError(f"certify needs the precision highest, not {loaded.precision}.")
    started = time.monotonic()
    kind = FixedWidthProof if has_fixed_width(loaded.experiment) else AnyLengthProof
    proof = kind(loaded, started + (seconds or math.inf))
    try:
        reason = proof.attempt()
    except TimeoutError:
        reason = "The time ran out. The same command goes on from here."
    result = proof.result(reason) | {"seconds": time.monotonic() - started}
    path = loaded.result_path("certify")
    return files.write_json(path, result | loaded.provenance()) | {"file": str(path)}
