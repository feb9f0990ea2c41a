"""A paper's text as a setting: `$a+b=c$`, or `<bos> x <sep> y <eos>`."""

import functools
import itertools
import re
from typing import NamedTuple

from ml_collections import ConfigDict

from arith_jax.envs.base import Environment
from arith_jax.envs.plain import Empty
from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import END, Format, Span, Token, Writer, span_of
from arith_jax.positions.layout import Columns, Role
from arith_jax.tasks.base import Problem, Symbols, Task
from arith_jax.tasks.digits import zero_padded
from arith_jax.tasks.numeric import as_numeric

_WORD = re.compile(r"((?:(?:rev|pad)\()+)([abcxy])\)+|<[^<>\s]+>|[A-Za-z]+:?|\S")
_ANSWERS = "c", "y"
_OTHERS = "..."


def pads_numbers(options: ConfigDict) -> bool:
    """Tells whether `config.format` names a template that has `pad()`."""
    return bool(options.name == "template" and "pad(" in options.template)


class _Field(NamedTuple):
    name: str
    reversed: bool
    padded: bool


class Template(Format):
    """The prompt is all that stands before the answer. The template's last token ends the text.

    Inside the package that token is `END`, as in every format. `written` gives its own name.
    Where every answer is one symbol, the text ends there, as it does in the papers on such tasks.
    """

    def __init__(self, task: Task, options: ConfigDict) -> None:
        super().__init__(task, options)
        parts = [_part(match) for match in _WORD.finditer(options.template)]
        fields = [part for part in parts if isinstance(part, _Field)]
        names = "".join(field.name for field in fields).replace("y", "c")
        if names not in ("xc", *{1: ["ac"], 2: ["abc"]}.get(task.operand_count, [])):
            raise InputError(
                f"format.template must hold x, or a and b for two operands, and then the answer c "
                f"or y, as in $a+b=c$. It is {quoted(options.template)}."
            )
        if any(field.padded for field in fields):
            as_numeric(task, "pad() in a template needs numbers")
        if any(options[x] for x in ("reverse_operands", "signs", "blank_column", "zero_borders")):
            raise InputError("A template sets its own signs and order. Write rev(a) to reverse a.")
        self._answer, cut = fields[-1], parts.index(fields[-1])
        *tail, self._end = map(str, parts[cut + 1 :] or [END])
        if self._end in (*tail, *task.symbols, *task.answer_symbols, task.separator):
            raise InputError(f"The template's last token, {self._end}, also occurs in its answer.")
        self._closing: Symbols = (*tail, END)
        if task.classifies:
            self._closing, self._end, tail = tuple(map(str, parts[cut + 1 :])), END, []
        self._prompt = [END if part == self._end else part for part in parts[:cut]]
        self._tail, self._operands = tuple(tail), fields[:-1]
        after = itertools.pairwise(self._prompt)
        self._signs = {y for x, y in after if isinstance(x, _Field) and isinstance(y, str)}
        self._between = (task.sign,) * (names == "xc" and task.operand_count > 1)

    @functools.cached_property
    def vocabulary(self) -> Symbols:
        """Returns the tokens in the order of `format.vocabulary`, where `...` is all others."""
        task, literals = self.task, [x for x in self._prompt if isinstance(x, str)]
        needed = *task.symbols, *task.answer_symbols, task.separator, *self._between, *literals
        listed = [END if x == self._end else x for x in self.options.vocabulary.split()]
        if len(set(listed)) < len(listed):
            raise InputError("format.vocabulary names a token twice.")
        others = [x for x in dict.fromkeys((*needed, *self._closing)) if x and x not in listed]
        place = listed.index(_OTHERS) if _OTHERS in listed else 0
        return (*listed[:place], *others, *(x for x in listed[place:] if x != _OTHERS))

    @property
    def environment(self) -> Environment:
        return Empty() if self.task.classifies else super().environment

    def budget(self, needed: int) -> int:
        return needed if self.task.classifies else super().budget(needed)

    def written(self, symbol: str) -> str:
        return self._end if symbol == END else symbol

    def role(self, symbol: str) -> Role:
        """Returns a symbol's role. Only a token that ends an operand is a sign."""
        if symbol in self._signs or symbol in self._between:
            return Role.SIGN
        return Role.OTHER if super().role(symbol) is Role.SIGN else super().role(symbol)

    @property
    def columns(self) -> Columns | None:
        task, ways = self.task, {field.reversed for field in self._operands}
        if len(ways) > 1 or len(self._signs) < len(self._operands):
            return None
        if task.writes_numbers:
            in_columns = self._answer.reversed and not as_numeric(task, "").modulus
            return Columns(not ways.pop()) if in_columns else None
        flips = (task.alignment == "mirrored") + ways.pop() + self._answer.reversed
        return task.alignment and Columns(operands_descend=flips % 2 == 1)

    def _longest_texts(self, length: int) -> list[list[Span]]:
        """Measures at most at the width of a padded operand, since no longer one can be written."""
        is_padded = any(isinstance(part, _Field) and part.padded for part in self._prompt)
        return super()._longest_texts(
            min(length, self.options.operand_digits) if is_padded else length
        )

    def render(self, problem: Problem) -> list[Span]:
        width, prompt = self.options.operand_digits, list[Token]()
        for part in self._prompt:
            if isinstance(part, str):
                prompt.append(part)
                continue
            if part.padded:
                self._require_at_most(problem, width, "format.operand_digits is the width of pad()")
            chosen = problem.operands if part.name == "x" else [problem.operands[part.name == "b"]]
            for index, operand in enumerate(chosen):
                items = zero_padded(operand, width) if part.padded else operand
                prompt += [*self._between[:index], *self._tokens(items, part)]
        answer = self.task.solve(problem)
        if self._answer.padded:
            answer = as_numeric(self.task, "").padded_answer(problem, width)
        written = [*self._tokens(answer, self._answer), *self._closing * (not self.task.classifies)]
        return [span_of(Writer.PROMPT, prompt), span_of(Writer.MODEL, written)]

    def parse(self, output: Symbols) -> Symbols | None:
        cut, separator = len(output) - len(self._tail), self.task.separator
        text = output[:cut]
        if output[cut:] != self._tail or (separator and set(text[1::2]) - {separator}):
            return None
        items = text[::2] if separator else text
        return self.task.read_answer(items[::-1] if self._answer.reversed else items)

    def join(self, symbols: Symbols) -> str:
        return self._space.join(map(self.written, symbols))

    @functools.cached_property
    def _space(self) -> str:
        """Returns what stands between tokens: a space, if the template has spaces or words."""
        words = (self.written(x) for x in self.vocabulary if not x.startswith("<"))
        return " " * (" " in self.options.template.strip() or max(map(len, words)) > 1)

    def _tokens(self, items: Symbols, field: _Field) -> list[Token]:
        """Returns a field's tokens, each item with its column for markers."""
        columns = range(len(items))[:: -1 if self.task.writes_numbers else 1]
        placed: list[Token] = list(zip(items, columns, strict=True))
        ordered, separator = placed[:: -1 if field.reversed else 1], self.task.separator
        return [x for item in ordered for x in (separator, item)][1:] if separator else ordered


def _part(match: re.Match[str]) -> _Field | str:
    if match[2]:
        return _Field(match[2], "rev" in match[1], "pad" in match[1])
    return _Field(match[0], False, False) if match[0] in ("a", "b", "x", *_ANSWERS) else match[0]
