"""The set of all views, as the smallest automaton that reads them from the last slot back.

That form counts 10¹⁴ views as quickly as ten, and falls apart into Cartesian products. Starting at
the query keeps those large, since views with different queries have little in common.
"""

import collections
import dataclasses
import functools
import math
import time
from collections.abc import Iterator

import numpy as np

from arith_jax.certify.any_length.graph import Ids
from arith_jax.certify.any_length.receptive_field import Place, ReceptiveField
from arith_jax.types import NO_TOKEN

Product = tuple[np.ndarray, ...]
"""For each slot, its choices by its rows. The product holds every combination of choices."""


@dataclasses.dataclass(eq=False)
class _Node:
    """Holds all the ways to fill the slots that come earlier."""

    branches: list[tuple[tuple[Ids, ...], "_Node"]]
    count: int


class Views:
    """Holds the set of all views.

    As an array, a view has a few rows for each slot. The last row is the right token.
    """

    def __init__(self, field: ReceptiveField, deadline: float = math.inf) -> None:
        """Raises `TimeoutError` once `time.monotonic()` has passed the deadline."""
        self._deadline = deadline
        self._widths = [1] * (len(field.positions) + 1)
        self._before: list[dict[Place, list[tuple[Ids, Place]]]] = []
        """For each slot, and each place after it: the fillings and places that lead there."""
        places = set(map(Place, range(len(field.graph.moves))))
        for slot in range(len(self._widths)):
            self._before.append(collections.defaultdict(list))
            before = self._before[slot]
            for place in places:
                for tokens, after, _ in field.fillings(slot, place):
                    before[after].append((tokens, place))
            places = set(before)
        self._read = functools.cache(self._node)
        self._choices = functools.cache(self._padded)
        self._nodes: dict[frozenset[tuple[tuple[Ids, ...], _Node]], _Node] = {}
        self._end = _Node([], 1)
        self._root = self._read(len(self._widths) - 1, frozenset(places))
        self.count = self._root.count
        self.slots_L = np.repeat(np.arange(len(field.positions)), self._widths[:-1])
        """The slot of each row that the model reads."""
        self.positions_L = np.array(field.positions, np.int32)[self.slots_L]

    def products(self) -> Iterator[Product]:
        """Yields products that hold all views.

        No two share a view, and the order is the same on every call.
        """

        def from_node(slot: int, node: _Node) -> Iterator[Product]:
            if node is self._end:
                yield ()
            for fillings, child in node.branches:
                choices = self._choices(slot, fillings)
                yield from ((*rest, choices) for rest in from_node(slot - 1, child))

        return from_node(len(self._widths) - 1, self._root)

    def sample(self, rng: np.random.RandomState, count: int) -> np.ndarray:
        """Draws views.

        Each branch is as likely as its neighbours, so the rare views at a text's ends occur.
        """
        slots = [np.zeros((count, width), np.int32) for width in self._widths]
        waiting = {self._root: [np.arange(count)]}
        for slot in reversed(range(len(slots))):
            reached = collections.defaultdict(list)
            for node, parts in waiting.items():
                picks = rng.randint(len(node.branches), size=len(here := np.concatenate(parts)))
                for pick in np.unique(picks):
                    (fillings, child), chosen = node.branches[pick], here[picks == pick]
                    drawn = rng.randint(len(fillings), size=len(chosen))
                    slots[slot][chosen] = self._choices(slot, fillings)[drawn]
                    reached[child].append(chosen)
            waiting = reached
        return np.unique(np.hstack(slots), axis=0)

    def slots_of(self, view: np.ndarray) -> tuple[Ids, ...]:
        parts = np.split(view, np.cumsum(self._widths)[:-1])
        return tuple(tuple(part[part != NO_TOKEN].tolist()) for part in parts)

    def row_of(self, view: tuple[Ids, ...]) -> np.ndarray:
        """Returns a view as an array. This is the inverse of `slots_of`."""
        return np.concatenate([self._padded(slot, (x,))[0] for slot, x in enumerate(view)])

    def __contains__(self, view: tuple[Ids, ...]) -> bool:
        nodes = [self._root]
        for tokens in view[::-1]:
            nodes = [child for x in nodes for fillings, child in x.branches if tokens in fillings]
        return self._end in nodes

    def _node(self, slot: int, places: frozenset[Place]) -> _Node:
        """Returns the node for these places, by subset construction. Equal nodes become one."""
        if slot < 0:
            return self._end
        if time.monotonic() > self._deadline:
            raise TimeoutError
        reached = collections.defaultdict(set)
        for place in places:
            for tokens, earlier in self._before[slot][place]:
                reached[tokens].add(earlier)
        by_child = collections.defaultdict(list)
        for tokens in sorted(reached):
            by_child[self._read(slot - 1, frozenset(reached[tokens]))].append(tokens)
            self._widths[slot] = max(self._widths[slot], len(tokens))
        branches = [(tuple(fillings), child) for child, fillings in by_child.items()]
        count = sum(len(fillings) * child.count for fillings, child in branches)
        return self._nodes.setdefault(frozenset(branches), _Node(branches, count))

    def _padded(self, slot: int, fillings: tuple[Ids, ...]) -> np.ndarray:
        width = self._widths[slot]
        return np.array([x + (NO_TOKEN,) * (width - len(x)) for x in fillings], np.int32)


def size_of(product: Product) -> int:
    return math.prod(map(len, product))


def views_at(product: Product, choices_SxN: np.ndarray) -> np.ndarray:
    return np.hstack([slot[chosen] for slot, chosen in zip(product, choices_SxN, strict=True)])


def all_views(product: Product) -> np.ndarray:
    return views_at(product, np.indices([len(slot) for slot in product]).reshape(len(product), -1))


def split(product: Product, most: int) -> Iterator[Product]:
    """Splits a product into products of at most this size. The last slots are cut first."""
    if (size := size_of(product)) <= most:
        yield product
        return
    slot = max(index for index, choices in enumerate(product) if len(choices) > 1)
    for part in np.array_split(product[slot], min(len(product[slot]), -(-size // most))):
        yield from split((*product[:slot], part, *product[slot + 1 :]), most)
