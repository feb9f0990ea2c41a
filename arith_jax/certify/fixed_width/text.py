"""Which digit stands where in a fixed-width sum, and which runs can be certified at that width.

In this package C counts the columns, the last carry's included, and X the digits of the base. A
sum's `digits` are 3xC: those of a, of b and of the answer, units first.
"""

import dataclasses
from typing import Self

import numpy as np

from arith_jax.certify.coverage import refusal_of_model
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.formats.base import text_of
from arith_jax.formats.template import pads_numbers
from arith_jax.runtime import devices
from arith_jax.tasks.base import Problem
from arith_jax.tasks.digits import number, zero_padded
from arith_jax.tasks.numeric import as_numeric

CONSTANT = -1
_MAX_BASE, _MAX_DIGITS = 100, 64


def has_fixed_width(experiment: Experiment) -> bool:
    """Tells whether the format pads numbers to `format.operand_digits`."""
    options = experiment.config.format
    return options.name == "padded" or pads_numbers(options)


@dataclasses.dataclass(frozen=True)
class FixedText:
    """Describes the text that all sums share. L counts its tokens, the last written included."""

    symbols: tuple[str, ...]
    ids_X: np.ndarray
    """Each digit's token."""
    columns: int
    prompt: int
    """How many tokens the prompt has."""
    sources_L: np.ndarray
    """Each token's index in a sum's flattened digits, or `CONSTANT`."""
    constants_L: np.ndarray
    """The tokens of 0 + 0."""
    positions_L: np.ndarray
    """The position id of each token but the last, which the model does not read."""

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        """Finds each digit's place by rendering sums. Raises `InputError` if none is fixed."""
        if reason := refusal_of_model(experiment.config) or _refusal(experiment):
            raise InputError(f"This run cannot be certified: {reason}.")
        task, text_format = as_numeric(experiment.task, ""), experiment.format
        columns = experiment.config.format.operand_digits + 1
        ids_X = np.array([text_format.ids[x] for x in task.symbols], np.int32)

        def rendered(digits_3xC: np.ndarray) -> np.ndarray:
            spans = text_format.render(_problem(task.symbols, digits_3xC))
            return np.array([text_format.ids[x] for span in spans for x in span.symbols], np.int32)

        # No two digits are alike in all of these sums, so each token matches one at most.
        sums_Nx3xC = random_sums(np.random.RandomState(0), task.base, columns, 256)
        sums_Nx3xC[0] = 0
        texts = list(map(rendered, sums_Nx3xC))
        varies = InputError("This run cannot be certified: its text has no fixed width and order.")
        if len(set(map(len, texts))) > 1:
            raise varies
        texts_NxL, tokens_NxS = np.array(texts), ids_X[sums_Nx3xC.reshape(len(texts), -1)]
        matches_LxS = (texts_NxL[:, :, None] == tokens_NxS[:, None]).all(axis=0)
        constant_L = (texts_NxL == texts_NxL[0]).all(axis=0)
        if not (constant_L | (matches_LxS.sum(axis=1) == 1)).all():
            raise varies
        sources_L = np.where(constant_L, CONSTANT, matches_LxS.argmax(axis=1))
        if sources_L[sources_L >= 2 * columns].tolist() != list(range(2 * columns, 3 * columns)):
            raise InputError("This run cannot be certified: its answer is not written units first.")
        prompt = text_of(text_format.render(_problem(task.symbols, sums_Nx3xC[0])), prompt=True)
        tokens_Lx1 = texts_NxL[0, :-1, None]
        positions_Lx1 = devices.run_once(
            experiment.model().position_ids, tokens_Lx1[: len(prompt)], tokens_Lx1
        )
        text = len(prompt), sources_L, texts_NxL[0], np.ravel(positions_Lx1)
        return cls(task.symbols, ids_X, columns, *text)

    @property
    def base(self) -> int:
        return len(self.ids_X)

    @property
    def places(self) -> int:
        """Returns how many tokens the model writes."""
        return len(self.sources_L) - self.prompt

    @property
    def pairs(self) -> int:
        return int(self.base ** (2 * (self.columns - 1)))

    def tokens(self, digits_Nx3xC: np.ndarray) -> np.ndarray:
        """Returns the sums' whole texts, NxL."""
        digits_NxL = digits_Nx3xC.reshape(len(digits_Nx3xC), -1)[:, self.sources_L]
        return np.where(self.sources_L == CONSTANT, self.constants_L, self.ids_X[digits_NxL])

    def problem(self, digits_3xC: np.ndarray) -> Problem:
        """Returns the problem whose sum has these digits."""
        return _problem(self.symbols, digits_3xC)

    def digits_of(self, problem: Problem) -> np.ndarray:
        """Returns the digits of a problem's sum, 3xC."""
        padded = (zero_padded(x, self.columns) for x in problem.operands)
        operands = [[self.symbols.index(x) for x in reversed(y)] for y in padded]
        return np.asarray(with_answers(np.array([operands]), self.base)[0])

    def views(self, digits_Nx3xC: np.ndarray) -> np.ndarray:
        """Returns all views of each of these sums in turn."""
        places = np.tile(np.arange(self.places), len(digits_Nx3xC))
        return views_at(places, np.repeat(digits_Nx3xC, self.places, axis=0))


def views_at(places_N: np.ndarray, digits_Nx3xC: np.ndarray) -> np.ndarray:
    """Returns views as rows: a place in the answer, and then the sum's flattened digits."""
    return np.column_stack([places_N, digits_Nx3xC.reshape(len(places_N), -1)]).astype(np.int16)


def with_answers(operands_Nx2xC: np.ndarray, base: int) -> np.ndarray:
    """Returns the digits of the sums of these operands, whose top column is 0."""
    answers_NxC = operands_Nx2xC.sum(axis=1)
    for column in range(1, answers_NxC.shape[1]):
        answers_NxC[:, column] += answers_NxC[:, column - 1] // base
    return np.concatenate([operands_Nx2xC, answers_NxC[:, None] % base], axis=1)


def random_sums(rng: np.random.RandomState, base: int, columns: int, count: int) -> np.ndarray:
    """Returns the digits of sums (Nx3xC), of which many have runs of zeros, nines or carries."""
    a, b = rng.randint(base, size=(2, count, columns))
    odds_Nx4 = rng.dirichlet([1, 0.3, 0.3, 0.3], size=count)
    kinds = (rng.rand(count, columns, 1) > odds_Nx4.cumsum(axis=1)[:, None, :-1]).sum(axis=2)
    top = base - 1
    operands = np.stack([np.choose(kinds, [a, 0, top, a]), np.choose(kinds, [b, 0, top, top - a])])
    operands[..., -1] = 0
    return with_answers(operands.swapaxes(0, 1), base)


def _problem(symbols: tuple[str, ...], digits_3xC: np.ndarray) -> Problem:
    return Problem(tuple(number(symbols[x] for x in row[::-1]) for row in digits_3xC[:2]))


def _refusal(experiment: Experiment) -> str | None:
    config, shape = experiment.config, experiment.shape
    task = as_numeric(experiment.task, "")
    if config.task not in ("add", "add_many") or task.operand_count != 2 or task.modulus:
        return "at a fixed width, only the plain sum of two operands is covered"
    if shape.depth > 1:
        return (
            f"at a fixed width, attention may be applied once, and model.layers times model.loops "
            f"is {shape.depth}"
        )
    has_digit = any(x.isdigit() for x in config.format.template)
    if has_digit and experiment.scheme.counts_items:
        return f"its template has a digit of its own, so the ids of {config.model.position} vary"
    if task.base > _MAX_BASE or config.format.operand_digits > _MAX_DIGITS:
        return f"the limits at a fixed width are base {_MAX_BASE} and {_MAX_DIGITS} digits"
    return None
