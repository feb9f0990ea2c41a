"""Problems as a pretrained model's tokens, and its output as symbols."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from arith_jax.data.encoding import (
    Codec,
    Examples,
    Posed,
    encode_prompts,
    examples_of,
    ids_of,
    stack_rows,
)
from arith_jax.envs.spelled import Spelled
from arith_jax.envs.until_end import UntilEnd
from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import END, Format, Outline, Writer
from arith_jax.formats.transcript import Transcript
from arith_jax.pretrained.checkpoint import Checkpoint
from arith_jax.pretrained.spelling import WAY_OUT, Spelling
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.types import NO_TOKEN

_REMEMBERED_PROBLEMS = 2**16


class Subwords(Codec):
    """A `Codec` in which one symbol may take several tokens."""

    running_text = True

    def __init__(
        self,
        text_format: Format,
        checkpoint: Checkpoint,
        single_tokens: bool,
        shots: Callable[[], Sequence[Problem]],
    ) -> None:
        """`shots` gives the worked problems that open every prompt."""
        super().__init__(text_format)
        self.ends, self._shots, self._transcript = True, shots, Transcript(text_format)
        self._family = family = checkpoint.family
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
        # A file's problems are spelled to see whether they fit, and then again to pose them.
        self._turns = functools.lru_cache(_REMEMBERED_PROBLEMS)(self._spell_turns)
        self.environment = UntilEnd(self._ends)
        if self._transcript.interactive:
            table = stack_rows([[*self._of[symbol], NO_TOKEN] for symbol in symbols], NO_TOKEN)
            inner, end = text_format.environment, text_format.ids[END]
            self.environment = Spelled(inner, table, tuple(self._spell(cue)), self._ends, end)

    def encode(self, problems: Sequence[Problem]) -> Examples:
        return examples_of(problems, self._turns)

    def pose(self, problems: Sequence[Problem], outlines: Sequence[Outline]) -> Posed:
        apart = self._family.architecture.causal_prompt
        prompts, targets, _ = examples_of(problems, lambda x: self._turns(x)[apart:])
        budgets = list(map(self.format.budget, (targets != NO_TOKEN).sum(axis=1).tolist()))
        questions = encode_prompts(self.format, [x.prompt for x in outlines])
        return Posed(prompts, budgets, questions, self._opening if apart else ())

    def require_fitting(self, problem: Problem) -> None:
        self.encode([problem])

    def read(self, tokens_T: np.ndarray) -> Symbols:
        tokens = tokens_T[tokens_T >= 0].tolist()
        ended = bool(tokens) and tokens[-1] in self._ends
        text = self.spelling.decode(tokens[: len(tokens) - ended])
        return self._transcript.read(text) + (END,) * ended

    def names(self, tokens_L: np.ndarray) -> Symbols:
        return tuple(map(self.spelling.name, tokens_L[tokens_L >= 0].tolist()))

    @functools.cached_property
    def _opening(self) -> list[int]:
        opening = list(self._family.opening)
        for shot in self._shots():
            text = [x for turn in self._transcript.turns(shot) for x in turn.symbols]
            opening += self._line(text[:-1]) + self._between
        return opening

    def _spell_turns(self, problem: Problem) -> list[tuple[Writer, list[int]]]:
        """The opening, the question, and what follows."""
        question, *turns = self._transcript.turns(problem)
        for turn, following in itertools.pairwise(turns):
            last = turn.symbols[-1]
            if following.writer is Writer.ENVIRONMENT and tuple(self._of[last]) in self._beginnings:
                raise InputError(
                    f"The subwords of {quoted(last)} also begin a longer symbol, so the "
                    f"environment cannot tell when to reply. {WAY_OUT}"
                )
        asked = [*self._line(question.symbols), *self._family.closing]
        prompt = len(self._opening) + len(asked)
        spelled = [(turn.writer, self._spell(turn.symbols)) for turn in turns]
        context, output = self._family.shape.style.context, sum(len(x) for _, x in spelled)
        if context and prompt + output - 1 > context:
            fewer = ", or fewer examples (data.train_size)" if self._shots() else ""
            raise InputError(
                f"A problem of length {problem.length:,} is past the model's context of "
                f"{context:,} tokens: its prompt takes {prompt:,} and its output {output:,}. "
                f"Use shorter problems{fewer}."
            )
        return [(Writer.PROMPT, self._opening), (Writer.PROMPT, asked), *spelled]

    def _line(self, symbols: Sequence[str]) -> list[int]:
        return self.spelling.at_line_start(symbols[0]) + self._spell(symbols[1:])

    def _spell(self, symbols: Iterable[str]) -> list[int]:
        return list(itertools.chain.from_iterable(ids_of(symbols, self._of)))
