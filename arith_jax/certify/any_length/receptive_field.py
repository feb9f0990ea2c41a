"""What a model can see when it chooses a token, and why other models cannot be certified."""

import abc
from collections.abc import Iterator
from typing import NamedTuple

from arith_jax.certify.any_length.graph import AFTER, BEFORE, Graph, Ids, Move
from arith_jax.certify.coverage import refusal_of_model
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.formats.automaton import Step

_BY_DISTANCE = "none", "alibi", "rope", "t5", "deberta"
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


def receptive_field_of(experiment: Experiment) -> ReceptiveField:
    if reason := refusal_of_model(experiment) or _refusal(experiment):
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
    if model.qk_norm or shape.heads * shape.head_width != shape.width:
        return "the bounds cover neither model.qk_norm nor heads that do not add up to the width"
    if model.position == "column":
        if shape.depth > 1 or shape.window:
            return "a `column` model must have one layer, no loops and no window"
    elif model.position not in _BY_DISTANCE:
        cause = "what it sees depends on where it is in the text"
        if model.position == "hard_alibi":
            cause = "some scores are infinite, and the allowance for rounding needs finite ones"
        return (
            f"with the scheme {model.position}, {cause}. "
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
