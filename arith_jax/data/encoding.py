"""Rendered problems as arrays of token ids."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from arith_jax.config import MOST_SYMBOLS
from arith_jax.envs.base import NO_TOKEN
from arith_jax.errors import InputError
from arith_jax.formats.base import Format, Writer
from arith_jax.tasks.base import Problem, Symbols


class Examples(NamedTuple):
    """Prompts are padded on the left and targets on the right, so they meet at one column."""

    prompts_NxP: np.ndarray
    targets_NxT: np.ndarray
    loss_mask_NxT: np.ndarray


def encode(text_format: Format, problems: Sequence[Problem]) -> Examples:
    ids = text_format.ids
    prompts, targets, masks = [], [], []
    for problem in problems:
        require_within_limit(problem)
        prompt: list[int] = []
        target: list[int] = []
        mask: list[int] = []
        for writer, symbols, _ in text_format.render(problem):
            (prompt if writer is Writer.PROMPT else target).extend(_ids_of(symbols, ids))
            mask += [writer is Writer.MODEL] * (len(target) - len(mask))
        prompts.append(prompt[::-1])
        targets.append(target)
        masks.append(mask)
    return Examples(
        _stack(prompts, NO_TOKEN)[:, ::-1],
        _stack(targets, NO_TOKEN),
        _stack(masks, False).astype(bool),
    )


def encode_prompts(text_format: Format, prompts: Sequence[Symbols]) -> np.ndarray:
    """NxP, padded on the left."""
    return _stack([_ids_of(x[::-1], text_format.ids) for x in prompts], NO_TOKEN)[:, ::-1]


def require_within_limit(problem: Problem) -> None:
    if problem.length > MOST_SYMBOLS:
        raise InputError(f"A length of {problem.length:,} is past the limit, {MOST_SYMBOLS:,}.")


def symbols_of(text_format: Format, tokens_L: np.ndarray) -> Symbols:
    """Leaves out padding, and every other id below 0."""
    return tuple(map(text_format.vocabulary.__getitem__, tokens_L[tokens_L >= 0].tolist()))


def _ids_of(symbols: Symbols, ids: Mapping[str, int]) -> list[int]:
    try:
        return list(map(ids.__getitem__, symbols))
    except KeyError as stray:
        raise InputError(f"The format's vocabulary lacks the symbol {stray}.") from stray


def _stack(rows: Sequence[list[int]], padding: int) -> np.ndarray:
    width = max(map(len, rows))
    return np.array([row + [padding] * (width - len(row)) for row in rows], np.int32)
