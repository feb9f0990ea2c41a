"""Regular languages, as in google-deepmind/neural_networks_chomsky_hierarchy, commit 2b8eb4b."""

import itertools
from collections.abc import Sequence

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import DIGITS, NO_LABEL, Problem, Symbols
from arith_jax.tasks.tracking import OddLengths, StateTracking

_RESIDUES, _OPERATORS = DIGITS[:5], ("+", "-", "*")


class EvenPairs(StateTracking):
    """Answers 1 if the first bit and the last differ, that is if 01 and 10 occur oddly often."""

    symbols = "0", "1"
    instruction = "pairs:"
    rescales_alpha = True
    chance_level = 1 / 2

    def labels(self, problem: Problem) -> Symbols:
        (bits,) = problem.operands
        return tuple(["0" if bit == bits[0] else "1" for bit in bits])


class Cycle(StateTracking):
    """Walks round a cycle of five places from 0. The symbols 0, 1 and 2 go back, stay and go on."""

    symbols, answer_symbols = _RESIDUES[:3], _RESIDUES[3:]
    instruction = "cycle:"
    rescales_alpha = True
    chance_level = 1 / 5

    def labels(self, problem: Problem) -> Symbols:
        places = itertools.accumulate(int(move) - 1 for move in problem.operands[0])
        return tuple([_RESIDUES[place % 5] for place in places])


class ModularExpression(OddLengths, StateTracking):
    """Evaluates digits from 0 to 4 between +, - and *, modulo 5. Products come first."""

    symbols, unlabelled = (*_RESIDUES, *_OPERATORS), _OPERATORS
    instruction = "value:"
    rescales_alpha = True
    chance_level = 1 / 5
    shortest, shortest_count, growth = 1, 5, 15

    def labels(self, problem: Problem) -> Symbols:
        symbols, labels = problem.operands[0], list[str]()
        total = term = 0
        for operator, digit in zip(("+", *symbols[1::2]), symbols[::2], strict=True):
            if operator != "*":
                total, term = (total + term) % 5, -1 if operator == "-" else 1
            term = term * int(digit) % 5
            labels += NO_LABEL, _RESIDUES[(total + term) % 5]
        return tuple(labels[1:])

    def draw(self, rng: np.random.RandomState, lengths: Sequence[int], alpha: float) -> Problem:
        count = self.length_drawn(lengths[0]) // 2 + 1
        digits, operators = (
            self._repetitive(rng, count, alpha, among=x) for x in (_RESIDUES, _OPERATORS)
        )
        return Problem((tuple(itertools.chain(*zip(digits, operators, strict=True)))[:-1],))

    def other_convention(self, problem: Problem, answer: Symbols) -> str:
        value, *rest = problem.operands[0]
        for operator, digit in zip(rest[::2], rest[1::2], strict=True):
            (value,) = self.solve(Problem(((value, operator, digit),)))
        if answer[-1:] != (value,) or (value,) == self.solve(problem):
            return ""
        return " That answer goes from left to right, and this task takes products first."

    def read_problem(self, text: str) -> Problem:
        (symbols,) = (problem := super().read_problem(text.strip().removesuffix("="))).operands
        in_turn = set(symbols[::2]) <= set(_RESIDUES) and set(symbols[1::2]) <= set(_OPERATORS)
        if not (in_turn and len(symbols) % 2):
            raise InputError(
                f"{quoted(text)} is no expression. Put one of + - * between each two digits, as "
                "in 1+2*3."
            )
        return problem
