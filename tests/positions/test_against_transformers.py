"""Our attention under `t5`, `rope` and `deberta` against transformers', on random weights."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from arith_jax.models.attention import Attention
from arith_jax.models.context import Context, no_hooks
from arith_jax.models.kernels.matmul import Matmul
from arith_jax.models.tokens import Mask, Tokens
from arith_jax.nn.layers import NO_DROPOUT
from tests.helpers import experiment_with, require

WIDTH, HEADS, SPAN = 32, 4, 40
LENGTH = 150  # Past the span, and long enough that queries go a few at a time.
X = np.random.default_rng(0).normal(size=(2, LENGTH, WIDTH)).astype(np.float32)


@pytest.fixture
def transformers(torch):
    try:
        import transformers
    except ImportError:
        require(False, "needs transformers: install the `peers` extra")
    torch.manual_seed(0)
    with torch.no_grad():
        yield transformers


def ours(scheme, kind, projections, positions=None):
    shape = {"width": WIDTH, "heads": HEADS, "max_distance": SPAN, "position": scheme}
    experiment = experiment_with({"model": shape})

    class OneAttention(nn.Module):
        @nn.compact
        def __call__(self, x):
            piece = experiment.scheme(experiment.shape, experiment.format.layout, name="positions")
            slots = jnp.arange(LENGTH)
            tokens = Tokens(slots, jnp.tile(slots[:, None], 2), jnp.ones((LENGTH, 2), bool))
            mask = Mask(causal=kind == "decoder")
            context = Context(kind, 0, piece, Matmul(), NO_DROPOUT, no_hooks, mask, tokens, tokens)
            return Attention(experiment.shape, name="attention").mix(x, None, context)[0]

    attention = dict(zip(["query", "key", "value", "output"], projections, strict=True))
    params = {"attention": attention, "positions": positions or {}}
    return np.array(jax.jit(OneAttention().apply)({"params": params}, X.T)).T


def dense(linear, scale=1.0):
    bias = np.zeros(WIDTH, np.float32) if linear.bias is None else linear.bias.numpy()
    return {"kernel": scale * linear.weight.numpy(), "bias": bias}


def causal_mask(torch):
    return torch.full((1, 1, LENGTH, LENGTH), -torch.inf).triu(1)


@pytest.mark.parametrize("kind", ["encoder", "decoder"])
def test_t5(torch, transformers, kind):
    config = transformers.T5Config(
        d_model=WIDTH,
        d_kv=WIDTH // HEADS,
        num_heads=HEADS,
        relative_attention_max_distance=SPAN,
        is_decoder=kind == "decoder",
        attn_implementation="eager",
    )
    theirs = transformers.models.t5.modeling_t5.T5Attention(config, True, layer_idx=0).eval()
    mask = causal_mask(torch) if kind == "decoder" else None
    # T5 folds the usual scale of the scores into its query weights.
    projections = [
        dense(theirs.q, (WIDTH // HEADS) ** 0.5),
        *map(dense, (theirs.k, theirs.v, theirs.o)),
    ]
    table = theirs.relative_attention_bias.weight.numpy().T
    expected = theirs(torch.from_numpy(X), mask=mask)[0]
    np.testing.assert_allclose(ours("t5", kind, projections, {kind: table}), expected, atol=1e-5)


def test_rope(torch, transformers):
    llama = transformers.models.llama.modeling_llama
    config = transformers.LlamaConfig(
        hidden_size=WIDTH, num_attention_heads=HEADS, attn_implementation="eager"
    )
    theirs, x = llama.LlamaAttention(config, 0).eval(), torch.from_numpy(X)
    angles = llama.LlamaRotaryEmbedding(config)(x, torch.arange(LENGTH)[None])
    projections = map(dense, (theirs.q_proj, theirs.k_proj, theirs.v_proj, theirs.o_proj))
    expected = theirs(x, angles, causal_mask(torch))[0]
    np.testing.assert_allclose(ours("rope", "decoder", projections), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["encoder", "decoder"])
def test_deberta(torch, transformers, kind):
    config = transformers.DebertaV2Config(
        hidden_size=WIDTH,
        num_attention_heads=HEADS,
        relative_attention=True,
        max_relative_positions=SPAN,
        pos_att_type=["c2p", "p2c"],
    )
    from transformers.models.deberta_v2.modeling_deberta_v2 import DisentangledSelfAttention

    theirs, table = DisentangledSelfAttention(config).eval(), torch.randn(2 * SPAN, WIDTH)
    mask = torch.ones(1, 1, LENGTH, LENGTH)
    mask = mask.tril() if kind == "decoder" else mask
    expected = theirs(torch.from_numpy(X), mask, rel_embeddings=table)[0]

    projections = [*map(dense, (theirs.query_proj, theirs.key_proj, theirs.value_proj))]
    projections.append({"kernel": np.eye(WIDTH), "bias": np.zeros(WIDTH)})
    positions = {
        kind: table.numpy().T,
        f"{kind}_0_key": dense(theirs.pos_key_proj),
        f"{kind}_0_query": dense(theirs.pos_query_proj),
    }
    np.testing.assert_allclose(ours("deberta", kind, projections, positions), expected, atol=1e-5)
