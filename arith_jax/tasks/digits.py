"""Whole numbers as sequences of digits, in any base."""

import decimal
import functools
from collections.abc import Iterable

from arith_jax.tasks.base import Symbols

MINUS = "-"
NUMBER = r"[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+"
"""A whole decimal number, with or without commas between its thousands."""
_ONE_CHARACTER = "0123456789abcdef"
_LONGEST_INT_TEXT = 640
"""Python may refuse to read more digits as an `int`. `Decimal` takes any number, but is slower."""


@functools.cache
def digits_in(base: int) -> Symbols:
    """Returns the digits of a base. Above 16, each digit is written as a decimal number."""
    return tuple(_ONE_CHARACTER[:base] if base <= len(_ONE_CHARACTER) else map(str, range(base)))


def number(digits: Iterable[str]) -> Symbols:
    """Drops leading zeros."""
    digits = tuple(digits)
    for index, digit in enumerate(digits):
        if digit != "0":
            return digits[index:]
    return ("0",)


def zero_padded(digits: Symbols, width: int) -> Symbols:
    """Pads a number with zeros. A minus sign stays in front, and counts as a place."""
    zeros = ("0",) * (width - len(digits))
    return (MINUS, *zeros, *digits[1:]) if digits[0] == MINUS else zeros + digits


def value_of(digits: Symbols, base: int) -> int:
    if digits[0] == MINUS:
        return -value_of(digits[1:], base)
    if base == 10:
        text = "".join(digits)
        return int(text if len(text) <= _LONGEST_INT_TEXT else decimal.Decimal(text))
    value, radix = 0, 16 if base <= len(_ONE_CHARACTER) else 10
    for digit in digits:
        value = value * base + int(digit, radix)
    return value


def digits_of(value: int, base: int) -> Symbols:
    if base == 10:
        return tuple(str(value if abs(value) < 2**63 else decimal.Decimal(value)))
    digits, rest = [], abs(value)
    while rest:
        rest, digit = divmod(rest, base)
        digits.append(digits_in(base)[digit])
    return (MINUS,) * (value < 0) + number(digits[::-1])
