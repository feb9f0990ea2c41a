"""The last block's scores and values for a whole product of views, without a pass for each view.

A key depends on a few slots only. So its table has an axis for every slot, of size 1 where the
slot does not matter, and is far smaller than the product.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from arith_jax.certify.any_length.bounds import Ranges
from arith_jax.certify.any_length.probe import Probe
from arith_jax.certify.any_length.views import Product, all_views, size_of
from arith_jax.models.attention import MASKED
from arith_jax.nn.shapes import ModelShape
from arith_jax.types import NO_TOKEN

_KEPT_TABLES = 16
_TRIED_VIEWS = 16


class Tables(NamedTuple):
    """Tabulates attention by slot.

    All tokens of a slot count as one key, with their total weight and mean value.
    """

    scores: list[np.ndarray]
    """For each key: slots x H."""
    values: list[np.ndarray]
    """For each key: slots x H x E."""
    stream: np.ndarray
    """The query's: slots x D."""

    def over(self, free: Sequence[int]) -> "Hull":
        def hull(table: np.ndarray) -> np.ndarray:
            return np.stack([f(table, tuple(free), keepdims=True) for f in (np.min, np.max)], -1)

        return Hull(list(map(hull, self.scores)), list(map(hull, self.values)), self.stream)

    def by_influence(self, sizes: Sequence[int], slots: Sequence[int]) -> list[int]:
        """Sorts these slots by how much they move attention's output. Any order is sound."""
        rng = np.random.RandomState(0)
        first, second = rng.randint(sizes, size=(2, _TRIED_VIEWS, len(sizes)))
        changed = [np.where(np.arange(len(sizes)) == slot, second, first) for slot in slots]
        choices_SxN = np.concatenate([first, *changed]).T
        scores, values = (np.stack([_at(x, choices_SxN) for x in part]) for part in self[:2])
        outputs = _merged(scores, values)[1].reshape(len(slots) + 1, -1)
        return [slots[i] for i in np.argsort(-abs(outputs[1:] - outputs[0]).sum(axis=1))]


class Hull(Tables):
    """Tables with a last axis for the least and the greatest, over the choices of some slots."""

    def ranges(self, choices_SxN: np.ndarray) -> Ranges:
        """Returns the ranges with their axes reversed, as `Probe.map` takes them."""
        scores, values = (np.stack([_at(x, choices_SxN) for x in part], -2) for part in self[:2])
        return Ranges(scores, values.swapaxes(1, 2), _at(self.stream, choices_SxN))


class Tabulator:
    """Makes `Tables`. Neighbouring products share most of their vectors, so it keeps the last."""

    def __init__(self, probe: Probe, shape: ModelShape, slots_L: np.ndarray) -> None:
        self._probe, self._heads, self._slots_L = probe, shape.heads, slots_L
        self._forms = probe.score_forms()
        self._keyed_slots = range(slots_L[-1] + 1)[-shape.window :]
        self.reach = (shape.depth - 1) * max(shape.window - 1, 0) + 1
        """How many slots a token's stream depends on, as it enters the last block."""
        self._cached = functools.lru_cache(_KEPT_TABLES if self.reach > 1 else None)(self._vectors)

    def of(self, product: Product, device: jax.Device) -> Tables:
        last = len(self._slots_L) - 1
        stream, query, _, _ = self._row(product, last, device)
        scores, values = [], []
        for slot in self._keyed_slots:
            rows = np.flatnonzero(self._slots_L == slot).tolist()
            keys = [self._key(product, row, query, device) for row in rows]
            score, value = _merged(*map(np.stack, zip(*keys, strict=True))) if keys[1:] else keys[0]
            scores.append(score)
            values.append(value)
        return Tables(scores, values, stream.reshape(*stream.shape[:-2], -1))

    def largest_table(self, product: Product) -> int:
        return max(size_of(product[slot:][: self.reach]) for slot in range(len(product)))

    def max_score(self, vocabulary: int, device: jax.Device) -> float:
        """Bounds the size of any token's score for any other, in a model of one layer."""
        vectors = self._probe.vectors(np.arange(vocabulary, dtype=np.int32)[:, None], device)
        query, key = 1 + np.linalg.norm(vectors[:, 1:3].astype(float), axis=-1).max(axis=0)
        return float(query * key * np.linalg.norm(self._forms, axis=(2, 3)).max())

    def _key(
        self, product: Product, row: int, query: np.ndarray, device: jax.Device
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns one row's scores and values."""
        _, _, key, value = self._row(product, row, device)
        form = self._forms[row]
        asked = (query[..., None, :] @ form[:, :-1])[..., 0, :] + form[:, -1]
        scores = np.einsum("...he,...he->...h", asked[..., :-1], key) + asked[..., -1]
        tokens = self._tokens(product, row).reshape(-1, *[1] * (len(product) - self._slots_L[row]))
        return np.where(tokens == NO_TOKEN, np.float32(MASKED), scores), value

    def _tokens(self, product: Product, row: int) -> np.ndarray:
        slot = self._slots_L[row]
        return product[slot][:, row - np.searchsorted(self._slots_L, slot)]

    def _row(self, product: Product, row: int, device: jax.Device) -> np.ndarray:
        """Returns the stream, query, key and value: 4 x slots x H x E."""
        rows = range(row + 1 - self.reach, row + 1)
        tokens = tuple(tuple(self._tokens(product, x).tolist()) for x in rows)
        sizes = np.ones(len(product), int)
        sizes[self._slots_L[rows]] = list(map(len, tokens))
        vectors = self._cached(tokens, device)
        return vectors.reshape(4, *sizes, self._heads, -1)

    def _vectors(self, tokens: tuple[tuple[int, ...], ...], device: jax.Device) -> np.ndarray:
        texts = all_views(tuple(np.array(x, np.int32)[:, None] for x in tokens))
        return np.ascontiguousarray(self._probe.vectors(texts, device).swapaxes(0, 1))


def _at(table: np.ndarray, choices_SxN: np.ndarray) -> np.ndarray:
    varies_Sx1 = np.array(table.shape[: len(choices_SxN)])[:, None] > 1
    return table[tuple(choices_SxN * varies_Sx1)]


def _merged(scores: np.ndarray, values: np.ndarray) -> tuple[Any, Any]:
    """Merges the keys of the first axis. Returns their log weight and mean value."""
    weights = np.exp(scores - (top := scores.max(axis=0)))
    total = weights.sum(axis=0)
    return top + np.log(total), ((weights / total)[..., None] * values).sum(axis=0)
