"""Position coupling (Cho et al. 2024) on addition, with one layer. Takes size=cpu|paper.

The size `paper` is their smallest recipe for 30 digits to 200, and needs an accelerator. The size
`cpu` is ours, and trains on 20 digits. Both draw every training offset at random, as the paper
does. In `cpu`, a margin of spare ids keeps tests off the table's first row, which some seeds never
learn. Its heads are theirs. With narrower ones a model often writes on where it should stop, and
with only two it may never learn the carry.
"""

from ml_collections import ConfigDict

from arith_jax import InputError, default_config


def get_config(size: str = "cpu") -> ConfigDict:
    config = default_config()
    config.data.sampling = "lengths"
    config.format.name = "aligned"
    config.model.update(position="coupled", layers=1, norm="rms", activation="geglu")
    config.model.update(biases=False, dropout=0.0, embedding_std=1.0, test_offset_share=0.0)
    config.optimizer.update(schedule="cosine", weight_decay=0.0)
    if size == "cpu":
        config.update(steps=2_500, batch_size=48, eval_every=500, eval_examples=200)
        config.data.update(digits=20, ood_digits=30, test_size=500)
        config.data.update(fresh=True, train_size=1, bucket_lengths=True)
        config.test.update(lengths="10,20,25,35,40,50,60", examples=500)
        config.format.max_length = 60
        config.model.offset_margin = 4
        config.model.update(heads=4, head_width=128, width=128, mlp_width=128, init_std=0.088)
        config.optimizer.update(name="muon", learning_rate=2.5e-3, warmup_steps=100, beta2=0.999)
    elif size == "paper":
        config.update(steps=50_000, batch_size=1_000, eval_every=2_500, checkpoint_every=10_000)
        config.data.update(digits=30, ood_digits=60, train_size=1_000_000, test_size=2_000)
        config.test.update(lengths="10,30,50,100,150,200", examples=1_000)
        config.format.max_length = 200
        config.model.update(heads=4, width=512, norm_position="both", init_std=512**-0.5)
        config.optimizer.update(learning_rate=1e-4, warmup_steps=500, beta2=0.95, final_share=0.1)
    else:
        raise InputError(f"The size of coupled_add is cpu or paper, not {size!r}.")
    return config


def get_sweep() -> list[dict[str, object]]:
    return [{"seed": seed} for seed in range(14, 20)]  # Seeds 0 to 13 have scored other recipes.
