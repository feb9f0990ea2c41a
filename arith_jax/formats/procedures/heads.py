"""What a head can show as it moves up a number from its units, as a small automaton."""

import enum
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from arith_jax.envs.open_tutor import BLANK
from arith_jax.tasks.base import DIGITS, Symbols
from arith_jax.tasks.digits import number


class Ending(NamedTuple):
    """An operand's last symbol, and whether it is the only one."""

    symbol: str
    alone: bool


class Ahead(enum.Enum):
    """Holds what a head may find next."""

    UNITS = enum.auto()
    DIGIT = enum.auto()
    DIGIT_OR_BLANK = enum.auto()
    BLANK = enum.auto()


def shown(ahead: Ahead | Ending) -> Iterator[tuple[str, Ahead]]:
    """Yields each symbol that may come, and what lies ahead after it."""
    if isinstance(ahead, Ending):
        yield ahead.symbol, Ahead.BLANK if ahead.alone else Ahead.DIGIT
        return
    if ahead in (Ahead.DIGIT_OR_BLANK, Ahead.BLANK):
        yield BLANK, Ahead.BLANK
    if ahead is not Ahead.BLANK:
        for digit in DIGITS:
            may_lead = digit != "0" or ahead is Ahead.UNITS
            yield digit, Ahead.DIGIT_OR_BLANK if may_lead else Ahead.DIGIT


def number_shown(symbols: Iterable[str]) -> Symbols:
    return number([x for x in symbols if x != BLANK][::-1])
