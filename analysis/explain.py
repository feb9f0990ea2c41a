"""Tests by intervention why an adder ignores the thousands: `python -m analysis.explain RUN...`.

It prints JSON, and uses the public API alone. Each run has Xu et al.'s format, in which the
thousands of a and b stand at the positions 1 and 6, and their hundreds at 2 and 7.
"""

import functools
import json
import sys
from typing import Any

import jax.numpy as jnp
import numpy as np

import arith_jax

THOUSANDS, HUNDREDS, LIVE = [1, 6], [2, 7], [2, 3, 4, 7, 8, 9]
PAIRS, GAIN = 1_000, 4
_TABLE = "positions/embedding/table"


def hide_thousands(weights: Any, key_positions: Any) -> Any:
    hidden = jnp.isin(key_positions, jnp.array(THOUSANDS))[:, None, None]
    kept = jnp.where(hidden, 0, weights + 1e-20 * (weights > 0))
    return kept / (kept.sum(-1, keepdims=True) + 1e-30)


def amplify_thousands(stream: Any, positions: Any) -> Any:
    return stream * jnp.where(jnp.isin(positions, jnp.array(THOUSANDS)), GAIN, 1)[..., None]


def answers(run: arith_jax.Run, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array(run.ask(*(f"{x}+{y}" for x, y in zip(a, b, strict=True))), int)


@functools.cache
def _edited(first: arith_jax.Run) -> tuple[arith_jax.Run, arith_jax.Run]:
    """Runs of one shape share these, so that each edit compiles once."""
    patterns = first.inspect("1+2").attention
    hidden = first.edited(dict.fromkeys(patterns, hide_thousands))
    return hidden, first.edited({"block_0/resid_pre": amplify_thousands})


def explain(params: dict[str, Any], first: arith_jax.Run) -> dict[str, float]:
    a, b = np.random.RandomState(0).randint(1_000, 10_000, (2, PAIRS))
    table, run = params["positions"]["embedding"]["table"], first.edited(params=params)
    hidden, amplified = (x.edited(params=params) for x in _edited(first))
    norms = np.linalg.norm(table - table.mean(axis=0), axis=0)  # As a LayerNorm sees them.
    ratio = float(norms[THOUSANDS].mean() / norms[LIVE].mean())

    def scaled(model: arith_jax.Run, places: list[int], factor: float) -> arith_jax.Run:
        factors = np.where(np.isin(range(table.shape[1]), places), factor, 1)
        return model.edited(params={_TABLE: table * factors})

    def correct(model: arith_jax.Run) -> float:
        return float(np.mean(answers(model, a % 1_000, b % 1_000) == a % 1_000 + b % 1_000))

    def ignored(model: arith_jax.Run) -> float:
        return float(np.mean(answers(model, a, b) == answers(model, a % 1_000, b % 1_000)))

    swapped = table.copy()
    swapped[:, THOUSANDS + HUNDREDS] = table[:, HUNDREDS + THOUSANDS]
    as_hundreds = sum(x // 1_000 * 100 + x % 100 for x in (a, b))
    found = run.inspect(*(f"{x}+{y}" for x, y in zip(a[:100], b[:100], strict=True)))
    from_the_answer = np.stack(list(found.attention.values()))[..., 9:, :].mean(axis=(0, 1, 2, 3))
    return {
        "correct": correct(run),
        "ignored": ignored(run),
        "norm_ratio": ratio,
        "ignored_shrunk": ignored(scaled(run, THOUSANDS, 1 / ratio)),
        "ignored_amplified": ignored(scaled(amplified, THOUSANDS, 1 / GAIN)),
        "correct_hundreds_grown": correct(scaled(run, HUNDREDS, ratio)),
        "swapped": float(
            np.mean(answers(run.edited(params={_TABLE: swapped}), a, b) == as_hundreds)
        ),
        "attention_thousands": float(from_the_answer[THOUSANDS].sum()),
        "attention_hundreds": float(from_the_answer[HUNDREDS].sum()),
        "correct_hidden": correct(hidden),
    }


def main() -> None:
    firsts: dict[str, arith_jax.Run] = {}
    rows = []
    for run in map(arith_jax.load_run, sys.argv[1:]):
        config = run.config
        first = firsts.setdefault(repr((config.model.layers, config.model.heads)), run)
        named = {"run": run.workdir.name, "seed": config.seed, "dropout": config.model.dropout}
        rows.append(named | {"steps": run.step} | explain(run.params, first))
    print(json.dumps({"format_version": 1, "pairs": PAIRS, "gain": GAIN, "runs": rows}, indent=1))


if __name__ == "__main__":
    main()
