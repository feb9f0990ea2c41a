"""A training step of the paper's recipes: batch 64, dropout 0.1, clipping and AdamW."""

from typing import Any

import numpy as np
import torch

from arith_jax.config.presets import load_config
from arith_jax.data.encoding import encode
from arith_jax.experiment import Experiment
from benchmarks.stepping import Turns
from benchmarks.timing import flops_per_token, rate, take_turns
from benchmarks.torch_peer import Peer

STEPS_A_TURN = {"equivalence_add": 100, "equivalence_mul": 10}


def measure(preset: str, peak: float, repeats: int) -> dict[str, Any]:
    config, steps = load_config(preset), STEPS_A_TURN[preset]
    experiment = Experiment.from_config(config)
    examples = encode(experiment.format, experiment.data.splits.train)
    ours = Turns([experiment], steps)

    torch.manual_seed(0)
    text = torch.as_tensor(np.hstack([examples.prompts_NxP, examples.targets_NxT])).long()
    shape, context = experiment.shape, text.shape[1] - 1
    peer = Peer(shape.layers, shape.heads, shape.width, context, config.model.dropout)
    optimizer = peer.optimizer()
    losses = {}

    def theirs() -> int:
        for _ in range(steps):
            loss = peer.train_step(optimizer, text[torch.randint(len(text), (config.batch_size,))])
        losses["torch"] = float(loss)
        return steps

    rates = take_turns({"ours": lambda: rate(ours), "torch": lambda: rate(theirs)}, repeats)
    flops = 3 * config.batch_size * context * flops_per_token(shape)
    shares = {name: found["median"] * flops / peak for name, found in rates.items()}
    return {
        "steps_per_second": rates,
        "steps": ours.step,
        "last_loss": {"ours": ours.loss, **losses},
        "share_of_peak": shares,
    }
