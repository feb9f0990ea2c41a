"""Names the way in which an output is wrong."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from arith_jax.formats.base import Format, without_end
from arith_jax.formats.markers import Marked
from arith_jax.inference.completion import Completion
from arith_jax.tasks.base import Problem, Symbols

KINDS = (
    "not_finite",
    "out_of_positions",
    "out_of_tokens",
    "illegal_action",
    "malformed_call",
    "unknown_reference",
    "other_working",
    "malformed",
    "wrong_digit",
    "skipped_run",
    "over_repeated_run",
    "early_stop",
    "sublist",
    "other",
)
"""The kinds of mistake. A wrong output gets the first kind that applies to it."""
_LENGTHS_WITH_EXAMPLES = 50


def kind_of_mistake(text_format: Format, done: Completion) -> str:
    if done.cut_off:
        return done.cut_off
    if _has_other_working(text_format, done):
        return "other_working"
    symbols = {*text_format.task.symbols, *text_format.task.answer_symbols}
    written, wanted = (
        tuple(x for x in text if x in symbols) for text in (done.scored, done.wanted)
    )
    # With the right items, the fault lies in a marker or a separator.
    return "malformed" if done.answer is None or written == wanted else compare(written, wanted)


def _has_other_working(text_format: Format, done: Completion) -> bool:
    """Tells whether a wrong output has the right answer, and differs only in its written steps.

    Markers are part of the answer, so an output with a wrong marker does not qualify.
    """
    if done.answer is None or isinstance(text_format, Marked) or text_format.environment.has_tape:
        return False
    return done.answer == text_format.parse(done.wanted)


def how_scored(text_format: Format, problem: Problem) -> str:
    """Returns a message that says what an output must equal to count as correct.

    `problem` serves as a sample, to find out whether the format scores its written steps.
    """
    worked, wanted = without_end(text_format.worked(problem)), text_format.outline(problem).wanted
    if text_format.environment.has_tape:
        return "Scoring: the environment's output tape must hold the answer. The actions are free."
    if wanted != worked:
        return (
            "Scoring: only the format's `answer_part` of an output must match, token for token. "
            "The working is not scored."
        )
    advice = " If it has working that should not be scored, define `answer_part` in the format."
    is_users = ":" in text_format.options.name
    return "Scoring: the whole output must match, token for token." + advice * is_users


def compare(written: Symbols, wanted: Symbols) -> str:
    """Returns the kind of mistake that turns the `wanted` symbols into the `written` ones.

    The two sequences must differ, and both must be in the order in which the model writes.
    """
    if len(written) == len(wanted):
        return "wrong_digit"
    if _without_repeats(written) == _without_repeats(wanted):
        return "skipped_run" if len(written) < len(wanted) else "over_repeated_run"
    if written == wanted[: len(written)]:
        return "early_stop"
    remaining = iter(wanted)
    return "sublist" if all(item in remaining for item in written) else "other"


def shortest_examples(cells: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, str]]:
    """Returns an example of each kind of mistake, from the shortest cell that has one."""
    longest_first = sorted(cells, key=lambda cell: -cell["length"])
    return {x["kind"]: x for cell in longest_first for x in cell["error_examples"]}


def thin_out_examples(cells: Sequence[dict[str, Any]]) -> None:
    """Removes repetitive `error_examples` from the cells of long problems, in place.

    The cells of the `_LENGTHS_WITH_EXAMPLES` shortest lengths keep all their examples. Any other
    cell keeps only examples of the kinds of mistake that no cell before it, in order of length,
    has. Otherwise the examples of a test on 1,000 lengths would take tens of megabytes.
    """
    ample, shown = set(sorted({x["length"] for x in cells})[:_LENGTHS_WITH_EXAMPLES]), set[str]()
    for cell in sorted(cells, key=lambda x: x["length"]):
        if cell["length"] not in ample:
            cell["error_examples"] = [x for x in cell["error_examples"] if x["kind"] not in shown]
        shown.update(cell["errors"])


def _without_repeats(items: Symbols) -> list[str]:
    return [item for item, _ in itertools.groupby(items)]
