"""What the codecs of pretrained models share: each symbol may take several of their tokens."""

import abc
import functools
from collections.abc import Callable, Sequence

import numpy as np

from arith_jax.data.encoding import Codec, Examples, Posed, encode_prompts, examples_of
from arith_jax.data.labels import Labelled
from arith_jax.errors import InputError
from arith_jax.formats.base import Format, Outline, Writer
from arith_jax.pretrained.checkpoint import Checkpoint
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.types import NO_TOKEN

Turns = list[tuple[Writer, list[int]]]
_REMEMBERED_PROBLEMS = 2**16


class PretrainedCodec(Codec, abc.ABC):
    """Poses problems after the worked ones that `shots` gives, within the model's context."""

    def __init__(
        self, text_format: Format, checkpoint: Checkpoint, shots: Callable[[], Sequence[Problem]]
    ) -> None:
        super().__init__(text_format)
        self._family, self._shots = checkpoint.family, shots
        # A file's problems are spelled to see whether they fit, and then again to pose them.
        self._remembered = functools.lru_cache(_REMEMBERED_PROBLEMS)(self._fitting_turns)

    @abc.abstractmethod
    def _spell_turns(self, problem: Problem) -> Turns:
        """Returns the tokens of the problem's worked text, by who writes them."""

    @abc.abstractmethod
    def _spell_opening(self) -> list[int]:
        """Returns the tokens that stand before every prompt."""

    @abc.abstractmethod
    def _name(self, token: int) -> str:
        """Returns a token's label."""

    def encode(self, problems: Sequence[Problem]) -> Examples:
        return examples_of(problems, lambda x: [(Writer.PROMPT, self._opening), *self._turns(x)])

    def pose(self, problems: Sequence[Problem], outlines: Sequence[Outline]) -> Posed:
        shared = self._family.architecture.causal_prompt  # The opening is then read only once.
        prompts, targets, _ = (
            examples_of(problems, self._turns) if shared else self.encode(problems)
        )
        budgets = list(map(self.format.budget, (targets != NO_TOKEN).sum(axis=1).tolist()))
        questions = encode_prompts(self.format, [x.prompt for x in outlines])
        return Posed(prompts, budgets, questions, self._opening if shared else ())

    def require_fitting(self, problem: Problem) -> None:
        self.encode([problem])

    def names(self, tokens_L: np.ndarray) -> Symbols:
        return tuple(map(self._name, tokens_L[tokens_L >= 0].tolist()))

    @functools.cached_property
    def _opening(self) -> list[int]:
        return self._spell_opening()

    def _turns(self, problem: Problem) -> Turns:
        # Problems that differ only in their labels are equal, so none of them is remembered.
        return (self._fitting_turns if isinstance(problem, Labelled) else self._remembered)(problem)

    def _fitting_turns(self, problem: Problem) -> Turns:
        turns, context = self._spell_turns(problem), self._family.shape.style.context
        prompt = len(self._opening) + sum(len(x) for writer, x in turns if writer is Writer.PROMPT)
        output = sum(len(x) for writer, x in turns if writer is not Writer.PROMPT)
        if context and prompt + output - 1 > context:
            fewer = ", or fewer examples (data.train_size)" if self._shots() else ""
            raise InputError(
                f"A problem of length {problem.length:,} is past the model's context of "
                f"{context:,} tokens: its prompt takes {prompt:,} and its output {output:,}. "
                f"Use shorter problems{fewer}."
            )
        return turns
