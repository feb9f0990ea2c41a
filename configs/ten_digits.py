"""A tiny adder of two 10-digit numbers, which `certify` can prove. Takes text=zeros|signs.

Both texts are those of AdderBoard's entries, so the preset also names the text for `import`. The
model is a Qwen3 of one layer with biases. Its low rope base, which tells all 35 places apart, is
that of staghado's entry. The rest was chosen on seeds 100 to 110: with one or two heads, some runs
never learn, and with less weight decay the proof is slower. A trained model may still get rare sums
wrong, which `repair` mends. The recipe is for the text `zeros`, and has not been tried on `signs`.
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
    config.update(steps=10_000, batch_size=128, eval_every=2_000, checkpoint_every=10_000)
    config.data.update(digits=10, ood_digits=0, fresh=True, train_size=1, test_size=2_000)
    # A proof needs the rare sums right too: short ones, long carries and runs of one digit.
    config.data.update(sampling="lengths", carry_share=0.3, alpha=0.2)
    config.format.update(operand_digits=10, **look_up("text", text, _TEXTS))
    config.model.update(layers=1, heads=4, width=8, head_width=4, mlp_width=16, dropout=0.0)
    config.model.update(position="rope", rope_base=3.0, qk_norm=True, norm="rms", norm_epsilon=1e-6)
    config.model.update(activation="swiglu", tied_head=True, embedding_std=0.5, init_std=0.5)
    config.optimizer.update(name="muon", learning_rate=1e-2, schedule="cosine", warmup_steps=200)
    config.optimizer.update(weight_decay=0.1, beta2=0.999)
    return config


def get_sweep() -> list[dict[str, Any]]:
    return [{"seed": seed} for seed in range(5, 10)]  # Seeds 0 to 4 served to develop `repair`.
