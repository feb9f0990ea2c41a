"""Reads PyTorch's own files, without running the code that a pickle may hold."""

import io
import re
import warnings
from typing import Any

import numpy as np

from arith_jax.errors import InputError
from arith_jax.storage.paths import Path

_OTHER_FILES = {
    rb"\Z": "it is empty",
    rb"PK\x03\x04.{26}[\x20-\x7e]+\.npy": "it is a NumPy archive, and no PyTorch file",
    rb"\x93NUMPY": "it is a NumPy array, and no PyTorch file",
    rb"GGUF": "it is a GGUF file, and no PyTorch file",
    rb"\x89HDF": "it is an HDF5 file, and no PyTorch file",
    rb"\x1f\x8b": "it is a gzip file. Unpack it",
    rb'.{4}\0{4}\{"': "it is a safetensors file. Give it the ending .safetensors",
    rb"version https://git-lfs": "it is a Git LFS pointer, and not the file. Run `git lfs pull`",
    rb"[\t\n\r\x20-\x7e]+\Z": "it is text, and no PyTorch file",
}
"""How the first bytes of other files go, and the clause that refuses each."""


class NoStateDictError(InputError):
    """Says in a clause why a file holds no weights that can be read."""


def read_torch_file(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Returns the `state_dict`, and the dictionary that held it, as a trainer's checkpoint does."""
    content = path.read_bytes()
    for start, cause in _OTHER_FILES.items():
        if re.match(start, content[:512], re.DOTALL):
            raise NoStateDictError(cause)
    try:
        import torch
    except ImportError as error:
        cause = f"Reading a {path.suffix or '.pt'} file needs PyTorch: pip install 'torch>=2.6'."
        raise InputError(cause) from error
    if torch.__version__ < "2.6":  # Its version class compares as a version, not as text.
        raise InputError("PyTorch before 2.6 can run code from a .pt file. Upgrade it first.")
    try:
        with warnings.catch_warnings(action="ignore"):
            whole = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # What a wrong file raises depends on its bytes.
        cause = "it is cut short, damaged or no PyTorch file"
        if pickled := re.search(r"GLOBAL ([\w.]+)", str(error)):
            cause = f"it holds the object {pickled[1]}, which could run code. Save the state_dict"
        raise NoStateDictError(f"PyTorch cannot read it as plain weights: {cause}") from error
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
