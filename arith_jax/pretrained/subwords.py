"""Problems as a pretrained model's tokens, and its output as symbols."""

import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from arith_jax.data.encoding import (
    ids_of,
    stack_rows,
)
from arith_jax.envs.plain import UntilEnd
from arith_jax.envs.spelled import Spelled
from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import END, Format, Writer
from arith_jax.formats.transcript import Transcript
from arith_jax.pretrained.checkpoint import Checkpoint
from arith_jax.pretrained.codec import PretrainedCodec, Turns
from arith_jax.pretrained.spelling import WAY_OUT, Spelling
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.types import NO_TOKEN


class Subwords(PretrainedCodec):
    """Writes a problem as running text, in the tokenizer's subwords."""

    running_text = True

    def __init__(
        self,
        text_format: Format,
        checkpoint: Checkpoint,
        single_tokens: bool,
        shots: Callable[[], Sequence[Problem]],
    ) -> None:
        super().__init__(text_format, checkpoint, shots)
        self.ends, self._transcript, family = True, Transcript(text_format), checkpoint.family
        cue, symbols = self._transcript.cue, text_format.vocabulary
        self.spelling = spelling = Spelling(
            checkpoint.tokenizer, family.shape.vocabulary, self._transcript, single_tokens
        )
        self.added = spelling.added
        self._ends = (*(spelling.line_ends() if family.by_lines else ()), family.end)
        newline = spelling.at_line_start("\n") if family.by_lines else []
        self._of = spelling.of | {END: newline or [family.end]}
        self._between = newline
        self._beginnings = {tuple(x[:n]) for x in self._of.values() for n in range(len(x))}
        self.environment = UntilEnd(self._ends)
        if self._transcript.interactive:
            table = stack_rows([[*self._of[symbol], NO_TOKEN] for symbol in symbols], NO_TOKEN)
            inner, end = text_format.environment, text_format.ids[END]
            self.environment = Spelled(inner, table, tuple(self._spell(cue)), self._ends, end)

    def read(self, tokens_T: np.ndarray) -> Symbols:
        tokens = tokens_T[tokens_T >= 0].tolist()
        ended = bool(tokens) and tokens[-1] in self._ends
        text = self.spelling.decode(tokens[: len(tokens) - ended])
        return self._transcript.read(text) + (END,) * ended

    def _name(self, token: int) -> str:
        return self.spelling.name(token)

    def _spell_opening(self) -> list[int]:
        opening = list(self._family.opening)
        for shot in self._shots():
            text = [x for turn in self._transcript.turns(shot) for x in turn.symbols]
            opening += self._line(text[:-1]) + self._between
        return opening

    def _spell_turns(self, problem: Problem) -> Turns:
        question, *turns = self._transcript.turns(problem)
        for turn, following in itertools.pairwise(turns):
            last = turn.symbols[-1]
            if following.writer is Writer.ENVIRONMENT and tuple(self._of[last]) in self._beginnings:
                raise InputError(
                    f"The subwords of {quoted(last)} also begin a longer symbol, so the "
                    f"environment cannot tell when to reply. {WAY_OUT}"
                )
        asked = [*self._line(question.symbols), *self._family.closing]
        return [(Writer.PROMPT, asked), *((x.writer, self._spell(x.symbols)) for x in turns)]

    def _line(self, symbols: Sequence[str]) -> list[int]:
        return self.spelling.at_line_start(symbols[0]) + self._spell(symbols[1:])

    def _spell(self, symbols: Iterable[str]) -> list[int]:
        return list(itertools.chain.from_iterable(ids_of(symbols, self._of)))
