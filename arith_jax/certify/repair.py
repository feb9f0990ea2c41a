"""Trains a fixed-width adder on its closest sums and on the prover's doubts, until it is proved."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from arith_jax.certify.findings import View
from arith_jax.certify.fixed_width.checker import Checker
from arith_jax.certify.fixed_width.fitting import improved
from arith_jax.certify.fixed_width.focus import focused
from arith_jax.certify.fixed_width.proof import FixedWidthProof, model_margins
from arith_jax.certify.fixed_width.search import survey
from arith_jax.certify.fixed_width.text import FixedText, has_fixed_width, random_sums, with_answers
from arith_jax.certify.proof import OUT_OF_TIME, UndecidedError
from arith_jax.certify.prove import deadline_after, require_provable, store_verdict
from arith_jax.certify.rounding import FLOAT32
from arith_jax.errors import InputError
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.saving import run_from, store_probe
from arith_jax.inference.answerer import Model
from arith_jax.runtime.progress import say
from arith_jax.storage import checkpoints, files
from arith_jax.types import Params, PathLike

_FRESH_SUMS, _CLOSEST = 20_000, 4_096
"""Each round draws this many hard sums, and looks closely at so many of their views."""
_GENERATIONS, _CHANGED_COPIES = 8, 2
"""Each round searches for hard sums in this many generations. A generation keeps the sums of least
margin, and adds this many randomly changed copies of each."""
_SLOW = 100
"""A proof is slow if its `Survey.cost` is higher. At 10 digits, that is about 100,000 sets."""
_MAX_WRONG = 0.01
"""Narrowed weights are dropped if they get this share of the survey's suspects wrong. A survey
counts no work for what is wrong, so a broken adder would look cheap to prove."""
_POOL, _VERY_CLOSEST = 16_384, 512
_READY = 0.3
"""The prover runs once every view that a round has met leads by this much, after rounding."""


class _Doubting(FixedWidthProof):
    """Stops at its first doubtful views, and keeps them for training."""

    doubted: Sequence[View] = ()

    def confirm(self, views: Sequence[View]) -> None:
        if views:
            self.doubted = views
            raise UndecidedError("Some views are in doubt.")


def repair(source: LoadedModel, out: PathLike, seconds: float | None = None) -> dict[str, Any]:
    """Repairs the model into the run `out`, or goes on there. Returns what `repair --json` prints.

    The new run's step 0 has the source's weights, and each later step is one round of training.
    """
    started, deadline = time.monotonic(), deadline_after(seconds)
    require_provable(source)
    if not has_fixed_width(source.experiment):
        raise InputError("repair takes only adders whose numbers are padded to a fixed width.")
    text = FixedText.of(source.experiment)
    with run_from(source, out, kind="repaired", seen_counterexamples=True) as run:
        loaded, pool_file = LoadedModel.of(run, source.experiment), run.path / "repair.npz"
        stored = files.read_arrays(pool_file) if pool_file.exists() else {}
        pool, may_focus = stored.get("views"), bool(stored.get("may_focus", True))
        first_round = loaded.step
        while True:
            pool, least, cost = _hardest(loaded, text, pool)
            say(f"After {loaded.step} rounds, the least margin found is {least:.3g} with rounding.")
            proof = _Doubting(loaded, deadline)
            focuses = may_focus and cost > _SLOW
            if least > _READY and not focuses:
                result = proof.attempt()
                if not proof.doubted:
                    result = store_verdict(loaded, result, started)
                    break
                pool = np.concatenate([np.array(proof.doubted, pool.dtype), pool])
            if time.monotonic() > deadline and loaded.step > first_round:
                result = proof.result(OUT_OF_TIME) | {"seconds": time.monotonic() - started}
                break
            params = _cheaper(loaded, text, cost) if focuses else improved(loaded, text, pool)
            may_focus &= params is not None
            files.write_arrays(pool_file, {"views": pool, "may_focus": np.array(may_focus)})
            if params is not None:
                checkpoints.save(run.checkpoints, loaded.step + 1, params=params)
                loaded = loaded.at(loaded.step + 1)
                store_probe(run, source, loaded)
    return result | {"out": str(run.path), "rounds": loaded.step}


def _cheaper(loaded: LoadedModel, text: FixedText, cost: float) -> Params | None:
    """Returns `focused` weights, or None unless they halve the proof's cost and still add."""
    say("The proof would be slow, so this round narrows the attention.")
    params = focused(loaded, text)
    model = Model(loaded.experiment, loaded.predictor.with_params(params))
    found = survey(text, Checker(model, text), np.random.RandomState(0))
    if found.cost < cost / 2 and found.wrong_share < _MAX_WRONG:
        return params
    say("That did not help, so the weights stay as they were.")
    return None


def _hardest(
    loaded: LoadedModel, text: FixedText, pool: np.ndarray | None
) -> tuple[np.ndarray, float, float]:
    """Adds new hard views to the pool.

    Returns the pool in `_by_need`'s order, the least bound on a margin, and the proof's cost.
    """
    checker, rng = Checker(loaded, text), np.random.RandomState(1 + loaded.step)
    surveyed = survey(text, checker, rng)
    parts = [surveyed.suspects_NxS, *([] if pool is None else [pool])]
    sums = random_sums(rng, text.base, text.columns, _FRESH_SUMS)
    for _ in range(_GENERATIONS):
        closest = _by_need(text.views(sums), model_margins(loaded, text, sums))[:_CLOSEST]
        sums = _near(closest, text.base, rng)
    parts.append(closest)
    views = np.unique(np.concatenate(parts), axis=0)
    bounds = checker.margins(views, FLOAT32)
    return _by_need(views, bounds)[:_POOL], float(bounds.min()), surveyed.cost


def _near(views_NxS: np.ndarray, base: int, rng: np.random.RandomState) -> np.ndarray:
    """Returns these views' sums, and for each a few more in which some digits are drawn anew."""
    operands_Nx2xC = views_NxS[:, 1:].reshape(len(views_NxS), 3, -1)[:, :2]
    copies = np.tile(operands_Nx2xC, (_CHANGED_COPIES, 1, 1))
    is_changed = rng.rand(*copies.shape) < 1 / copies.shape[2]
    is_changed[..., -1] = False  # The top column holds only the last carry.
    changed = np.where(is_changed, rng.randint(base, size=copies.shape), copies)
    return with_answers(np.unique(np.concatenate([operands_Nx2xC, changed]), axis=0), base)


def _by_need(views_NxS: np.ndarray, margins_N: np.ndarray) -> np.ndarray:
    """Orders views for training: the very closest, and then the closest of each kind in turn.

    A kind is a place with the three digits of its column. The closest views are mostly of a few
    kinds, and training on those alone mends them by breaking the others.
    """
    views_NxS, rows_N = views_NxS[np.argsort(margins_N)], np.arange(len(views_NxS))
    places_N, digits_Nx3xC = views_NxS[:, 0], views_NxS[:, 1:].reshape(len(rows_N), 3, -1)
    own_Nx3 = digits_Nx3xC[rows_N, :, np.minimum(places_N, digits_Nx3xC.shape[2] - 1)]
    kinds_N = np.unique(np.column_stack([places_N, own_Nx3]), axis=0, return_inverse=True)[1]
    by_kind = np.argsort(kinds_N, kind="stable")
    turns_N = np.empty_like(rows_N)
    turns_N[by_kind] = rows_N - np.searchsorted(kinds_N[by_kind], kinds_N[by_kind])
    return views_NxS[np.argsort(np.where(rows_N < _VERY_CLOSEST, 0, turns_N), kind="stable")]
