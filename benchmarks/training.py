"""Times a training step, with clipping and AdamW, against PyTorch on the same texts."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch

from arith_jax.config.presets import resolve_config
from arith_jax.experiment import Experiment
from arith_jax.runtime import backend
from benchmarks.stepping import Turns
from benchmarks.timing import rate, take_turns
from benchmarks.torch_mixers import MIXERS
from benchmarks.torch_peer import Peer


class Recipe(NamedTuple):
    """What is trained, and for how many steps in each turn: about as many as in one dispatch."""

    preset: str
    overrides: dict[str, Any]
    steps: int

    def experiment(self, changes: dict[str, Any]) -> Experiment:
        return Experiment.from_config(resolve_config(self.preset, self.overrides | changes))


def _long_sums(layers: int, heads: int, width: int, digits: int, batch: int, steps: int) -> Recipe:
    overrides = {
        "batch_size": batch,
        "data": {"digits": digits, "ood_digits": 0},
        "format.operand_digits": digits,
        "model": {"layers": layers, "heads": heads, "width": width, "dropout": 0.0},
    }
    return Recipe("equivalence_add", overrides, steps)


SEEDS = 32
RECIPES = {
    "nano": Recipe("equivalence_add", {}, 100),
    "mini": Recipe("equivalence_mul", {}, 10),
    "60_tokens": _long_sums(2, 4, 128, digits=20, batch=64, steps=20),
    "150_tokens": _long_sums(2, 2, 64, digits=50, batch=64, steps=16),
    "wide": _long_sums(4, 4, 256, digits=30, batch=32, steps=5),
}
PIECES = _long_sums(2, 2, 128, digits=40, batch=32, steps=8)
"""The model and texts on which mixers and schemes are compared."""


def measure(
    name: str, repeats: int, peers: tuple[str, ...] = ("compiled", "torch"), group: int = 0
) -> dict[str, Any]:
    """Returns each side's steps a second on one of the `RECIPES`, or with a mixer of this name.

    With a `group`, two more sides of ours take turns: that many seeds in one program, where the
    steps of each count, and one run with `data.fresh`.
    """
    recipe, losses = RECIPES.get(name, PIECES), {}
    experiment = recipe.experiment({"model.mixer": name} if name in MIXERS else {})
    steps = recipe.steps
    config, shape = experiment.config, experiment.shape
    prompts, targets, _ = experiment.codec.encode(experiment.data.splits.train)
    text = torch.as_tensor(np.hstack([prompts, targets])).long()

    def peer_turns(side: str) -> Any:
        torch.manual_seed(0)
        peer = Peer(shape.layers, shape.heads, shape.width, text.shape[1] - 1, config.model.dropout)
        if name in MIXERS:
            for block in peer.transformer.h:
                block.attn = MIXERS[name](shape.width, shape.heads)
        optimizer = peer.optimizer()
        if side == "compiled":
            peer.compile(dynamic=False)

        def turn() -> int:
            for _ in range(steps):
                batch = text[torch.randint(len(text), (config.batch_size,))]
                loss = peer.train_step(optimizer, batch, prompts.shape[1])
            losses[side] = float(loss)
            return steps

        return turn

    ours = Turns([experiment], steps)
    sides = {"ours": ours, **{side: peer_turns(side) for side in peers}}
    if group:
        seeds = [recipe.experiment({"seed": seed}) for seed in range(group)]
        sides["group"] = Turns(seeds, steps // 10 if backend.platform() == "cpu" else steps)
        sides["fresh"] = Turns([recipe.experiment({"data.fresh": True})], steps)
    rates = take_turns({side: functools.partial(rate, x) for side, x in sides.items()}, repeats)
    return {
        "steps_per_second": rates,
        "steps": ours.step,
        "last_loss": {"ours": ours.loss, **losses},
    }
