"""A second checker, in plain NumPy and float64. It imports nothing from the package.

It knows no automaton and no views. It runs whole texts, of every problem up to a length at which
no new view comes up. Its masks are hard.
"""

import collections
import itertools

import numpy as np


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


def least_margins(model, params, vocabulary, texts):
    """For each problem. It is positive just if greedy decoding writes the whole text."""
    by_shape = collections.defaultdict(dict)
    for problem, tokens, written, columns in texts:
        ids = [vocabulary.index(x) for x in tokens]
        by_shape[tuple(written), columns and tuple(columns)][problem] = ids
    least = {}
    for (written, columns), group in by_shape.items():
        tokens = np.array(list(group.values()))
        logits = _logits(model, params, tokens[:, :-1], columns and np.array(columns[:-1]))
        right = np.arange(len(vocabulary)) == tokens[:, 1:, None]
        margins = (logits * right).sum(-1) - np.where(right, -np.inf, logits).max(-1)
        least |= zip(group, margins[:, np.array(written[1:])].min(-1), strict=True)
    return least


def _logits(model, params, tokens, columns):
    def linear(layer, x):
        return x @ np.array(layer["kernel"], float).T + np.array(layer.get("bias", 0))

    def norm(layer, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * np.array(layer["scale"]) + np.array(layer["bias"])

    x = np.array(params["tokens"]["table"], float).T[tokens]
    for layer in range(model.layers):
        block = params[f"block_{layer}"]
        normed = norm(block["attention_norm"], x)
        q, k, v = (
            linear(block["attention"][name], normed).reshape(*tokens.shape, model.heads, -1)
            for name in ("query", "key", "value")
        )
        scores = _scores(model, params.get("positions"), layer, q, k, columns, linear)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        heads = np.einsum("bhqk,bkhe->bqhe", weights / weights.sum(-1, keepdims=True), v)
        x = x + linear(block["attention"]["output"], heads.reshape(x.shape))
        h = linear(block["mlp_up"], norm(block["mlp_norm"], x))
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h * h * h)))
        x = x + linear(block["mlp_down"], h)
    return linear(params["head"], norm(params["final_norm"], x))


def _scores(model, own, layer, q, k, columns, linear):
    _, length, heads, size = q.shape
    distance = np.subtract.outer(np.arange(length), np.arange(length))
    seen = (distance >= 0) & (distance < (model.window or length))
    distance = distance * seen
    if model.position == "rope":
        turn = np.exp(1j * np.arange(length)[:, None, None] / 1e4 ** np.arange(0, 1, 2 / size))
        pairs = ((x[..., : size // 2] + 1j * x[..., size // 2 :]) * turn for x in (q, k))
        q, k = (np.concatenate([x.real, x.imag], -1) for x in pairs)
    scores = np.einsum("bqhe,bkhe->bhqk", q, k) / np.sqrt(size)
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
