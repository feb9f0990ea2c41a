"""What a model can see when it chooses a token, and why other models cannot be certified."""

import abc
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arith_jax.certify.any_length.graph import AFTER, BEFORE, Graph, Ids, Move
from arith_jax.certify.coverage import refusal_of_model
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.formats.automaton import Step
from arith_jax.tasks.base import Problem
from arith_jax.types import NO_TOKEN

_BY_DISTANCE = "none", "alibi", "hard_alibi", "rope", "t5", "deberta"
_MAX_TOKENS = 64


class Place(NamedTuple):
    """Records how far a view has been read."""

    state: int
    pending: Ids = ()
    """The query and the right token, where they are known before their slots."""


class ReceptiveField(abc.ABC):
    """Cuts views from an automaton's paths.

    A view is a row of slots, each of which holds some tokens. The last two are the query, which is
    the newest token that the model has read, and the token that it must write next.
    """

    positions: tuple[int, ...]
    """The position id of each slot that the model reads."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @abc.abstractmethod
    def fillings(self, slot: int, place: Place) -> Iterator[tuple[Ids, Place, Move | None]]:
        """Yields what the slot may hold, where that leads, and by which move."""

    @abc.abstractmethod
    def view_at(self, tokens: Ids, ids: Ids, place: int) -> tuple[Ids, ...]:
        """Returns the view in which the model writes a text's token, given the position ids."""

    def views_along(self, experiment: Experiment, problem: Problem) -> list[tuple[Ids, ...]]:
        """Returns the view for each token that the model writes in a problem's true text."""
        (prompt,), (targets,), (is_written,), *_ = experiment.codec.encode([problem])
        text = np.concatenate([prompt, targets])
        ids = experiment.model().position_ids(prompt[:, None], text[:, None])
        real, before = text != NO_TOKEN, (prompt != NO_TOKEN).sum()
        tokens, own = (tuple(np.ravel(x)[real].tolist()) for x in (text, ids))
        return [self.view_at(tokens, own, before + x) for x in np.flatnonzero(is_written)]

    def path_through(self, view: tuple[Ids, ...]) -> list[Step]:
        """Returns the shortest whole path that has this view."""
        paths = {Place(state): way for state, way in self.graph.way_in.items()}
        for slot, tokens in enumerate(view):
            reached: dict[Place, tuple[Move, ...]] = {}
            for place, path in sorted(paths.items(), key=lambda item: len(item[1])):
                for filling, after, move in self.fillings(slot, place):
                    if filling == tokens:
                        reached.setdefault(after, (*path, move) if move else path)
            paths = reached
        whole = (path + self.graph.way_out[place.state] for place, path in paths.items())
        return [step for move in min(whole, key=len) for step in move.steps]


class WindowField(ReceptiveField):
    """Covers the last tokens of the text, one to a slot."""

    def __init__(self, graph: Graph, tokens: int) -> None:
        super().__init__(graph)
        self.positions = tuple(range(tokens))

    def fillings(self, slot: int, place: Place) -> Iterator[tuple[Ids, Place, Move | None]]:
        for move in self.graph.moves[place.state]:
            if move.written or slot < len(self.positions):
                yield move.given + move.written, Place(move.to), move

    def view_at(self, tokens: Ids, ids: Ids, place: int) -> tuple[Ids, ...]:
        seen = range(place - len(self.positions), place + 1)
        return tuple((tokens[x],) if x >= 0 else () for x in seen)


class ColumnField(ReceptiveField):
    """Covers five columns around the query's own, as far as they have been written."""

    positions = 2, 3, 4, 5, 6, 4

    def fillings(self, slot: int, place: Place) -> Iterator[tuple[Ids, Place, Move | None]]:
        state, pending = place
        if slot >= 5:
            yield pending[:1], Place(state, pending[1:]), None
            return
        for move in self.graph.moves[state]:
            given, written, to, _ = move
            if slot == 0 and state == BEFORE:  # The scheme shows the first token only to the signs.
                yield (), Place(to), move
            elif slot < 2:
                yield given + written, Place(to), move
            elif slot > 2:
                yield given, Place(to, (pending + written)[:2]), move
            elif to != AFTER:
                for query in range(len(written)):
                    yield given + written[:query], Place(to, written[query : query + 2]), move

    def view_at(self, tokens: Ids, ids: Ids, place: int) -> tuple[Ids, ...]:
        own, earlier = ids[place - 1], list(zip(tokens[: place - 1], ids, strict=False))
        columns = (
            tuple(token for token, at in earlier if at == column and (column or own < 2))
            for column in range(own - 2, own + 3)
        )
        return *columns, (tokens[place - 1],), (tokens[place],)


def receptive_field_of(experiment: Experiment) -> ReceptiveField:
    if reason := refusal_of_model(experiment.config) or _refusal(experiment):
        raise InputError(f"This run cannot be certified: {reason}.")
    automaton = experiment.format.automaton
    assert automaton is not None
    graph = Graph(automaton, experiment.format.ids)
    return ColumnField(graph) if automaton.by_column else WindowField(graph, _seen(experiment))


def _seen(experiment: Experiment) -> int:
    """Counts the tokens in the receptive field. Each block looks less than a window back."""
    return experiment.shape.depth * (experiment.shape.window - 1) + 1


def _refusal(experiment: Experiment) -> str | None:
    config, shape, automaton = experiment.config, experiment.shape, experiment.format.automaton
    model = config.model
    if model.position == "column":
        if shape.depth > 1 or shape.window:
            return "a `column` model must have one layer, no loops and no window"
    elif model.position not in _BY_DISTANCE:
        return (
            f"with the scheme {model.position}, what it sees depends on where it is in the text. "
            f"Covered are `column`, and with a window {', '.join(_BY_DISTANCE)}"
        )
    elif not shape.window:
        return "without a model.window it sees the whole text, so its views have no bound"
    elif _seen(experiment) > _MAX_TOKENS:
        return f"its windows reach {_seen(experiment):,} tokens, and the limit is {_MAX_TOKENS}"
    if automaton is None or automaton.by_column != (model.position == "column"):
        markers = " with markers" * (config.format.markers != "none")
        return (
            f"the {config.format.name} format{markers} has no automaton for {config.task} under "
            f"{model.position}. The tutors have one, and under `column` so do `aligned` sums and "
            "`plain` copy and reverse"
        )
    return None
