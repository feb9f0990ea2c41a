"""Pretrained T5, fine-tuned on 15 tutor examples. Takes task=copy|reverse|add and size=cpu|paper.

The CPU recipe was chosen on seeds 100 to 102, at other lengths than the tested ones. Its window
came later: see docs/pretrained.md.
"""

from ml_collections import ConfigDict

from arith_jax.methods import fine_tuning, method_keys, papers_keys


def get_config(task: str = "copy", size: str = "cpu") -> ConfigDict:
    config = fine_tuning(size)
    config.update_from_flattened_dict(method_keys(task, "tutor") | papers_keys(task, tutored=True))
    if size == "cpu":
        config.update(steps=150, batch_size=4, eval_every=50, eval_examples=16)
        config.pretrained.single_tokens = True
        # T5's last bucket begins at a distance of 113, and its pretrained biases blind four heads.
        config.model.window = 112
        config.data.test_size = 16
        config.test.update(lengths=f"5,{config.format.max_length}", alphas="0.1,1", examples=32)
        config.optimizer.update(learning_rate=2e-3, warmup_steps=10, schedule="cosine")
    return config
