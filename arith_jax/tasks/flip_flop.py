"""Flip-flop: one bit of memory, which must outlast any number of distractions."""

import re
from collections.abc import Sequence

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import NO_LABEL, Problem, Symbols
from arith_jax.tasks.tracking import OddLengths, StateTracking

_BITS = "0", "1"
_WRITE, _IGNORE, _READ = _INSTRUCTIONS = "w", "i", "r"


class FlipFlop(OddLengths, StateTracking):
    """Recalls the bit last written, in pairs of an instruction (write, ignore, read) and a bit.

    A problem starts with a write and ends with a read, whose bit is the answer. Earlier reads are
    followed by their bits. Alpha is the share of `ignore`, and the other two share the rest.
    """

    symbols, unlabelled = (*_BITS, *_INSTRUCTIONS), (*_BITS, _WRITE, _IGNORE)
    instruction = "recall:"
    chance_level = 1 / 2
    shortest, shortest_count, growth = 3, 2, 5

    def labels(self, problem: Problem) -> Symbols:
        symbols, labels, stored = problem.operands[0], list[str](), NO_LABEL
        for index in range(0, len(symbols), 2):
            stored = symbols[index + 1] if symbols[index] == _WRITE else stored
            labels += stored if symbols[index] == _READ else NO_LABEL, NO_LABEL
        return tuple(labels[:-1])

    def draw(self, rng: np.random.RandomState, lengths: Sequence[int], alpha: float) -> Problem:
        return _draw(rng, self.length_drawn(lengths[0]), (1 - alpha) / 2, alpha)

    def draw_uniformly(self, rng: np.random.RandomState, length: int) -> Problem:
        return _draw(rng, length, 2 / 5, 2 / 5)  # A read has only one bit that can follow it.

    def split_off_answer(self, text: str) -> tuple[str, str]:
        """Takes the last bit of `w1i0r1` as the answer, since flip-flop is published so."""
        whole = re.fullmatch(r"(.*r)[ ,]*([01])\s*", text)
        return (whole[1], whole[2]) if whole else (text, "")

    def read_problem(self, text: str) -> Problem:
        (symbols,) = (problem := super().read_problem(text)).operands
        in_turn = set(symbols[::2]) <= set(_INSTRUCTIONS) and set(symbols[1::2]) <= set(_BITS)
        if not (in_turn and symbols[0] == _WRITE and symbols[-1] == _READ):
            raise InputError(
                f"{quoted(text)} must be pairs of w, i or r and a bit, from a first w to a last r "
                "without its bit, as in 'w 1 i 0 r'."
            )
        for label, bit in zip(self.labels(problem), symbols[1:], strict=False):
            if label not in (NO_LABEL, bit):
                raise InputError(f"{quoted(text)} reads a {bit} where a {label} was last written.")
        return problem


def _draw(rng: np.random.RandomState, length: int, write: float, ignore: float) -> Problem:
    """Draws a problem whose inner instructions are writes and ignores with these probabilities."""
    pairs = length // 2
    kinds = np.searchsorted([write, write + ignore], rng.random_sample(pairs), side="right")
    kinds[0], bits = 0, rng.randint(2, size=pairs)
    last_write = np.maximum.accumulate(np.arange(pairs) * (kinds == 0))
    bits = np.where(kinds == 2, bits[last_write], bits)
    ids = np.stack([kinds + len(_BITS), bits], axis=1).ravel().tolist()
    return Problem(((*map(FlipFlop.symbols.__getitem__, ids), _READ),))
