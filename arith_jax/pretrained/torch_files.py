"""Reads PyTorch's own files, without running the code that a pickle may hold."""

import io
import warnings

import numpy as np

from arith_jax.errors import InputError
from arith_jax.storage.paths import Path


class NoStateDictError(InputError):
    """Its message is a clause that gives the cause."""


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ImportError as error:
        cause = f"Reading a {path.suffix or '.pt'} file needs PyTorch: pip install 'torch>=2.6'."
        raise InputError(cause) from error
    if torch.__version__ < "2.6":  # Its version class compares as a version, not as text.
        raise InputError("PyTorch before 2.6 can run code from a .pt file. Upgrade it first.")
    try:
        with warnings.catch_warnings(action="ignore"):
            state = torch.load(io.BytesIO(path.read_bytes()), map_location="cpu", weights_only=True)
    except Exception as error:  # What a wrong file raises depends on its bytes.
        raise NoStateDictError("PyTorch cannot read it as plain weights") from error
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise NoStateDictError("it is not a state_dict, which holds only tensors")
    return {str(name): tensor.detach().float().numpy() for name, tensor in state.items()}
