"""Matches an imported model's token ids with a format's."""

from collections.abc import Sequence

from arith_jax.errors import quoted
from arith_jax.exchange.found import Found
from arith_jax.exchange.gpt2 import FoundGpt2
from arith_jax.formats.base import END, Format

_BLANKS = {"\n": "<newline>", " ": "<space>", "\t": "<tab>"}
_MAX_SPARE = 300


def token_names(found: Found, given: str | Sequence[str] | None) -> list[str] | None:
    """Returns the source's tokens, in the order of their ids. None if nothing names them."""
    if isinstance(given, str):
        given = given.split() if " " in given.strip() else list(given)
    tokens, size = list(given or found.tokens or ()), found.vocabulary_size
    if not tokens:
        return None
    if len(tokens) > size or (given and len(tokens) < size) or len(set(tokens)) < len(tokens):
        origin = "--vocabulary" if given else "its tokenizer"
        raise found.refusal(
            f"its vocabulary has {size:,} tokens, and {origin} "
            f"names {len(set(tokens)):,} different ones in {len(tokens):,} places"
        )
    tokens += [f"<{index}>" for index in range(len(tokens), size)]
    return [_BLANKS.get(x, x) for x in tokens]


def as_symbols(found: Found, names: list[str], text_format: Format) -> list[str]:
    """Returns the names, with the format's own for its end token. The format may lack some."""
    if END in text_format.ids:
        stated = [names[x] for x in found.ends if x in range(len(names))]
        fitting = [x for x in (*stated, "<newline>") if x not in text_format.ids]
        end = next((x for x in (text_format.written(END), *fitting) if x in names), None)
        names = [END if x == end else x for x in names]
    if lacking := [text_format.written(x) for x in text_format.vocabulary if x not in names]:
        raise found.refusal(
            f"its vocabulary lacks {quoted(' '.join(lacking))}, which the format writes. Set a "
            "format that fits, such as a template"
        )
    if len(names) - len(text_format.vocabulary) > _MAX_SPARE:
        way = (
            "Use it as pretrained.name"
            if isinstance(found, FoundGpt2)
            else "Serve it at endpoint.url"
        )
        raise found.refusal(f"its tokens are subwords, and import needs one for each symbol. {way}")
    # format.spare_tokens cannot hold a name that has a space.
    return [
        x if x in text_format.ids or x.split() == [x] else f"<{i}>" for i, x in enumerate(names)
    ]
