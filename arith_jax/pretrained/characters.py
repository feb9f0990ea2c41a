"""Problems as the tokens of a model that reads characters: the format's text, without spaces."""

from collections.abc import Callable, Sequence

import numpy as np

from arith_jax.data.encoding import (
    ids_of,
    stack_rows,
)
from arith_jax.envs.plain import UntilEnd
from arith_jax.envs.spelled import Spelled
from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import END, Format
from arith_jax.pretrained.checkpoint import Checkpoint
from arith_jax.pretrained.codec import PretrainedCodec, Turns
from arith_jax.pretrained.spelling import WAY_OUT
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.types import NO_TOKEN


class Characters(PretrainedCodec):
    """Writes a symbol as the tokenizer's token of that name, or else as its characters."""

    def __init__(
        self,
        text_format: Format,
        checkpoint: Checkpoint,
        single_tokens: bool,
        shots: Callable[[], Sequence[Problem]],
    ) -> None:
        super().__init__(text_format, checkpoint, shots)
        ids, rows = checkpoint.tokenizer.get_vocab(), self._family.shape.vocabulary
        self._names = {index: token for token, index in ids.items()}
        self._between = [ids["\n"]] if "\n" in ids else []
        closing = [self._family.end] if self._family.end in self._names else self._between
        self._of: dict[str, list[int]] = {}
        for symbol in text_format.vocabulary:
            word = text_format.written(symbol)
            # Without spaces, 15 could not be told from 1 and 5.
            spelled = ids.keys() >= set(word) and not text_format.ids.keys() >= set(word)
            if word in ids or (symbol == END and closing):
                self._of[symbol] = [ids[word]] if word in ids else self._between or closing
            elif single_tokens:
                self._of[symbol], self._names[rows + len(self.added)] = (
                    [rows + len(self.added)],
                    word,
                )
                self.added.append(symbol)
            elif spelled and symbol != END:
                self._of[symbol] = [ids[character] for character in word]
            else:
                raise InputError(
                    f"The model's tokenizer has no token for {quoted(word)}. {WAY_OUT}"
                )
        self._symbols = {tuple(tokens): symbol for symbol, tokens in self._of.items()}
        if self.ends:
            ends, inner = tuple(self._of[END]), text_format.environment
            table = stack_rows([[*tokens, NO_TOKEN] for tokens in self._of.values()], NO_TOKEN)
            spelled_out = Spelled(inner, table, (), ends, text_format.ids[END])
            self.environment = spelled_out if inner.replies else UntilEnd(ends)

    def read(self, tokens_T: np.ndarray) -> Symbols:
        """Reads the longest symbol that fits, each time. Any other token keeps its own name."""
        tokens, symbols = tuple(tokens_T[tokens_T >= 0].tolist()), []
        longest = max(map(len, self._symbols))
        while tokens:
            size = next((n for n in range(longest, 0, -1) if tokens[:n] in self._symbols), 1)
            symbols.append(self._symbols.get(tokens[:size]) or self._name(tokens[0]))
            tokens = tokens[size:]
        return tuple(symbols)

    def _name(self, token: int) -> str:
        return self._names.get(token, f"<{token}>")

    def _spell_opening(self) -> list[int]:
        opening: list[int] = []
        for shot in self._shots():
            opening += [token for _, tokens in self._spell_turns(shot) for token in tokens]
            opening += self._between * (opening[-1:] != self._between)
        return opening

    def _spell_turns(self, problem: Problem) -> Turns:
        return [
            (span.writer, [token for word in ids_of(span.symbols, self._of) for token in word])
            for span in self.format.render(problem)
        ]
