"""Reads PyTorch's own files, without running the code that a pickle may hold."""

import io
import warnings
from typing import Any

import numpy as np

from arith_jax.errors import InputError
from arith_jax.storage.paths import Path


class NoStateDictError(InputError):
    """Its message is a clause that gives the cause."""


def read_torch_file(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The `state_dict`, and the dictionary that held it, as a trainer's checkpoint does."""
    try:
        import torch
    except ImportError as error:
        cause = f"Reading a {path.suffix or '.pt'} file needs PyTorch: pip install 'torch>=2.6'."
        raise InputError(cause) from error
    if torch.__version__ < "2.6":  # Its version class compares as a version, not as text.
        raise InputError("PyTorch before 2.6 can run code from a .pt file. Upgrade it first.")
    try:
        with warnings.catch_warnings(action="ignore"):
            whole = torch.load(io.BytesIO(path.read_bytes()), map_location="cpu", weights_only=True)
    except Exception as error:  # What a wrong file raises depends on its bytes.
        raise NoStateDictError("PyTorch cannot read it as plain weights") from error
    held = {"": whole, **whole} if isinstance(whole, dict) else {}
    states = {
        key: x
        for key, x in held.items()
        if isinstance(x, dict) and x and all(map(torch.is_tensor, x.values()))
    }
    if len(states) > 1 and "model" not in states:
        raise NoStateDictError(f"it holds several state_dicts: {', '.join(map(repr, states))}")
    if not states:
        raise NoStateDictError("it holds no state_dict, which has only tensors")
    state = states.get("model") or next(iter(states.values()))
    return {str(name): x.detach().float().numpy() for name, x in state.items()}, whole
