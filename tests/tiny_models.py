"""Models with random weights, saved as transformers does, and the formats to try on them."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import ByteLevelBPETokenizer

SPECIAL = ["[PAD]", "[CLS]", "[SEP]"]
FORMATS = [
    *(
        ("add", name, "none")
        for name in ("padded", "aligned", "coarse_steps", "calls", "open_tutor")
    ),
    *(
        (task, name, "none")
        for task in ("copy", "reverse", "add")
        for name in ("tutor", "references")
    ),
    *(
        (task, "plain", x)
        for task in ("copy", "reverse", "add")
        for x in ("none", "ordered", "random")
    ),
    ("add", "fine_steps", "random"),
    ("add", "aligned", "consecutive"),
    ("reverse", "fine_steps", "none"),
    ("multiply", "padded", "none"),
]


def tiny_tokenizer():
    """Digits and a few words are single tokens. All else falls into bytes."""
    tokenizer = ByteLevelBPETokenizer()
    text = "end 0 1 2 3 4 5 6 7 8 9 end result copy add carry mov"
    tokenizer.train_from_iterator([text], 300, 1, False, SPECIAL)
    return tokenizer


def save_tiny_gpt2(folder, context=256, width=32):
    tokenizer, rng = tiny_tokenizer(), np.random.default_rng(0)
    tokenizer.save(str(folder / "tokenizer.json"))
    rows = tokenizer.get_vocab_size() + 3
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": width, "n_positions": context, "vocab_size": rows}
    (folder / "config.json").write_text(
        json.dumps({"model_type": "gpt2", "eos_token_id": 2} | sizes)
    )

    linear = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    shapes = {f"h.0.{name}": (a * width, b * width) for name, (a, b) in linear.items()}
    tensors = {f"{name}.bias": np.zeros(shape[1]) for name, shape in shapes.items()}
    shapes |= {"wte": (rows, width), "wpe": (context, width)}
    tensors |= {f"{name}.weight": rng.normal(0, 0.02, shape) for name, shape in shapes.items()}
    for name in ("h.0.ln_1", "h.0.ln_2", "ln_f"):
        tensors |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    save_file({k: x.astype(np.float32) for k, x in tensors.items()}, folder / "model.safetensors")
    return folder


def on_model(name, task="copy", text_format="plain", markers="none", **more):
    return {
        "pretrained.name": str(name),
        "task": task,
        "format.name": text_format,
        "format.markers": markers,
        "format.max_length": 9,
        "data.sampling": "lengths",
        "data.train_size": 4,
        "data.test_size": 4,
        **more,
    }


def some_problems(task, count=12, longest=5):
    rng = np.random.RandomState(0)
    lengths = rng.randint(1, longest + 1, (count, task.operand_count)).tolist()
    return [task.draw(rng, x, 0.3) for x in lengths] + task.worst_cases(2)[:2]
