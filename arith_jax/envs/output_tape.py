"""The output tape, from what each step stored. An environment may append to it or overwrite it."""

import jax
import numpy as np

_TOKENS = 1 << 16
"""A stored value holds a token below this, and any cell above it."""


def at_cell(cell: jax.Array, token: jax.Array) -> jax.Array:
    """Returns the `Reply.stored` that puts a token in a cell: one that is filled, or the next."""
    return (cell + 1) * _TOKENS + token


def cell_and_token(stored: int) -> tuple[int | None, int]:
    """Reads a `Reply.stored` back. There is no cell if the token is appended."""
    cell, token = divmod(stored, _TOKENS)
    return (cell - 1 if cell else None), token


def output_tape(stored_T: np.ndarray) -> np.ndarray:
    """Returns the tokens that stand on it at the end."""
    stored_T = stored_T[stored_T >= 0]
    if (stored_T < _TOKENS).all():
        return stored_T
    tape: list[int] = []
    for cell, token in map(cell_and_token, stored_T.tolist()):
        cell = len(tape) if cell is None else cell
        tape[cell : cell + 1] = [token]
    return np.array(tape)
