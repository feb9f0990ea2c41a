"""Rendered problems as arrays of token ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arith_jax.envs.base import NO_TOKEN
from arith_jax.formats.base import Format, Writer
from arith_jax.tasks.base import Problem, Symbols


class Examples(NamedTuple):
    """Prompts are padded on the left and targets on the right, so they meet at one column."""

    prompts_NxP: np.ndarray
    targets_NxT: np.ndarray
    loss_mask_NxT: np.ndarray


def encode(text_format: Format, problems: Sequence[Problem]) -> Examples:
    ids = {symbol: index for index, symbol in enumerate(text_format.vocabulary)}
    prompts, targets, masks = [], [], []
    for problem in problems:
        tagged = [
            (ids[symbol], span.writer)
            for span in text_format.render(problem)
            for symbol in span.symbols
        ]
        prompts.append([token for token, writer in tagged if writer is Writer.PROMPT])
        following = tagged[len(prompts[-1]) :]
        targets.append([token for token, _ in following])
        masks.append([writer is Writer.MODEL for _, writer in following])
    return Examples(
        _stack([prompt[::-1] for prompt in prompts], NO_TOKEN)[:, ::-1],
        _stack(targets, NO_TOKEN),
        _stack(masks, False).astype(bool),
    )


def symbols_of(text_format: Format, tokens_L: np.ndarray) -> Symbols:
    vocabulary = text_format.vocabulary
    return tuple(vocabulary[token] for token in tokens_L.tolist() if token != NO_TOKEN)


def _stack(rows: Sequence[Sequence[int]], padding: int) -> np.ndarray:
    width = max(len(row) for row in rows)
    return np.array([[*row, *[padding] * (width - len(row))] for row in rows], np.int32)
