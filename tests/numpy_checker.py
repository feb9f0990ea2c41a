"""A second checker, in plain NumPy and float64. It imports nothing from the package.

It knows no automaton and no views. It runs whole texts, of every problem up to a length at which
no new view comes up. Its masks are hard.
"""

import collections
import itertools

import numpy as np
from scipy import special

_TOKENS_AT_ONCE = 4_000  # Their activations stay in the processor's cache.


def numbers(base, longest):
    return [np.base_repr(x, base) for x in range(base**longest)]


def tutor_copies(longest):
    """Each text comes as its tokens, and those of them that the model writes."""
    for length in range(1, longest + 1):
        for digits in itertools.product("0123456789", repeat=length):
            text = [(x, False) for x in ("copy:", *digits, "result:")]
            for last in [False] * length + [True]:
                text += [("rmov", True), ("end", True), ("=T" if last else "=F", False)]
                text += [("<end>" if last else "cpy", True)]
            yield "".join(digits), *zip(*text, strict=True), None


def column_sums(base, longest):
    """These come with each token's column too."""
    for a, b in itertools.product(numbers(base, longest), repeat=2):
        width = max(len(a), len(b))
        total = np.base_repr(int(a, base) + int(b, base), base).zfill(width + 1)
        prompt = ["<start>", "_", *a.zfill(width), "+", "_", *b.zfill(width), "="]
        columns = [0, *[*range(width + 2, 0, -1)] * 2, *range(2, width + 3), 0]
        written = [False] * len(prompt) + [True] * (width + 2)
        yield f"{a}+{b}", [*prompt, *total[::-1], "<end>"], written, columns


def padded_sums(pairs, base, width, text="zeros"):
    """The texts of AdderBoard's entries."""
    for pair in pairs:
        a, b = (np.base_repr(x, base) for x in pair)
        total = np.base_repr(sum(pair), base).zfill(width + 1)[::-1]
        prompt = f"{a.zfill(width)}+{b.zfill(width)}="
        if text == "zeros":
            prompt = f"0{a.zfill(width)[::-1]}00{b.zfill(width)[::-1]}0"
        yield f"{a}+{b}", prompt + total, [False] * len(prompt) + [True] * len(total), None


def least_margins(model, params, vocabulary, texts):
    """For each problem. It is positive just if greedy decoding writes the whole text."""
    return {x: each.min() for x, each in margins(model, params, vocabulary, texts).items()}


def margins(model, params, vocabulary, texts):
    """For each problem, those of the tokens that the model writes."""
    by_shape = collections.defaultdict(dict)
    for problem, tokens, written, columns in texts:
        ids = [vocabulary.index(x) for x in tokens]
        by_shape[tuple(written), columns and tuple(columns)][problem] = ids
    found = {}
    for (written, columns), group in by_shape.items():
        each = margins_of(model, params, np.array(list(group.values())), columns)
        found |= zip(group, each[:, np.array(written[1:])], strict=True)
    return found


def margins_of(model, params, tokens, columns=None):
    """For each token after the first."""
    parts = np.array_split(tokens, -(-tokens.size // _TOKENS_AT_ONCE))
    return np.concatenate([_margins(model, params, part, columns) for part in parts])


def _margins(model, params, tokens, columns):
    logits = _logits(model, params, tokens[:, :-1], columns and np.array(columns[:-1]))
    right = np.arange(logits.shape[-1]) == tokens[:, 1:, None]
    return (logits * right).sum(-1) - np.where(right, -np.inf, logits).max(-1)


def projections(model, params, tokens):
    """The first block's query, key and value for each token."""
    block, x = params["block_0"], _embedded(params, tokens)
    read = x if model.norm_position == "after" else _norm(model, block.get("attention_norm"), x)
    return [_linear(block["attention"][name], read) for name in ("query", "key", "value")]


def _linear(layer, x):
    rows = x.reshape(-1, x.shape[-1]) @ np.array(layer["kernel"], float).T
    return rows.reshape(*x.shape[:-1], -1) + np.array(layer.get("bias", 0))


def _norm(model, layer, x):
    if model.norm == "none":
        return x
    x = x - x.mean(-1, keepdims=True) * (model.norm == "layer")
    return _rescaled(model, layer, x)


def _rescaled(model, layer, x):
    x = x / np.sqrt((x * x).mean(-1, keepdims=True) + model.norm_epsilon)
    return x * np.array(layer["scale"]) + np.array(layer.get("bias", 0))


def _embedded(params, tokens):
    table = params["tokens"]
    return np.array(table["rows"] if "rows" in table else table["table"].T, float)[tokens]


_ACTIVATIONS = {
    "gelu": lambda h: h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h * h * h))),
    "exact_gelu": lambda h: h / 2 * (1 + special.erf(h / np.sqrt(2))),
    "relu": lambda h: np.maximum(h, 0),
    "swiglu": lambda h: h * special.expit(h),
}


def _logits(model, params, tokens, columns):
    def attention(block, layer, x):
        q, k, v = (
            _linear(block["attention"][name], x).reshape(*tokens.shape, model.heads, -1)
            for name in ("query", "key", "value")
        )
        if model.qk_norm:
            q = _rescaled(model, block["attention"]["query_norm"], q)
            k = _rescaled(model, block["attention"]["key_norm"], k)
        scores = _scores(model, params.get("positions"), layer, q, k, columns, _linear)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        heads = (weights @ v.swapaxes(1, 2) / weights.sum(-1, keepdims=True)).swapaxes(1, 2)
        return _linear(block["attention"]["output"], heads.reshape(*tokens.shape, -1))

    def mlp(block, layer, x):
        h = _ACTIVATIONS.get(model.activation, _ACTIVATIONS["gelu"])(_linear(block["mlp_up"], x))
        gate = _linear(block["mlp_gate"], x) if model.activation.endswith("glu") else 1
        return _linear(block["mlp_down"], h * gate)

    x = first = _embedded(params, tokens)
    if model.position == "absolute":
        x = x + np.array(params["positions"]["embedding"]["table"]).T[: tokens.shape[1]]
    for loop, layer in itertools.product(range(model.loops), range(model.layers)):
        x, block = (
            x + first * (model.input_injection and loop > 0 == layer),
            params[f"block_{layer}"],
        )
        for branch in (attention, mlp):
            norm, post_norm = (block.get(f"{branch.__name__}_{x}") for x in ("norm", "post_norm"))
            if model.norm_position == "after":
                x = _norm(model, norm, x + branch(block, layer, x))
                continue
            x = x + branch(block, layer, _norm(model, norm, x))
            x = _norm(model, post_norm, x) if model.norm_position == "both" else x
    head = {"kernel": params["tokens"]["rows"]} if model.tied_head else params["head"]
    return _linear(head, _norm(model, params.get("final_norm"), x))


def _scores(model, own, layer, q, k, columns, linear):
    _, length, heads, size = q.shape
    distance = np.subtract.outer(np.arange(length), np.arange(length))
    seen = (distance >= 0) & (distance < (model.window or length))
    distance = distance * seen
    if model.position == "rope":
        speeds = model.rope_base ** -np.arange(0, 1, 2 / size)
        speeds = np.round(speeds * 2**31 / np.pi) * np.pi / 2**31  # In whole 2³²ths of a turn.
        turn = np.exp(1j * np.arange(length)[:, None, None] * speeds)
        pairs = ((x[..., : size // 2] + 1j * x[..., size // 2 :]) * turn for x in (q, k))
        q, k = (np.concatenate([x.real, x.imag], -1) for x in pairs)
    scores = q.swapaxes(1, 2) @ k.transpose(0, 2, 3, 1) / np.sqrt(size)
    if model.position == "alibi":
        scores -= 2.0 ** (-8 * np.arange(1, heads + 1) / heads)[:, None, None] * distance
    elif model.position == "t5":  # Each distance below 16 has a bucket of its own.
        scores += np.array(own["decoder"])[:, distance]
    elif model.position == "deberta":
        vectors = np.array(own["decoder"], float).T[model.max_distance + distance]
        keys, queries = (
            linear(own[f"decoder_{layer}_{x}"], vectors).reshape(length, length, heads, size)
            for x in ("key", "query")
        )
        more = np.einsum("bqhe,qkhe->bhqk", q, keys) + np.einsum("qkhe,bkhe->bhqk", queries, k)
        scores = (scores + more / np.sqrt(size)) / np.sqrt(3)
    elif model.position == "column":
        ahead = columns - columns[:, None]
        seen &= (abs(ahead) <= 2) & ((columns > 0) | (columns[:, None] < 2))
        scores += np.array(own["decoder_0"])[:, np.clip(ahead + 2, 0, 4)]
    return np.where(seen, scores, -np.inf)
