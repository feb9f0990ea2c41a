"""A training step of the paper's recipe: nano, batch 64, dropout 0.1, clipping and AdamW."""

from typing import Any

import numpy as np
import torch

from arith_jax import default_config
from arith_jax.data.encoding import encode
from arith_jax.data.splits import draw_splits
from arith_jax.experiment import Experiment
from arith_jax.steps import Stepper
from benchmarks.timing import rate, take_turns
from benchmarks.torch_peer import Peer

STEPS = 100


def measure(repeats: int) -> dict[str, Any]:
    config = default_config()
    experiment = Experiment.from_config(config)
    examples = encode(experiment.format, draw_splits(experiment.task, config.data, config.seed).d1)
    stepper = Stepper(experiment, examples)
    state, step = stepper.place(stepper.initial_state()), 0

    torch.manual_seed(0)
    peer = Peer(dropout=config.model.dropout)
    optimizer = peer.optimizer()
    text = torch.from_numpy(np.hstack([examples.prompts_NxP, examples.targets_NxT])).long()
    losses = {}

    def ours() -> int:
        nonlocal state, step
        state = stepper.advance(state, step, step + STEPS)
        step += STEPS
        losses["ours"] = float(stepper.fetch(state).loss)
        return STEPS

    def theirs() -> int:
        for _ in range(STEPS):
            loss = peer.train_step(optimizer, text[torch.randint(len(text), (config.batch_size,))])
        losses["torch"] = float(loss)
        return STEPS

    rates = take_turns({"ours": lambda: rate(ours), "torch": lambda: rate(theirs)}, repeats)
    return {"steps_per_second": rates, "steps": step, "last_loss": losses}
