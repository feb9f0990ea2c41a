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
"""The symbol `<end>`, with which a model ends its output.

A format lists `END` in its `vocabulary`, and writes it as the last symbol of the model's text. By
default, generation stops when the model writes `END`. `Format.parse` gets the output without it.
"""
RESULT = "result:"
_PROBES = 32
Token = str | tuple[str, int]
"""A symbol, or a symbol and the column whose marker it takes."""
Slots = list[str | tuple[int, int]]
"""A text of which each token is a symbol, or a number's index and the power of one of its digits.

The answer is the number after the last operand."""


class Writer(enum.Enum):
    """Names who writes a `Span` of a worked problem. Only what the model writes carries loss.

    Example:
        >>> question = extend.Span(extend.Writer.PROMPT, ("1", "+", "2", "="))
        >>> answer = extend.Span(extend.Writer.MODEL, ("3", extend.END))
    """

    PROMPT = "prompt"
    """The span is part of the prompt that the model is given. Prompt spans come first."""
    MODEL = "model"
    """The model writes the span, and is trained to predict its symbols."""
    ENVIRONMENT = "environment"
    """The format's `Environment` writes the span during generation. The span carries no loss."""


class Span(NamedTuple):
    """Holds consecutive symbols of a worked problem that have the same writer.

    `Format.render` returns a list of spans.

    Example:
        >>> prompt = extend.Span(extend.Writer.PROMPT, ("4", "2", "="), columns=(0, 1, None))
        >>> answer = extend.Span(extend.Writer.MODEL, ("2", "4", extend.END))
    """

    writer: Writer
    """Who writes the symbols, which is the prompt, the model or the environment."""
    symbols: Symbols
    """The symbols, as a tuple of strings from the format's `vocabulary`. Each is one token."""
    columns: tuple[int | None, ...] = ()
    """The column of each symbol, counted from 0, or None for a symbol that takes no marker.

    If the config sets `format.markers`, each symbol that has a column is preceded by that column's
    marker. Leave the tuple empty if no symbol of the span takes a marker.
    """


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
    """Writes a task's problems as tokens, and reads the model's answers back from its output.

    Subclass `Format`, and define `vocabulary`, `render` and `parse`. Then name the subclass in the
    config key `format.name` as `package.module:Name`. The model's text must finish with `END`,
    unless the format has an `environment` of its own. docs/extending.md has more examples.

    Attributes:
        task: The `Task` whose problems the format writes.
        options: The config's keys under `format`, such as `options.max_length`.

    Example:
        >>> class Equation(extend.Format):  # Writes "3 1 2 = 1 2 3" for a task that sorts.
        ...     @property
        ...     def vocabulary(self):
        ...         return (*self.task.symbols, "=", extend.END)
        ...     def render(self, problem):
        ...         return [
        ...             extend.Span(extend.Writer.PROMPT, (*problem.operands[0], "=")),
        ...             extend.Span(extend.Writer.MODEL, (*self.task.solve(problem), extend.END)),
        ...         ]
        ...     def parse(self, output):
        ...         return output if output and "=" not in output else None
    """

    def __init__(self, task: Task, options: ConfigDict) -> None:
        """Stores the task and the options.

        A subclass that cannot write the task's problems should raise `InputError` here.

        Args:
            task: The task whose problems the format writes.
            options: The config's keys under `format`.
        """
        self.task = task
        self.options = options

    @property
    @abc.abstractmethod
    def vocabulary(self) -> Symbols:
        """Every symbol that the format writes, including `END`. Every format must define this.

        A symbol's index in this tuple is its token id.
        """

    @abc.abstractmethod
    def render(self, problem: Problem) -> list[Span]:
        """Writes a problem and its true answer as symbols. Every format must define this method.

        The result is the worked text on which the model trains. A problem must always be written in
        the same way.

        Args:
            problem: The problem to write.

        Returns:
            A list of `Span` objects. The spans of `Writer.PROMPT` come first. The spans of
            `Writer.MODEL` carry the loss, and spans of `Writer.ENVIRONMENT` may stand among them.

        Raises:
            InputError: If the format cannot write the problem, as when an operand is too long.
        """

    @abc.abstractmethod
    def parse(self, output: Symbols) -> Symbols | None:
        """Reads the answer from a model's output. Every format must define this method.

        Args:
            output: The symbols that follow the prompt, without `END`. If the format's environment
                sets `has_tape`, these are the symbols on the output tape instead.

        Returns:
            The answer's symbols, in the form that `Task.solve` returns, or None if the output is
            malformed.
        """

    def true_answer(self, problem: Problem) -> Symbols:
        """Returns the answer that `parse` finds in a problem's worked text."""
        return self.task.solve(problem)

    def token_hits(self, written: Symbols, wanted: Symbols) -> tuple[int, int]:
        """Returns how many `wanted` tokens stand in their places, and how many are scored."""
        return sum(map(operator.eq, written, wanted)), len(wanted)

    def answer_part(self, output: Symbols) -> Symbols:
        """Selects the part of an output that is scored by exact match.

        By default, the whole output must equal the worked text, token for token. A format in which
        the model writes its working should override this method, so that a right answer counts
        after any working. The training loss covers the working either way.

        Args:
            output: The symbols that follow the prompt, without `END`. They come from the worked
                text or from the model, so they may be malformed.

        Returns:
            The symbols that must equal the same part of the worked text.
        """
        return output

    def outline(self, problem: Problem) -> Outline:
        """Returns the prompt, the worked text's length, and the output that counts as right."""
        spans = self.render(problem)
        worked = text_of(spans, prompt=False)
        return Outline(text_of(spans, True), len(worked), self.answer_part(without_end(worked)))

    def slots(self, length: int) -> tuple[Slots, Slots] | None:
        """Returns templates of the prompt and the answer that fit every problem of this length.

        With such templates, fresh data is rendered as whole arrays. The default is None, which
        means that the format has no such templates.
        """
        return None

    def written(self, symbol: str) -> str:
        """Returns a symbol as it is shown to a person."""
        return symbol

    def worked(self, problem: Problem) -> Symbols:
        """Returns the symbols that follow the prompt in a problem's worked text."""
        return text_of(self.render(problem), prompt=False)

    def budget(self, needed: int) -> int:
        """Sets how many tokens may be generated for a problem before the output is cut off.

        An output that is cut off counts as a mistake of the kind `out_of_tokens`.

        Args:
            needed: The number of tokens that follow the prompt in the problem's worked text.

        Returns:
            The most tokens to generate, which must be at least `needed`. The default allows an
            eighth more than `needed`, and at least 4 tokens more.
        """
        return needed + max(4, needed // 8)

    def join(self, symbols: Symbols) -> str:
        """Joins symbols into the text that `show` prints."""
        return " ".join(symbols).replace(" ,", ",")

    def role(self, symbol: str) -> Role:
        """Classifies a symbol for the position schemes that count digits or follow markers.

        The schemes `abacus`, `coupled`, `column` and `marker` read the roles. Override this method
        if the format has further tokens that such a scheme must count, such as a token of several
        digits.

        Args:
            symbol: A symbol of the `vocabulary`.

        Returns:
            The symbol's `Role`. By default, the task's `symbols` are `Role.ITEM`, and the task's
            `separator` is `Role.SEPARATOR`. The task's `sign`, "=" and "result:" are `Role.SIGN`,
            and all other symbols are `Role.OTHER`.
        """
        if symbol in self.task.symbols:
            return Role.ITEM
        if symbol == self.task.separator:
            return Role.SEPARATOR
        return Role.SIGN if symbol in (self.task.sign, "=", RESULT) else Role.OTHER

    @property
    def columns(self) -> Columns | None:
        """The `Columns` that say how the operands' items line up with the answer's items.

        The default is None, which means that the items do not line up. The position schemes
        `coupled` and `column` need columns. In a format that has columns, each operand must end at
        a symbol whose role is `Role.SIGN`.
        """
        return None

    @property
    def environment(self) -> Environment:
        """The `Environment` that watches the model's tokens during generation, and may reply.

        The default environment writes nothing, and ends the rollout at `END`. An environment of
        your own must write exactly the spans that `render` gives to `Writer.ENVIRONMENT`.
        """
        return UntilEnd(self.vocabulary.index(END))

    @property
    def automaton(self) -> Automaton | None:
        """An automaton of all worked texts for `certify`, or None if the format has none."""
        return None

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """A dictionary from each symbol of the `vocabulary` to its token id."""
        return {symbol: index for index, symbol in enumerate(self.vocabulary)}

    @functools.cached_property
    def layout(self) -> Layout:
        """The description of the format's text that position schemes get as their `layout`."""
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
