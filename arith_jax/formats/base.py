"""The format interface, shared by training, evaluation, `ask` and `show`."""

import abc
import enum
import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np
from ml_collections import ConfigDict

from arith_jax.envs.base import Environment
from arith_jax.envs.plain import UntilEnd
from arith_jax.errors import InputError, quoted
from arith_jax.formats.automaton import Automaton
from arith_jax.positions.layout import Columns, Layout, Role
from arith_jax.tasks.base import Problem, Symbols, Task

END = "<end>"
RESULT = "result:"
_PROBES = 32
Token = str | tuple[str, int]
"""A symbol, or a symbol and the column whose marker it takes."""
Slots = list[str | tuple[int, int]]
"""A text of which each token is a symbol, or a number's index and the power of one of its digits.

The answer is the number after the last operand."""


class Writer(enum.Enum):
    """Names who writes a span. Only what the model writes carries loss."""

    PROMPT = "prompt"
    MODEL = "model"
    ENVIRONMENT = "environment"


class Span(NamedTuple):
    """Holds consecutive symbols that have one writer."""

    writer: Writer
    symbols: Symbols
    columns: tuple[int | None, ...] = ()
    """For each symbol, the column whose marker goes before it. Empty if none takes a marker."""


class Outline(NamedTuple):
    """Holds what scoring needs of a worked problem."""

    prompt: Symbols
    length: int
    """The number of tokens after the prompt."""
    wanted: Symbols
    """What must match exactly: the text's `answer_part`, or the environment's output tape."""


def text_of(spans: Iterable[Span], prompt: bool) -> Symbols:
    """Returns the symbols of the prompt, or else of all that follows it."""
    parts = (span.symbols for span in spans if (span.writer is Writer.PROMPT) == prompt)
    return tuple(itertools.chain.from_iterable(parts))


def without_end(text: Symbols) -> Symbols:
    return text[:-1] if text[-1:] == (END,) else text


def span_of(writer: Writer, tokens: Sequence[Token]) -> Span:
    if tuple not in set(map(type, tokens)):
        return Span(writer, cast(Symbols, tuple(tokens)))
    pairs = [(token, None) if isinstance(token, str) else token for token in tokens]
    return Span(writer, *zip(*pairs, strict=True))


def slots_of(index: int, places: int, units_first: bool) -> Slots:
    return [(index, power) for power in range(places)[:: 1 if units_first else -1]]


class Format(abc.ABC):
    """Writes a task's problems as text, and reads the model's answers back.

    Subclass it, define `vocabulary`, `render` and `parse`, and name the class in `format.name`.
    The model's text must finish with `END`. See docs/extending.md.
    """

    def __init__(self, task: Task, options: ConfigDict) -> None:
        """Keeps the task and `config.format`. Raises `InputError` for a task it cannot write."""
        self.task = task
        self.options = options

    @property
    @abc.abstractmethod
    def vocabulary(self) -> Symbols:
        """Returns every symbol, at the index of its token id."""

    @abc.abstractmethod
    def render(self, problem: Problem) -> list[Span]:
        """Returns the worked problem, prompt first. Raises `InputError` if it does not fit."""

    @abc.abstractmethod
    def parse(self, output: Symbols) -> Symbols | None:
        """Returns the answer in what the model wrote before `END`, or None if that is malformed."""

    def true_answer(self, problem: Problem) -> Symbols:
        """Returns what `parse` finds in the worked text."""
        return self.task.solve(problem)

    def token_hits(self, written: Symbols, wanted: Symbols) -> tuple[int, int]:
        """Counts the wanted tokens that were written in their places, and all that are scored."""
        return sum(map(operator.eq, written, wanted)), len(wanted)

    def answer_part(self, output: Symbols) -> Symbols:
        """Returns the part of an output that must match exactly: by default, all of it.

        A format that writes its working overrides this, so that the working is not scored.
        """
        return output

    def outline(self, problem: Problem) -> Outline:
        """Returns the prompt, the worked text's length, and the output that counts as right."""
        spans = self.render(problem)
        worked = text_of(spans, prompt=False)
        return Outline(text_of(spans, True), len(worked), self.answer_part(without_end(worked)))

    def slots(self, length: int) -> tuple[Slots, Slots] | None:
        """Returns templates of the prompt and the answer, if one pair fits all of this length.

        Fresh data is then rendered as whole arrays.
        """
        return None

    def written(self, symbol: str) -> str:
        """Returns a symbol as it is shown to a person."""
        return symbol

    def worked(self, problem: Problem) -> Symbols:
        """Returns the reference text that follows the prompt."""
        return text_of(self.render(problem), prompt=False)

    def budget(self, needed: int) -> int:
        """Returns how many tokens may be generated, if the worked text takes `needed`."""
        return needed + max(4, needed // 8)

    def join(self, symbols: Symbols) -> str:
        """Joins symbols into the text that `show` prints."""
        return " ".join(symbols).replace(" ,", ",")

    def role(self, symbol: str) -> Role:
        """Classifies a symbol, for the position schemes that count digits."""
        if symbol in self.task.symbols:
            return Role.ITEM
        if symbol == self.task.separator:
            return Role.SEPARATOR
        return Role.SIGN if symbol in (self.task.sign, "=", RESULT) else Role.OTHER

    @property
    def columns(self) -> Columns | None:
        """Returns how the operands' items line up with the answer's, or None if they do not."""
        return None

    @property
    def environment(self) -> Environment:
        """Returns the environment that replies to the model while it generates."""
        return UntilEnd(self.vocabulary.index(END))

    @property
    def automaton(self) -> Automaton | None:
        """Returns an automaton of all worked texts for `certify`, or None if there is none."""
        return None

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """Maps each symbol to its token id."""
        return {symbol: index for index, symbol in enumerate(self.vocabulary)}

    @functools.cached_property
    def layout(self) -> Layout:
        """Describes the text to position schemes."""
        return Layout(
            roles=tuple(map(self.role, self.vocabulary)),
            operand_count=self.task.operand_count,
            columns=self.columns,
            operand_width=None,
            max_length=self.options.max_length,
            measure=self._measure,
        )

    def _measure(self, length: int) -> tuple[int, int]:
        """Returns the most tokens in a text, and items in a number, at this problem length."""
        tokens = items = 0
        for spans in self._longest_texts(length):
            roles = [self.role(symbol) for span in spans for symbol in span.symbols]
            prompt = sum(len(span.symbols) for span in spans if span.writer is Writer.PROMPT)
            tokens = max(tokens, prompt + self.budget(len(roles) - prompt) - 1)
            numbers = itertools.groupby(roles, lambda role: role in (Role.OTHER, Role.SIGN))
            items = max(items, *(list(number).count(Role.ITEM) for _, number in numbers))
        return tokens, items

    def _longest_texts(self, length: int) -> list[list[Span]]:
        """Renders a random problem, and the one that has only the task's last symbol."""
        task, rng = self.task, np.random.RandomState(0)
        lengths = [length] * task.operand_count
        texts = [self.render(task.draw(rng, lengths, 0.0))]
        largest = Problem(tuple(task.symbols[-1:] * n for n in lengths))
        try:
            return [*texts, self.render(largest)]
        except Exception:  # A task that has its own `draw` need not know such a problem.
            if type(task).draw is Task.draw:
                raise
            alphas = np.linspace(0, 1, _PROBES).tolist()
            return [*texts, *(self.render(task.draw(rng, lengths, alpha)) for alpha in alphas)]

    def _require_at_most(self, problem: Problem, limit: int, reason: str) -> None:
        if problem.length > limit:
            raise InputError(
                f"{quoted(self.task.write_problem(problem))} has a length of {problem.length:,}, "
                f"and this format writes at most {limit:,}: {reason}."
            )
