"""A format's symbols in a pretrained model's subwords."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import END
from arith_jax.formats.transcript import Transcript

if TYPE_CHECKING:
    from tokenizers import Tokenizer

WAY_OUT = "Fine-tune with pretrained.single_tokens, which gives it a token of its own."
_ANCHOR = "end"  # Tokenizers treat the start of a text in ways of their own.
_TRIAL = f"{_ANCHOR} 0"
_MAX_CHARACTERS = 12_000


def by_characters(tokenizer: "Tokenizer") -> bool:
    """Tells whether a tokenizer knows only a few characters or symbols, and no running text."""
    if tokenizer.get_vocab_size() > _MAX_CHARACTERS:
        return False
    if any(x.startswith(("Ġ", "▁", "##")) for x in tokenizer.get_vocab()):
        return False
    try:
        return tokenizer.decode(tokenizer.encode(_TRIAL, add_special_tokens=False).ids) != _TRIAL
    except Exception:  # The library raises no narrower type for a token that it lacks.
        return True


class Spelling:
    """The tokens of each symbol, in a tokenizer's vocabulary or added to it."""

    def __init__(
        self, tokenizer: "Tokenizer", rows: int, transcript: Transcript, single_tokens: bool
    ) -> None:
        """Takes a tokenizer whose weights have `rows` embeddings.

        Added tokens get the ids after those.
        """
        self._tokenizer, self._rows, self._word = tokenizer, rows, transcript.word
        self._known = tokenizer.get_vocab_size()
        self.added: list[str] = []
        """The symbols that got a token of their own."""
        self.of: dict[str, list[int]] = {}
        anchor = self._encode(_ANCHOR)
        for symbol in filter(END.__ne__, (*transcript.format.vocabulary, *transcript.cue)):
            text = _ANCHOR + transcript.write([symbol])
            subwords = self._encode(text)[len(anchor) :]
            survives = self.decode(anchor + subwords) == text and text != _ANCHOR
            if single_tokens and not (survives and len(subwords) == 1):
                self.of[symbol] = [rows + len(self.added)]
                self.added.append(symbol)
            elif survives:
                self.of[symbol] = subwords
            else:
                became = self.decode(anchor + subwords).removeprefix(_ANCHOR).strip()
                raise InputError(
                    f"The model's tokenizer cannot write the symbol {quoted(symbol)}: it becomes "
                    f"{quoted(became)}. {WAY_OUT}"
                )

    def at_line_start(self, symbol: str) -> list[int]:
        return self.of[symbol] if symbol in self.added else self._encode(self._word(symbol))

    def decode(self, tokens: Sequence[int]) -> str:
        """Returns the tokens' text, with special tokens and ids that the tokenizer lacks."""
        parts: list[str] = []
        for known, run in itertools.groupby(tokens, lambda token: token < self._known):
            ids = list(run)
            parts += [self._tokenizer.decode(ids, False)] if known else map(self.name, ids)
        return " ".join(parts)

    def name(self, token: int) -> str:
        if token >= self._rows:
            return self._word(self.added[token - self._rows])
        return self._tokenizer.id_to_token(token) or f"<{token}>"

    def line_ends(self) -> list[int]:
        texts = self._tokenizer.decode_batch([[token] for token in range(self._known)])
        return [token for token, text in enumerate(texts) if text.startswith("\n")]

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids
