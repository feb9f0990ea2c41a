"""A rollout, as lines of text."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from arith_jax.errors import printable

_CELLS_BESIDE_HEAD = 6
_OUTPUT_CELLS = 12


def describe_trace(trace: dict[str, Any]) -> str:
    departure, steps = trace["departure"], trace["steps"]
    rows = list(_tape_rows(trace) if trace["tapes"] else _turn_rows(trace))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [trace["prompt"]]
    for row in rows:
        cells = [row[0].rjust(widths[0]), *map(str.ljust, row[1:], widths[1:])]
        lines.append("  ".join(cells).rstrip())
        if departure and row[0] == str(departure["step"]):
            lines[-1] += f"  <-- leaves the reference, which has {departure['expected']}"
    if departure and departure["step"] > len(steps):
        lines.append(f"It stops here, where the reference has {departure['expected']}.")
    elif not departure:
        lines.append("Every step is the reference's.")
    return "\n".join(map(printable, lines))


def _tape_rows(trace: dict[str, Any]) -> Iterator[list[str]]:
    carries = any("carry" in step for step in trace["steps"])
    yield ["step", "writer", "token", "tapes, [head]", *["carry"] * carries, "output tape"]
    width, stored = max(map(len, trace["tapes"])), list[str]()
    for number, step in enumerate(trace["steps"], 1):
        if step["stored"] is not None:
            cell = step.get("cell", len(stored))
            stored[cell : cell + 1] = [step["stored"]]
        heads = step["head"], step.get("second_head", step["head"])
        tapes = " | ".join(map(_around, trace["tapes"], [width] * 2, heads))
        output = "... " * (len(stored) > _OUTPUT_CELLS) + " ".join(stored[-_OUTPUT_CELLS:])
        carry = [str(step["carry"])] if carries else []
        yield [str(number), step["writer"], step["token"], tapes, *carry, output]


def _around(tape: Sequence[str], width: int, head: int) -> str:
    """Draws the tape with its head in brackets. The head counts leftwards from the last cell."""
    left = min(max(width + 1, head), head + _CELLS_BESIDE_HEAD)
    right = max(min(-1, head), head - _CELLS_BESIDE_HEAD)
    cells = (
        (f"[{symbol}]" if place == head else f" {symbol} ")
        for place in range(left, right - 1, -1)
        for symbol in [tape[-1 - place] if 0 <= place < len(tape) else "_"]
    )
    return "..." * (left < width) + "".join(cells) + "..." * (right > -1)


def _turn_rows(trace: dict[str, Any]) -> Iterator[list[str]]:
    """Yields a row for each turn, and a new one from the first step that leaves the reference."""
    first_wrong = trace["departure"]["step"] if trace["departure"] else 0
    yield ["step", "writer", "tokens"]
    numbered = enumerate(trace["steps"], 1)
    for (writer, _), turn in itertools.groupby(
        numbered, lambda pair: (pair[1]["writer"], pair[0] >= first_wrong)
    ):
        numbers, steps = zip(*turn, strict=True)
        yield [str(numbers[0]), writer, " ".join(step["token"] for step in steps)]
