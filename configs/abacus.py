"""Abacus embeddings in a looped model (McLeish et al. 2024), at a size for a CPU.

As in the paper, one block is looped with the input added each time, numbers are written units first
and without padding, and training also scores fewer loops than tests make. The size and the
optimizer are ours. They were chosen on seeds 100 to 102, so that the model fits its training range.
The margin of spare ids is ours too. It keeps tests off the first rows of the table, which random
offsets train least, so this recipe gives no examples the tests' own offset.
"""

from ml_collections import ConfigDict

from arith_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.update(steps=4_000, batch_size=64, eval_examples=200)
    config.data.update(digits=10, ood_digits=13, test_size=500)
    config.data.update(sampling="lengths", fresh=True, train_size=1, bucket_lengths=True)
    config.test.update(lengths="5,10,12,15,20,25", examples=500)
    config.format.update(name="template", template="rev(a)+rev(b)=rev(c)", max_length=25)
    config.model.update(position="abacus", layers=1, loops=4, input_injection=True)
    config.model.update(random_loops=0.5, offset_margin=4, test_offset_share=0.0)
    config.model.update(heads=4, width=64, mlp_width=128, norm_position="after", activation="geglu")
    config.model.update(dropout=0.0, embedding_std=1.0, init_std=64**-0.5)
    config.optimizer.update(name="muon", learning_rate=2.5e-3, schedule="cosine", warmup_steps=100)
    config.optimizer.update(weight_decay=0.0, beta2=0.999)
    return config


def get_sweep() -> list[dict[str, object]]:
    return [{"seed": seed} for seed in range(3, 6)]  # Seeds 0 to 2 showed the need for a margin.
