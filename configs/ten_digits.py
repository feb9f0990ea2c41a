"""A tiny adder of two 10-digit numbers, which `certify` can prove. Takes text=zeros|signs.

Both texts are those of AdderBoard's entries, so the preset also names the text for `import`. The
model is a Qwen3 of one layer and one head, as in staghado's entry.
"""

from typing import Any

from ml_collections import ConfigDict

from arith_jax import default_config
from arith_jax.errors import look_up

_TEXTS: dict[str, dict[str, Any]] = {
    "zeros": {"reverse_operands": True, "zero_borders": True},
    "signs": {"signs": True, "spare_tokens": "<pad> <eos>"},
}


def get_config(text: str = "zeros") -> ConfigDict:
    config = default_config()
    config.update(steps=30_000, batch_size=128, eval_every=2_000, checkpoint_every=10_000)
    config.data.update(digits=10, ood_digits=0, fresh=True, train_size=1, test_size=10_000)
    config.format.update(operand_digits=10, **look_up("text", text, _TEXTS))
    config.model.update(layers=1, heads=1, width=3, head_width=4, mlp_width=3, dropout=0.0)
    config.model.update(position="rope", rope_base=3.0, qk_norm=True, norm="rms", norm_epsilon=1e-6)
    config.model.update(activation="swiglu", biases=False, tied_head=True)
    config.model.update(embedding_std=0.5, init_std=0.5)
    config.optimizer.update(learning_rate=2e-2, schedule="cosine", warmup_steps=200)
    config.optimizer.update(weight_decay=0.01, beta2=0.999)
    return config


def get_sweep() -> list[dict[str, Any]]:
    return [{"seed": seed} for seed in range(3)]
