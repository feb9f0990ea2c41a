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
    """Holds the operands of one problem, each as a tuple of symbols.

    Example:
        >>> problem = extend.Problem((("3", "4", "9"), ("7", "5")))  # 349 and 75
        >>> length = problem.length  # 3
    """

    operands: tuple[Symbols, ...]
    """The operands, each a tuple of strings.

    A number is the tuple of its digits, most significant first, without leading zeros.
    """

    @property
    def length(self) -> int:
        """The number of symbols in the longest operand."""
        return max(map(len, self.operands))


class NotationError(InputError):
    """A text is meant as a problem of this task, but in a notation that the task cannot read."""


class Task(abc.ABC):
    """Defines what a model is asked, by drawing problems and solving them.

    A task also reads and writes problems and answers as a person types them. How they are written
    as tokens is up to a `Format`.

    Subclass `Task`, and name the subclass in the config key `task` as `package.module:Name`. A task
    on one sequence of `symbols` needs to define only `solve`. The library learns what a task is
    like from its class attributes. For an operation on whole numbers, subclass `NumericTask`.

    Example:
        >>> class Sort(extend.Task):
        ...     def solve(self, problem):
        ...         return tuple(sorted(problem.operands[0]))
        >>> task = Sort()
        >>> answer = task.write_answer(task.solve(task.read_problem("3 1 2")))  # "1 2 3"
    """

    symbols: ClassVar[Symbols] = DIGITS
    """The symbols of which operands are made. The default is the ten digits."""
    answer_symbols: ClassVar[Symbols] = ()
    """The symbols that occur in answers but never in operands."""
    instruction: ClassVar[str] = "question:"
    """The token with which the `plain` format begins a prompt."""
    operand_count: ClassVar[int] = 1
    """The number of operands in each problem."""
    sign: ClassVar[str] = ";"
    """The symbol that is written between two operands."""
    separator: ClassVar[str] = ""
    """The symbol that is written between two symbols of an operand or answer, or "" for none."""
    alignment: ClassVar[Literal["same", "mirrored"] | None] = None
    """How the answer's symbols line up with the operand's symbols, or None if they do not.

    With "same", the answer's i-th symbol belongs with the operand's i-th symbol, as in copying.
    With "mirrored", it belongs with the operand's i-th symbol from the end, as in reversing. The
    position schemes `coupled` and `column` need an alignment for a task on sequences.
    """
    writes_numbers: ClassVar[bool] = False
    """Whether the task is a `NumericTask`, whose columns are counted from the units digit."""
    has_lattice: ClassVar[bool] = False
    """Whether the task is an operation on two numbers, which `Run.score_lattice` can score."""
    classifies: ClassVar[bool] = False
    """Whether every answer is a single symbol. The `template` format then ends at the answer."""
    chance_level: ClassVar[float | None] = None
    """The probability that a uniform guess at one answer symbol or label is right, or None.

    Set it if there are few possible symbols. `eval lengths` then shows it beside the scores.
    """
    unlabelled: ClassVar[Symbols] = ()
    """The symbols whose label is always `_` in the `tagging` format.

    The labels of these symbols carry no loss, and are not scored.
    """
    rescales_alpha: ClassVar[bool] = False
    """Whether `draw` rescales the repetition level alpha to the number of symbols.

    If True, an alpha of 0.1 gives uniform symbols, as it does for the ten digits.
    """

    configurable: ClassVar[tuple[str, ...]] = ()
    """The names of the class attributes that a config may set, each as `options.NAME`."""

    def refusal(self) -> str | None:
        """Checks the options that a config has set on the task.

        Returns:
            The reason why the options are invalid, which the user is shown, or None if they are
            valid.
        """
        return None

    @property
    def is_plain(self) -> bool:
        """Whether the task has the options of the papers, as written steps and tutors require."""
        return True

    @abc.abstractmethod
    def solve(self, problem: Problem) -> Symbols:
        """Computes the true answer to a problem. Every task must define this method.

        Args:
            problem: The problem to solve.

        Returns:
            The answer, as a tuple of strings from `symbols` and `answer_symbols`.
        """

    def labels(self, problem: Problem) -> Symbols:
        """Computes a label for each symbol of a problem, which the `tagging` format trains on.

        By default, a symbol's label is the answer to the prefix that ends with that symbol. That
        default is for a task that sets `classifies`. Any other task must override this method to
        be used with `tagging`.

        Args:
            problem: A problem with one operand.

        Returns:
            A tuple with one label for each symbol of the operand. A symbol that is listed in
            `unlabelled` has the label `_`.
        """
        (symbols,) = problem.operands
        return tuple(self.solve(Problem((symbols[: n + 1],)))[0] for n in range(len(symbols)))

    def length_drawn(self, length: int) -> int:
        """Returns the length of the problems that `draw` gives when it is asked for `length`.

        The two lengths differ only if the task has no problems of the length that is asked for.
        """
        return length

    def draw(self, rng: np.random.RandomState, lengths: Sequence[int], alpha: float) -> Problem:
        """Draws a random problem whose operands have the given lengths.

        By default, any sequence of `symbols` can be drawn. Override this method if not every
        sequence is a valid operand.

        Args:
            rng: The NumPy generator from which all random choices must come.
            lengths: The number of symbols in each operand, with one entry for each operand.
            alpha: The repetition level, which is the probability that a symbol repeats the one
                before it.

        Returns:
            The new problem.
        """
        return Problem(tuple(self._repetitive(rng, length, alpha) for length in lengths))

    def sample(self, rng: np.random.RandomState, shortest: int, longest: int) -> Problem:
        """Draws uniformly from the problems whose operands have `shortest` to `longest` symbols."""
        choices = np.arange(shortest, longest + 1)
        weights = float(len(self.symbols)) ** (choices - longest)
        lengths = rng.choice(choices, self.operand_count, p=weights / weights.sum())
        uniform = UNIFORM_ALPHA if self.rescales_alpha else 1 / len(self.symbols)
        return self.draw(rng, lengths.tolist(), uniform)

    def samples(self, rng: np.random.RandomState, shortest: int, longest: int) -> Iterator[Problem]:
        """Yields problems from `sample` without end.

        An override may draw from `rng` ahead of the problems that it has yielded.
        """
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
        """Reads a problem as a person types it.

        By default, `sign` stands between the operands, and commas or spaces stand between the
        symbols of an operand. If every symbol is one character, the symbols may also be run
        together.

        Args:
            text: The problem, such as "3 1 4".

        Returns:
            The problem that the text stands for.

        Raises:
            InputError: If the text is no problem of this task.
        """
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
        """Splits a list of symbols at its commas, or at its spaces if it has no commas.

        If every symbol of the task is one character, a list with neither is split into characters.
        A list is split in only one of these ways, so `1011,1` and `12 5 7` are never taken for
        single digits.
        """
        cut = text.strip(", \t\n").split(",") if "," in text else text.split()
        words = [word.strip() for word in cut]
        run_together = len(words) == 1 and all(len(symbol) == 1 for symbol in self.symbols)
        return list(words[0]) if run_together else words

    def split_off_answer(self, text: str) -> tuple[str, str]:
        """Splits a text from a problem file into the problem and its answer.

        This is for a task whose problems are published with the answer joined on. By default, the
        whole text is the problem, and the answer is empty.
        """
        return text, ""

    def right_answers(self, problem: Problem) -> Iterator[Symbols]:
        """Yields each form in which a problem file may state the true answer.

        The first is the answer itself. A task that classifies one operand also accepts its labels.
        """
        yield self.solve(problem)
        if self.classifies and self.operand_count == 1:
            yield (labels := self.labels(problem))
            yield tuple(x for x in labels if x != NO_LABEL)

    def other_convention(self, problem: Problem, answer: Symbols) -> str:
        """Returns a hint if a file's wrong answer is right under another convention, or else ""."""
        return ""

    def reads(self, text: str) -> bool:
        """Tells whether `read_problem` accepts the text."""
        try:
            self.read_problem(text)
        except InputError:
            return False
        return True

    def write_problem(self, problem: Problem) -> str:
        """Writes a problem as a person types it.

        Args:
            problem: The problem to write.

        Returns:
            A text from which `read_problem` gives the same problem back. By default, each operand
            is written by `write_answer`, with `sign` between the operands.
        """
        return self.sign.join(map(self.write_answer, problem.operands))

    def write_answer(self, answer: Symbols) -> str:
        """Writes an answer as a person types it.

        Args:
            answer: The answer's symbols.

        Returns:
            The text that `Run.ask` shows. By default, the symbols are joined by `separator` and a
            space.
        """
        return f"{self.separator} ".join(answer)

    def read_answer(self, written: Symbols) -> Symbols | None:
        """Returns the answer that a model's symbols stand for, or None if they are malformed."""
        known = {*self.symbols, *self.answer_symbols}
        return written if written and known.issuperset(written) else None

    def repeat_chance(self, alpha: float, size: int = 0) -> float:
        """Returns the probability that a symbol repeats the one before it, at the level `alpha`.

        `size` is the number of symbols to choose from. With 0, all of the task's symbols count.
        """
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
