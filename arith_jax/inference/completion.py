"""A model's output for one problem, and how that output is scored."""

from typing import NamedTuple, Self

from arith_jax.errors import printable
from arith_jax.formats.base import END, Format, Outline
from arith_jax.tasks.base import Symbols

FAILED, TRUNCATED, NO_ANSWER, PROMPT_CUT = UNANSWERED = (
    "request_failed",
    "reply_cut_off",
    "no_answer",
    "prompt_cut_off",
)
"""The values of `Completion.cut_off` which mean that an endpoint gave no reply that can be scored.
Such a problem is neither right nor wrong."""


class Completion(NamedTuple):
    """Holds what followed a prompt, and how it scores."""

    output: Symbols
    """The symbols that followed the prompt, without the closing `END`."""
    cut_off: str | None
    """Why the output did not end by itself, or None if it did. The reason is `out_of_tokens`,
    `out_of_positions`, `not_finite`, the name of an environment's rule that the model broke, or one
    of `UNANSWERED`."""
    scored: Symbols
    """The symbols that must equal `wanted` for the output to be correct. They are the format's
    `answer_part` of the output, or of the environment's output tape if there is one."""
    wanted: Symbols
    answer: Symbols | None

    @classmethod
    def of(
        cls,
        text_format: Format,
        outline: Outline,
        output: Symbols,
        tape: Symbols | None,
        cut_off: str | None,
    ) -> Self:
        source = output if tape is None else tape
        answer = None if cut_off else text_format.parse(source)
        scored = text_format.answer_part(source)
        if answer is None and not cut_off and scored == outline.wanted:
            # The format cannot read its own worked text. What counts as right must still show.
            answer = tuple(x for x in scored if x != text_format.task.separator)
        return cls(output, cut_off, scored, outline.wanted, answer)

    @property
    def answered(self) -> bool:
        return self.cut_off not in UNANSWERED

    @property
    def correct(self) -> bool:
        return not self.cut_off and self.scored == self.wanted

    def text(self, text_format: Format) -> Symbols:
        """Returns all the symbols that were written.

        That is `output`, followed by `END` if the format has one and the output was not cut off.
        """
        return self.output + (END,) * (END in text_format.ids and not self.cut_off)

    def as_text(self, text_format: Format) -> str:
        """Returns the answer as a person writes it.

        If there is no answer, it returns the cause and the output, as in "(out of tokens: OUTPUT)".
        """
        if self.answer is not None:
            return text_format.task.write_answer(self.answer)
        cause = (self.cut_off or "unreadable").replace("_", " ")
        return f"({cause}: {printable(text_format.join(self.output))})"
