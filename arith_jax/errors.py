"""The exception that stands for a user's mistake, and helpers for its messages."""

import difflib
import importlib.util
import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")
# What the field also calls our names. By spelling alone, `nope` would suggest `rope`.
_OTHER_NAMES = {
    "none": "nope nopos nopositions identity",
    "absolute": "ape learned learnedabsolute gpt2",
    "sinusoidal": "sin sine sincos sinusoid",
    "rope": "rotary roformer",
    "t5": "rpe relative t5bias t5relative relativebias",
    "coupled": "coupling positioncoupling",
    "randomized": "random randomised",
    "deberta": "disentangled",
    "add": "addition sum plus",
    "subtract": "subtraction sub minus",
    "multiply": "multiplication mul mult times",
    "modular": "mod modadd modularaddition",
    "fine_steps": "scratchpad cot chainofthought",
    "layer": "layernorm ln",
    "rms": "rmsnorm",
    "before": "pre prenorm preln",
    "after": "post postnorm postln",
    "both": "sandwich",
    "bfloat16": "bf16",
    "float32": "fp32 f32",
    "adamw": "adam",
    "encoder_decoder": "seq2seq encdec",
    "steps": "maxiters maxsteps numsteps trainsteps iterations",
    "model.layers": "nlayer nlayers numlayers depth modelnlayer modelnumlayers modeldepth",
    "model.heads": "nhead nheads numheads modelnhead modelnumheads",
    "model.width": "nembd dmodel hiddensize modelnembd modeldmodel modelhiddensize",
    "model.context": "blocksize npositions modelblocksize",
    "optimizer.learning_rate": "lr optimizerlr",
    "optimizer.weight_decay": "wd optimizerwd",
}


class InputError(ValueError):
    """Reports bad input, such as an unknown config key or a problem that cannot be read.

    The message names the cause. `InputError` is a subclass of `ValueError`. The command line prints
    the message without a traceback.

    Example:
        >>> try:
        ...     run.ask("349 and 705")
        ... except arith_jax.InputError as error:
        ...     message = str(error)  # "Cannot read '349 and 705' as a problem of this task..."
    """


class DivergedError(InputError):
    """Reports that a run's loss or weights are no longer finite."""


class IdleKeyError(InputError):
    """Reports a config key that no piece of the config takes. Other settings of a sweep may."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


def cause_of(error: Exception) -> str:
    """Returns an error as one message. Any but an `InputError` is named by its type too."""
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Returns the error for a name that does not exist, suggesting the nearest one that does."""
    names = sorted(known)
    same_ending = [other for other in names if other.endswith(f".{name}")]
    plain = re.sub(r"[\W_]", "", name.casefold())
    meant = [x for x in names if plain in (x.replace("_", ""), *_OTHER_NAMES.get(x, "").split())]
    respelled = [x for x in names if _is_respelling(name, x)]
    nearest = meant or same_ending or difflib.get_close_matches(name, respelled, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {kind} {name!r}. {hint}")


def _is_respelling(name: str, other: str) -> bool:
    """Tells whether two names have the same words, but for slips. `rope_base` is not `base`."""
    ours, theirs = (re.findall(r"[^\W_]+", x.casefold()) for x in (name, other))
    if len(ours) != len(theirs):  # A separator may have been left out, or mistyped.
        return difflib.SequenceMatcher(None, "".join(ours), "".join(theirs)).ratio() >= 0.9
    return all(
        x.startswith(y) or y.startswith(x) or difflib.SequenceMatcher(None, x, y).ratio() >= 0.6
        for x, y in zip(ours, theirs, strict=True)
    )


def look_up(kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise InputError(f"{purpose} needs {missing[0]}: pip install 'arith_jax[{extra}]'.")


def printable(text: str) -> str:
    """Escapes whatever a terminal would act on, in a model's or a server's words."""
    return (
        text
        if text.isprintable()
        else "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)
    )


def quoted(text: str, limit: int = 40) -> str:
    """Returns a user's text, escaped and cut short enough for a one-line message."""
    return repr(text if len(text) <= limit else f"{text[:limit]}...")
