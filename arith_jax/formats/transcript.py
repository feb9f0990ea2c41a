"""A format's symbols as running text, which is what pretrained and prompted models get."""

import itertools
import re
from collections.abc import Iterable

from arith_jax.envs.tutor import Tutor
from arith_jax.errors import InputError
from arith_jax.formats.base import END, Format, Span, Writer, text_of
from arith_jax.tasks.base import Problem, Symbols

_ARROW = "->"
_ATTACHED = ",", "=F", "=T"
_PLAINER = {"<start>": "start:", "^": "?"}  # T5's tokenizer has neither `<` nor `^`.


class Transcript:
    """Writes a format's symbols as running text.

    Each symbol is written alike wherever it stands, so it always has the same subwords.
    """

    def __init__(self, text_format: Format) -> None:
        self.format, environment = text_format, text_format.environment
        self.interactive = environment.replies
        tutored = isinstance(environment, Tutor)
        self.cue: Symbols = (_ARROW,) if self.interactive and not tutored else ()
        """It opens each of the environment's turns."""
        self.stops = ["\n", *(["="] if tutored else self.cue)]
        """Where a model's turn is over."""
        self._words = {x: word for x, word in _PLAINER.items() if word not in text_format.ids}
        self._symbols = {self.word(x): x for x in (*text_format.vocabulary, *self.cue)}
        longest_first = sorted(self._symbols, key=len, reverse=True)
        self._word = re.compile("|".join([*map(_whole_word, longest_first), r"\w+", r"\S"]))

    def turns(self, problem: Problem) -> list[Span]:
        """Returns the prompt, and then the model's and the environment's turns.

        The last has the `END`.
        """
        spans = self.format.render(problem)
        if END in text_of(spans, prompt=True):
            raise InputError("A pretrained or served model needs an end token that no prompt has.")
        if END not in self.format.ids:
            spans = [*spans, Span(Writer.MODEL, (END,))]
        return [
            Span(writer, sum((x.symbols for x in turn), self.cue * (writer is Writer.ENVIRONMENT)))
            for writer, turn in itertools.groupby(spans, lambda span: span.writer)
        ]

    def word(self, symbol: str) -> str:
        return self._words.get(symbol, symbol)

    def write(self, symbols: Iterable[str]) -> str:
        """Writes symbols as they continue a line. `END` ends the line."""
        words = map(self.word, symbols)
        return "".join("\n" if x == END else x if x in _ATTACHED else f" {x}" for x in words)

    def read(self, text: str) -> Symbols:
        """Splits a text into symbols.

        A word outside the vocabulary, such as `36` for `3 6`, stays as it is.
        """
        words = (word for word in self._word.findall(text) if word not in self.cue)
        return tuple(self._symbols.get(word, word) for word in words)

    def line(self, problem: Problem) -> str:
        return self.write(x for turn in self.turns(problem) for x in turn.symbols).lstrip()


def _whole_word(symbol: str) -> str:
    before, after = (bool(re.match(r"\w", edge)) for edge in (symbol[:1], symbol[-1:]))
    return r"(?<!\w)" * before + re.escape(symbol) + r"(?!\w)" * after
