"""Reads the TPU compiler's estimates from the text of a compiled program."""

import re

_COMPUTATION = re.compile(r"^(?:ENTRY )?%?([\w.-]+) .*\{\n((?:[ }].+\n|\n)*?)\}$", re.MULTILINE)
_CYCLES = re.compile(r'"estimated_cycles":"(\d+)"')
_TRIPS = re.compile(r'"known_trip_count":\{"n":"(\d+)"')
_BODY = re.compile(r"\bbody=%?([\w.-]+)")
_BRANCHES = re.compile(
    r"(?:branch_computations=\{|_computation=| call\(.*to_apply=)([%\w.-]+(?:, %[\w.-]+)*)"
)


def cycles_of_a_trip(text: str) -> int | None:
    """Of the costliest loop whose length is decided at run time: a training step, or a token.

    Loops of a known length inside it count in full, and a conditional as its costliest branch.
    None if the text has no estimates.
    """
    computations = dict(_COMPUTATION.findall(text))

    def cycles(name: str) -> int:
        return sum(map(of_line, computations[name].splitlines()))

    def of_line(line: str) -> int:
        if body := _BODY.search(line):
            return cycles(body[1]) * int(trips[1]) if (trips := _TRIPS.search(line)) else 0
        names = re.findall(r"[\w.-]+", " ".join(_BRANCHES.findall(line)))
        return max(map(cycles, names)) if names else sum(map(int, _CYCLES.findall(line)))

    open_ended = (_BODY.search(line) for line in text.splitlines() if not _TRIPS.search(line))
    return max((cycles(body[1]) for body in open_ended if body), default=0) or None
