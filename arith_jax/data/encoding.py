"""Rendered problems as arrays of token ids."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from arith_jax.config.keys import MAX_SYMBOLS
from arith_jax.envs.base import Environment
from arith_jax.errors import InputError
from arith_jax.formats.base import END, Format, Outline, Writer
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.types import NO_TOKEN

Ids = TypeVar("Ids", int, list[int])
"""A symbol's token, or its subwords."""


class Examples(NamedTuple):
    """Prompts are padded on the left and targets on the right, so they meet at one column."""

    prompts_NxP: np.ndarray
    targets_NxT: np.ndarray
    loss_mask_NxT: np.ndarray


class Posed(NamedTuple):
    """Problems, as the generation loop takes them."""

    prompts_NxP: np.ndarray
    budgets: list[int]
    questions_NxP: np.ndarray | None = None
    """What the environment starts from, if not the prompts."""
    opening: Sequence[int] = ()
    """Tokens that stand before every prompt, and before its padding."""


class Codec:
    """Turns a format's texts into a model's tokens, and back. Here each symbol is a token."""

    running_text: ClassVar[bool] = False
    """Whether the model reads a `Transcript`, and not the format's own text."""

    def __init__(self, text_format: Format) -> None:
        self.format = text_format
        self.added: list[str] = []
        """The symbols for which a pretrained model gets new tokens."""
        self.environment: Environment = text_format.environment
        self.ends = END in text_format.ids
        """Whether the model ends its output itself."""

    def encode(self, problems: Sequence[Problem]) -> Examples:
        return encode(self.format, problems)

    def pose(self, problems: Sequence[Problem], outlines: Sequence[Outline]) -> Posed:
        prompts = encode_prompts(self.format, [outline.prompt for outline in outlines])
        return Posed(prompts, [self.format.budget(outline.length) for outline in outlines])

    def require_fitting(self, problem: Problem) -> None:
        self.format.outline(problem)

    def read(self, tokens_T: np.ndarray) -> Symbols:
        """Returns the symbols of an output."""
        return symbols_of(self.format, tokens_T)

    def names(self, tokens_L: np.ndarray) -> Symbols:
        """Returns a name for each token."""
        return tuple(map(self.format.written, symbols_of(self.format, tokens_L)))


def encode(text_format: Format, problems: Sequence[Problem]) -> Examples:
    ids = text_format.ids
    return examples_of(
        problems, lambda x: ((s.writer, ids_of(s.symbols, ids)) for s in text_format.render(x))
    )


def examples_of(
    problems: Sequence[Problem], spell: Callable[[Problem], Iterable[tuple[Writer, list[int]]]]
) -> Examples:
    prompts, targets, masks = [], [], []
    for problem in problems:
        require_within_limit(problem)
        prompt: list[int] = []
        target: list[int] = []
        mask: list[int] = []
        for writer, tokens in spell(problem):
            (prompt if writer is Writer.PROMPT else target).extend(tokens)
            mask += [writer is Writer.MODEL] * (len(target) - len(mask))
        prompts.append(prompt[::-1])
        targets.append(target)
        masks.append(mask)
    return Examples(
        stack_rows(prompts, NO_TOKEN)[:, ::-1],
        stack_rows(targets, NO_TOKEN),
        stack_rows(masks, False).astype(bool),
    )


def joined(parts: Sequence[Examples]) -> Examples:
    prompt, target = (max(part[index].shape[1] for part in parts) for index in (0, 1))
    widened_parts = (widened(part, prompt, target) for part in parts)
    return Examples(*map(np.concatenate, zip(*widened_parts, strict=True)))


def widened(examples: Examples, prompt: int, target: int) -> Examples:
    """Pads the examples to at least this many tokens."""
    prompts, targets, mask = examples
    left = (0, 0), (max(prompt - prompts.shape[1], 0), 0)
    right = (0, 0), (0, max(target - targets.shape[1], 0))
    return Examples(
        np.pad(prompts, left, constant_values=NO_TOKEN),
        np.pad(targets, right, constant_values=NO_TOKEN),
        np.pad(mask, right),
    )


def encode_prompts(text_format: Format, prompts: Sequence[Symbols]) -> np.ndarray:
    """Returns the prompts' token ids (NxP), padded on the left."""
    return stack_rows([ids_of(x[::-1], text_format.ids) for x in prompts], NO_TOKEN)[:, ::-1]


def require_within_limit(problem: Problem) -> None:
    if problem.length > MAX_SYMBOLS:
        raise InputError(f"A length of {problem.length:,} is past the limit, {MAX_SYMBOLS:,}.")


def symbols_of(text_format: Format, tokens_L: np.ndarray) -> Symbols:
    """Leaves out padding, and every other id below 0."""
    vocabulary = text_format.vocabulary
    return tuple([vocabulary[token] for token in tokens_L.tolist() if token >= 0])


def ids_of(symbols: Iterable[str], ids: Mapping[str, Ids]) -> list[Ids]:
    try:
        return list(map(ids.__getitem__, symbols))
    except KeyError as stray:
        raise InputError(
            f"The format's vocabulary lacks the symbol {stray}. A task lists those that only its "
            "answers hold in `answer_symbols`."
        ) from stray


def stack_rows(rows: Sequence[list[int]], padding: int) -> np.ndarray:
    width = max(map(len, rows))
    return np.array([row + [padding] * (width - len(row)) for row in rows], np.int32)
