"""The task interface. Problems are symbol sequences, so no length overflows."""

import abc
from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from arith_jax.errors import InputError, quoted

Symbols = tuple[str, ...]
DIGITS: Symbols = tuple("0123456789")
UNIFORM_ALPHA = 0.1
NO_LABEL = "_"


class Problem(NamedTuple):
    """Holds a problem's operands, each as a tuple of symbols.

    A number is its digits, most significant first, without leading zeros.
    """

    operands: tuple[Symbols, ...]

    @property
    def length(self) -> int:
        """Returns the number of symbols in the longest operand."""
        return max(map(len, self.operands))


class NotationError(InputError):
    """A text is meant as a problem of this task, but in a notation that the task cannot read."""


class Task(abc.ABC):
    """Draws problems, solves them, and reads and writes them as a person does.

    A task on one sequence of `symbols` needs only `solve`. Other code learns what a task is like
    from the class attributes below, and never from its class.
    """

    symbols: ClassVar[Symbols] = DIGITS
    answer_symbols: ClassVar[Symbols] = ()
    """The symbols that occur in answers alone."""
    instruction: ClassVar[str] = "question:"
    """The first token of a plain prompt."""
    operand_count: ClassVar[int] = 1
    sign: ClassVar[str] = ";"
    """The symbol between two operands."""
    separator: ClassVar[str] = ""
    """What stands between two symbols of an operand, if anything."""
    alignment: ClassVar[Literal["same", "mirrored"] | None] = None
    """Whether the answer's i-th symbol belongs with the operand's i-th, or its i-th from last."""
    writes_numbers: ClassVar[bool] = False
    """Whether it is a `NumericTask`, whose columns count from the units."""
    has_lattice: ClassVar[bool] = False
    """Whether it is an operation on two numbers."""
    classifies: ClassVar[bool] = False
    """Whether every answer is one symbol."""
    chance_level: ClassVar[float | None] = None
    """How often a uniform guess at one answer symbol or label is right, if there are few."""
    unlabelled: ClassVar[Symbols] = ()
    """The symbols whose label is always `NO_LABEL`. They carry no loss, and are not scored."""
    rescales_alpha: ClassVar[bool] = False
    """If so, an alpha of 0.1 gives uniform symbols, as it does for ten digits."""

    configurable: ClassVar[tuple[str, ...]] = ()
    """The attributes that a config may set, as `options.NAME`."""

    def refusal(self) -> str | None:
        """Returns why the task's options are invalid, or None if they are valid."""
        return None

    @property
    def is_plain(self) -> bool:
        """Tells whether the options are the papers', which written steps and tutors need."""
        return True

    @abc.abstractmethod
    def solve(self, problem: Problem) -> Symbols:
        """Returns the true answer."""

    def labels(self, problem: Problem) -> Symbols:
        """Returns a label for each symbol, for `tagging`: by default, the answer to that prefix."""
        (symbols,) = problem.operands
        return tuple(self.solve(Problem((symbols[: n + 1],)))[0] for n in range(len(symbols)))

    def length_drawn(self, length: int) -> int:
        """Returns this length if the task has problems of it, and else the one that `draw` uses."""
        return length

    def draw(self, rng: np.random.RandomState, lengths: Sequence[int], alpha: float) -> Problem:
        """Draws operands of these lengths. A symbol repeats the last with probability alpha."""
        return Problem(tuple(self._repetitive(rng, length, alpha) for length in lengths))

    def sample(self, rng: np.random.RandomState, shortest: int, longest: int) -> Problem:
        """Draws uniformly from the problems whose operands have that many symbols."""
        choices = np.arange(shortest, longest + 1)
        weights = float(len(self.symbols)) ** (choices - longest)
        lengths = rng.choice(choices, self.operand_count, p=weights / weights.sum())
        uniform = UNIFORM_ALPHA if self.rescales_alpha else 1 / len(self.symbols)
        return self.draw(rng, lengths.tolist(), uniform)

    def samples(self, rng: np.random.RandomState, shortest: int, longest: int) -> Iterator[Problem]:
        """Yields samples without end. It may draw from `rng` ahead of what it has yielded."""
        while True:
            yield self.sample(rng, shortest, longest)

    def count(self, shortest: int, longest: int) -> int:
        """Returns how many different problems `sample` can draw."""
        operands = sum(len(self.symbols) ** length for length in range(shortest, longest + 1))
        return operands**self.operand_count

    def carry_chain(self, rng: np.random.RandomState, length: int) -> Problem | None:
        """Draws a problem with a long carry, or returns None if the task has no carries."""
        return None

    def worst_cases(self, length: int) -> list[Problem]:
        """Returns the problems of this length with the longest carries, if the task has any."""
        return []

    def read_problem(self, text: str) -> Problem:
        """Reads a problem as a person types it, or raises `InputError`."""
        parts = text.split(self.sign) if self.operand_count > 1 else [text]
        words = list(map(self.split_symbols, parts))
        strays = [word for operand in words for word in operand if word not in self.symbols]
        if strays or len(words) != self.operand_count or not all(words):
            cause = f"{quoted(strays[0])} is not one of its symbols. " if strays else ""
            example = self.write_problem(self._example)
            raise InputError(
                f"Cannot read {quoted(text)} as a problem of this task. {cause}Write one like "
                f"{example!r}, from: {' '.join(self.symbols)}."
            )
        return Problem(tuple(map(tuple, words)))

    def split_symbols(self, text: str) -> list[str]:
        """Cuts a list at its commas, or else at its spaces. One-character symbols need neither.

        It keeps to one way throughout, so `1011,1` and `12 5 7` are never taken for single digits.
        """
        cut = text.strip(", \t\n").split(",") if "," in text else text.split()
        words = [word.strip() for word in cut]
        run_together = len(words) == 1 and all(len(symbol) == 1 for symbol in self.symbols)
        return list(words[0]) if run_together else words

    def split_off_answer(self, text: str) -> tuple[str, str]:
        """Returns a file's text as a problem and its answer, if the two are published as one."""
        return text, ""

    def right_answers(self, problem: Problem) -> Iterator[Symbols]:
        """Yields each way in which a file may state the truth: the answer, or all the labels."""
        yield self.solve(problem)
        if self.classifies and self.operand_count == 1:
            yield (labels := self.labels(problem))
            yield tuple(x for x in labels if x != NO_LABEL)

    def other_convention(self, problem: Problem, answer: Symbols) -> str:
        """Returns a sentence if a wrong answer is right under a convention that others use."""
        return ""

    def reads(self, text: str) -> bool:
        """Tells whether `read_problem` accepts the text."""
        try:
            self.read_problem(text)
        except InputError:
            return False
        return True

    def write_problem(self, problem: Problem) -> str:
        """Writes a problem as a person types it, so that `read_problem` reads it back."""
        return self.sign.join(map(self.write_answer, problem.operands))

    def write_answer(self, answer: Symbols) -> str:
        """Writes an answer as a person would."""
        return f"{self.separator} ".join(answer)

    def read_answer(self, written: Symbols) -> Symbols | None:
        """Returns the answer that a model's symbols stand for, or None if they are malformed."""
        known = {*self.symbols, *self.answer_symbols}
        return written if written and known.issuperset(written) else None

    def repeat_chance(self, alpha: float, size: int = 0) -> float:
        """Returns the probability that one of `size` symbols, or of all, repeats at this level."""
        size = size or len(self.symbols)
        if not self.rescales_alpha or size == len(DIGITS):
            return alpha
        return float(np.interp(alpha, (0, UNIFORM_ALPHA, 1), (0, 1 / size, 1)))

    @property
    def _example(self) -> Problem:
        """Returns the problem with which an error shows how to write one."""
        return Problem((self.symbols[:3],) * self.operand_count)

    def _repetitive(
        self,
        rng: np.random.RandomState,
        length: int,
        alpha: float,
        lowest_first: int = 0,
        among: Symbols = (),
    ) -> Symbols:
        size = len(symbols := among or self.symbols)
        moves = rng.randint(1, size, length)
        moves *= rng.random_sample(length) >= self.repeat_chance(alpha, size)
        moves[0] = rng.randint(lowest_first, size)
        return tuple([symbols[index] for index in (moves.cumsum() % size).tolist()])
