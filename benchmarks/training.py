"""A training step of the paper's recipes: batch 64, dropout 0.1, clipping and AdamW."""

import functools
from typing import Any

import numpy as np
import torch

from arith_jax.config.presets import resolve_config
from arith_jax.experiment import Experiment
from benchmarks.stepping import Turns
from benchmarks.timing import flops_per_token, rate, take_turns
from benchmarks.torch_peer import Peer

STEPS_A_TURN = {"equivalence_add": 100, "equivalence_mul": 10}


def measure(
    preset: str,
    peak: float,
    repeats: int,
    peers: tuple[str, ...] = ("compiled", "torch"),
    group: int = 0,
) -> dict[str, Any]:
    """With a `group`, that many seeds also train together, and the steps of each count.

    The side `fresh` is ours with `data.fresh`.
    """
    steps, seeds = STEPS_A_TURN[preset], range(max(group, 1))
    experiments = [Experiment.from_config(resolve_config(preset, {"seed": x})) for x in seeds]
    experiment, config, shape = experiments[0], experiments[0].config, experiments[0].shape
    examples = experiment.codec.encode(experiment.data.splits.train)
    text = torch.as_tensor(np.hstack([examples.prompts_NxP, examples.targets_NxT])).long()
    context, losses = text.shape[1] - 1, {}

    def peer_turns(name: str) -> Any:
        torch.manual_seed(0)
        peer = Peer(shape.layers, shape.heads, shape.width, context, config.model.dropout)
        optimizer = peer.optimizer()
        if name == "compiled":
            peer.compile(dynamic=False)

        def turn() -> int:
            for _ in range(steps):
                batch = text[torch.randint(len(text), (config.batch_size,))]
                loss = peer.train_step(optimizer, batch)
            losses[name] = float(loss)
            return steps

        return turn

    ours = Turns([experiment], steps)
    sides = {"ours": ours, **{name: peer_turns(name) for name in peers}}
    sides["fresh"] = Turns(
        [Experiment.from_config(resolve_config(preset, {"data.fresh": True}))], steps
    )
    if group:
        sides["group"] = Turns(experiments, steps)
    rates = take_turns({name: functools.partial(rate, x) for name, x in sides.items()}, repeats)
    flops = 3 * config.batch_size * context * flops_per_token(shape)
    return {
        "steps_per_second": rates,
        "steps": ours.step,
        "last_loss": {"ours": ours.loss, **losses},
        "share_of_peak": {name: found["median"] * flops / peak for name, found in rates.items()},
    }
