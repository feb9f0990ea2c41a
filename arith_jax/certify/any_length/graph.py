"""A format's automaton on token ids, with numbered states and the shortest ways in and out."""

import collections
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from arith_jax.errors import InputError
from arith_jax.formats.automaton import Automaton, Step

Ids = tuple[int, ...]
BEFORE, AFTER = 0, 1
"""The states around a text. Each has an empty move to itself, so a view may overhang the text."""
_MAX_MOVES = 100_000


class Move(NamedTuple):
    """An edge: one column, or else one token."""

    given: Ids
    written: Ids
    to: int
    steps: tuple[Step, ...] = ()
    """The automaton's step, on the first move that it makes."""


class _Within(NamedTuple):
    """A state part of the way through a step."""

    rest: Step
    after: Hashable


class Graph:
    """Numbers an automaton's states. `moves[state]` are those out of a state."""

    def __init__(self, automaton: Automaton, ids: Mapping[str, int]) -> None:
        self.automaton = automaton
        states: list[Hashable] = [automaton.start, None]
        numbers = {state: number for number, state in enumerate(states)}
        self.moves: list[list[Move]] = []
        count = 0
        for number, state in enumerate(states):  # The list grows as states are found.
            self.moves.append([Move((), (), number)] if number in (BEFORE, AFTER) else [])
            for step, after, steps in _moves_from(automaton, state):
                if numbers.setdefault(after, len(states)) == len(states):
                    states.append(after)
                given, written = (tuple(ids[symbol] for symbol in part) for part in step)
                self.moves[number].append(Move(given, written, numbers[after], steps))
                if (count := count + 1) > _MAX_MOVES:
                    raise InputError(
                        f"This run cannot be certified: its automaton has over {_MAX_MOVES:,} "
                        "edges. Use a smaller base, or fewer operands."
                    )
        self.way_in, self.way_out = self._shortest(BEFORE), self._shortest(AFTER)

    def _shortest(self, end: int) -> dict[int, tuple[Move, ...]]:
        """Returns for each state the fewest moves from `BEFORE` to it, or from it to `AFTER`."""
        neighbours = collections.defaultdict(list)
        for state, moves in enumerate(self.moves):
            for move in moves:
                near, far = (state, move.to) if end == BEFORE else (move.to, state)
                neighbours[near].append((far, move))
        ways: dict[int, tuple[Move, ...]] = {end: ()}
        for near in (queue := [end]):
            for far, move in neighbours[near]:
                if far not in ways:
                    ways[far] = (*ways[near], move) if end == BEFORE else (move, *ways[near])
                    queue.append(far)
        return ways


def _moves_from(
    automaton: Automaton, state: Hashable
) -> Iterator[tuple[Step, Hashable, tuple[Step, ...]]]:
    if isinstance(state, _Within):
        yield *_first_token(*state), ()
    elif state is not None:
        for step, after in automaton.edges(state):
            yield *((step, after) if automaton.by_column else _first_token(step, after)), (step,)


def _first_token(step: Step, after: Hashable) -> tuple[Step, Hashable]:
    given, written = step
    if given:
        first, rest = Step(given[:1]), Step(given[1:], written)
    else:
        first, rest = Step((), written[:1]), Step((), written[1:])
    return first, _Within(rest, after) if any(rest) else after
