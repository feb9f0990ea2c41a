"""Xu et al.'s recipe for 3-digit multiplication. Takes size=paper|cpu|muon|dropout.

The paper gives no number of steps, so that is ours. The other sizes are ours too. `cpu` has 2-digit
operands, and was tuned for the effect on seed 100. `muon` has the paper's data and a smaller model,
and was tuned only to learn fast, on seeds 0 to 3 and 100. `dropout` adds the dropout of `cpu` to
it, and 2,000 steps.
"""

from ml_collections import ConfigDict

from arith_jax import InputError, default_config


def get_config(size: str = "paper") -> ConfigDict:
    config = default_config()
    config.task = "multiply"
    if size == "paper":
        config.update(steps=100_000, eval_every=2_000, checkpoint_every=10_000)
        config.data.train_size = 50_000
        config.model.size = "mini"
    elif size == "cpu":
        config.update(steps=24_000, checkpoint_every=2_000, lattice_sample=100_000)
        config.data.update(digits=2, ood_digits=3, train_size=9_000, test_size=1_000)
        config.format.operand_digits = 3
        config.model.update(layers=3, heads=8, width=64, dropout=0.03)
        config.optimizer.update(learning_rate=6e-3, schedule="cosine", warmup_steps=100)
        config.optimizer.weight_decay = 0.3
    elif size in ("muon", "dropout"):
        config.update(steps=18_000, batch_size=128, eval_every=500, checkpoint_every=500)
        config.data.update(train_size=50_000, sparse_steps=5_000)
        config.model.update(layers=4, heads=12, width=96, dropout=0.0)
        config.optimizer.update(name="muon", learning_rate=5e-3, weight_decay=0.1)
        config.optimizer.update(schedule="cosine", warmup_steps=100)
        if size == "dropout":
            config.steps, config.model.dropout = 20_000, 0.03
    else:
        raise InputError(
            f"The size of equivalence_mul is paper, cpu, muon or dropout, not {size!r}."
        )
    return config
