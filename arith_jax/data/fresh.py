"""New problems for every step, none of which is held out."""

import functools
from collections.abc import Callable, Set

import numpy as np

from arith_jax.data.encoding import Codec, Examples, joined
from arith_jax.data.space import Rng, Space
from arith_jax.errors import InputError
from arith_jax.formats.base import Slots
from arith_jax.tasks.base import Problem
from arith_jax.tasks.digits import MINUS
from arith_jax.tasks.numeric import NumericTask

Source = Callable[[Rng, int, int], Examples]
"""Gives this many examples, with operands of at most this length."""
_MAX_REDRAWS = 2_000


def fresh_source(space: Space, codec: Codec, held_out: Set[Problem]) -> Source:
    """Returns a source of fresh examples, as whole arrays where the task and format allow it."""
    task = space.task
    as_arrays = isinstance(task, NumericTask) and task.draws_any_digits
    if as_arrays and type(codec) is Codec and codec.format.slots(1):
        return _Arrays(space, codec, held_out)
    return functools.partial(_one_by_one, space, codec, held_out)


def _all_held_out(longest: int) -> InputError:
    return InputError(
        f"Nearly every problem up to length {longest} is in the test split, so data.fresh finds no "
        "other. Lower data.test_size."
    )


def _one_by_one(
    space: Space, codec: Codec, held_out: Set[Problem], rng: Rng, count: int, longest: int
) -> Examples:
    draw = (space.up_to(longest) if longest < space.options.digits else space).stream(rng)

    def unseen() -> Problem:
        for _ in range(_MAX_REDRAWS):
            if (problem := draw()) not in held_out:
                return problem
        raise _all_held_out(longest)

    return codec.encode([unseen() for _ in range(count)])


class _Arrays:
    """Draws what `Space.in_range` draws, as digits: problems by operands by places, units first."""

    task: NumericTask

    def __init__(self, space: Space, codec: Codec, held_out: Set[Problem]) -> None:
        assert isinstance(space.task, NumericTask)
        self._space, self.task, self._format = space, space.task, codec.format
        self._held_out = {tuple(map(self.task.value, x.operands)) for x in held_out}

    def __call__(self, rng: Rng, count: int, longest: int) -> Examples:
        width = longest if longest < self._space.options.digits else max(self._space.widths)
        # Longer numbers are Python's own, in arrays of objects.
        kind = np.int64 if self.task.fits_int64(width) else object
        powers_W = np.array([self.task.base**power for power in range(width)], kind)
        digits_NxKxW = np.zeros((count, self.task.operand_count, width), np.int64)
        values_NxK, pending = digits_NxKxW[..., 0].astype(kind), np.arange(count)
        for _ in range(_MAX_REDRAWS):
            digits_NxKxW[pending] = drawn = self._digits(rng, len(pending), width)
            values_NxK[pending] = values = drawn.astype(kind) @ powers_W
            unwanted = np.array([tuple(x) in self._held_out for x in values.tolist()])
            if self._space.lengths:
                unwanted |= ~np.isin(_lengths(drawn), self._space.lengths).all(axis=1)
            if not len(pending := pending[unwanted]):
                return self._render(digits_NxKxW, self.task.apply(*values_NxK.T))
        raise _all_held_out(longest)

    def _digits(self, rng: Rng, count: int, width: int) -> np.ndarray:
        space, options, base = self._space, self._space.options, self.task.base
        shape, places_W = (count, self.task.operand_count, width), np.arange(width)
        if options.sampling == "uniform":
            digits = rng.randint(base, size=shape)
            digits[..., list(space.zeros)] = 0
            return (
                digits * (places_W < np.array(space.widths)[:, None]) if space.narrowed else digits
            )
        lengths = rng.randint(1, width + 1, (*shape[:2], 1))
        changes = rng.random_sample(shape) >= self.task.repeat_chance(options.alpha)
        moves = rng.randint(1, base, shape) * changes * (places_W < lengths)
        moves = np.where(places_W == lengths - 1, rng.randint(np.sign(lengths - 1), base), moves)
        digits = moves[..., ::-1].cumsum(axis=-1)[..., ::-1] % base
        if chained := np.flatnonzero(rng.random_sample(count) < options.carry_share).tolist():
            uniform = rng.randint(base, size=(len(chained), *shape[1:]))
            digits[chained] = self.task.carry_chains(
                rng, uniform, lengths[chained].max(axis=(1, 2))
            )
        return digits

    def _render(self, digits_NxKxW: np.ndarray, answers_N: np.ndarray) -> Examples:
        lengths_N = _lengths(digits_NxKxW).max(axis=1)
        rows = [np.flatnonzero(lengths_N == length) for length in np.unique(lengths_N)]
        parts = [self._filled(int(lengths_N[x[0]]), digits_NxKxW[x], answers_N[x]) for x in rows]
        order = np.argsort(np.concatenate(rows))
        return Examples(*(array[order] for array in joined(parts)))

    def _filled(self, length: int, digits_NxKxW: np.ndarray, answers_N: np.ndarray) -> Examples:
        (count, operands, width), ids = digits_NxKxW.shape, self._format.ids
        prompt, target = self._format.slots(length) or ([], [])
        places, rest = sum(isinstance(slot, tuple) for slot in target), abs(answers_N)
        answer_WxN = np.zeros((places, count), np.int32)
        for power in range(places):
            answer_WxN[power], rest = rest % self.task.base, rest // self.task.base
        negative_N = answers_N < 0
        has_room_N = (answer_WxN[-1] == 0) & self.task.signed
        if rest.any() or (negative_N & ~has_room_N).any():
            raise InputError("An answer does not fit. Set the task's `answer_digits` or `signed`.")
        answer_WxN[-1, negative_N] = ids.get(MINUS, 0)

        def filled(slots: Slots) -> np.ndarray:
            tokens = np.zeros((count, len(slots)), np.int32)  # A digit's id is its value.
            for column, slot in enumerate(slots):
                if isinstance(slot, str):
                    tokens[:, column] = ids[slot]
                elif slot[0] == operands:
                    tokens[:, column] = answer_WxN[slot[1]]
                elif slot[1] < width:
                    tokens[:, column] = digits_NxKxW[:, slot[0], slot[1]]
            return tokens

        return Examples(filled(prompt), filled(target), np.ones((count, len(target)), bool))


def _lengths(digits_NxKxW: np.ndarray) -> np.ndarray:
    return ((digits_NxKxW > 0) * np.arange(digits_NxKxW.shape[-1])).max(axis=-1) + 1
