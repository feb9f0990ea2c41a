"""Every kernel equals the plain `attend`, on both sides of each size at which it changes method."""

import functools
import os
import types
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo as cudnn

from arith_jax.models.attention import attend
from arith_jax.models.kernels.choice import kernel_for
from arith_jax.models.kernels.lanes import Lanes
from arith_jax.models.kernels.matmul import Fused, Matmul
from arith_jax.models.kernels.triangle import Triangle
from arith_jax.models.tokens import Heads, Mask, Tokens
from arith_jax.nn.arranged import arranged_gradients
from arith_jax.runtime import backend, devices, tuning
from benchmarks.flash import MAX_QUERIES, MIN_QUERIES, Flash
from tests.helpers import optimizing

KERNELS = [Lanes(), Matmul(), Triangle(), Fused(), Flash("xla")]
CAUSAL, BLOCK = Mask(causal=True), tuning.SUM_BLOCK


def case(
    queries, keys, width=8, mask=CAUSAL, bias="shared", newest=None, on_weights=None, weigh=None
):
    """`newest` is the slot of the last query. The slots after it are still empty."""
    name = (
        f"{queries}x{keys}x{width},{tuple(mask)},{bias},{newest},{bool(on_weights)},{bool(weigh)}"
    )
    return pytest.param(queries, keys, width, mask, bias, newest, on_weights, weigh, id=name)


def gated(queries, keys, scores):
    return jax.nn.sigmoid(scores) * jnp.cos(keys.features + queries.features[:, None])


def around(size):
    return size, size + 1


CASES = [
    case(5, 5, bias=None),
    case(5, 9, mask=Mask(), bias="each"),
    case(9, 9, mask=Mask(True, window=3)),
    case(1, 64, mask=Mask(True, prefix=40), newest=10),
    *(case(1, n) for n in (*around(2 * BLOCK), 3 * BLOCK)),
    *(case(1, 128, newest=n) for n in (*around(128 // tuning.MAX_STAGES - 1), 127)),
    *(case(2, 3 * BLOCK, width=n) for n in (2 * BLOCK, *around(3 * BLOCK), tuning.WIDE_HEAD)),
    *(case(n, n) for n in around(tuning.MAX_QUERIES_IN_LANES)),
    *(case(n, n, bias="each") for n in around(tuning.MAX_QUERIES)),
    *(case(n, n, mask=Mask(True, window=70)) for n in around(tuning.QUERIES_OF_ONE_EXAMPLE)),
    *(case(n, n + 2, bias=None) for n in around(MIN_QUERIES - 1)),
    *(case(n, n + 9, bias="each") for n in around(tuning.QUERIES_IN_A_BAND)),
    case(70, 90, mask=Mask(True, prefix=75), newest=80),
    *(case(3, n) for n in around(tuning.MAX_FUSED_KEYS)),
    case(33, 33, mask=Mask(True, window=5), bias=None),
    case(33, 40, mask=Mask(), bias=None),
    *(case(n, n, bias=None) for n in around(MAX_QUERIES)),
    *(case(n, n, on_weights=jnp.square) for n in (1, 4, tuning.MAX_QUERIES + 1)),
    case(1, 128, newest=40, weigh=gated),
    case(5, 5, on_weights=jnp.square, weigh=gated),
    case(tuning.MAX_QUERIES + 1, tuning.MAX_QUERIES + 1, bias=None, weigh=gated),
]


def bias_of(kind, slopes_H):
    def shared(queries, keys):
        return (
            slopes_H[:, None, None, None]
            * jnp.sin(queries.tokens.distances_to(keys.tokens))[..., None]
        )

    def each(queries, keys):
        apart = queries.tokens.positions_LxB[:, None] - keys.tokens.positions_LxB
        return shared(queries, keys) * jnp.cos(apart) * queries.vectors_HxExLxB[:, 0, :, None]

    return {None: None, "shared": shared, "each": each}[kind]


def as_the_product_compiles(program, inputs):
    """Runs a program with the product's own options, and undoes the tests' savings in LLVM."""
    options = {"xla_backend_optimization_level": 3, "xla_llvm_disable_expensive_passes": False}
    options |= {"xla_cpu_use_fusion_emitters": True} | devices._cpu_options(backend.cores())
    with optimizing(), mock.patch.object(devices, "dropped_options", set()):
        return devices._compile(jax.jit(program).lower(inputs), options)(inputs)


@pytest.mark.parametrize(
    ("queries", "keys", "width", "mask", "bias", "newest", "on_weights", "weigh"), CASES
)
def test_values_and_gradients(queries, keys, width, mask, bias, newest, on_weights, weigh):
    rng, heads, batch = np.random.default_rng(0), 2, 3
    slots, stop = np.arange(keys), keys if newest is None else newest + 1
    unpadded = (slots[:, None] >= np.arange(batch)) & (slots[:, None] < max(stop, mask.prefix))
    tokens = Tokens(*map(jnp.array, (slots, rng.integers(50, size=(keys, batch)), unpadded)))
    query_tokens = tokens.pick(slice(stop - queries, stop))
    shapes = [(heads, width, n, batch) for n in (queries, keys, keys)]
    inputs = [rng.normal(size=shape).astype(np.float32) for shape in (*shapes, heads)]

    def loss(kernel, inputs):
        q, k, v, slopes = inputs
        mixed = kernel(
            Heads(q, query_tokens, q[0, 0]),
            Heads(k, tokens, k[0, 0]),
            v,
            bias_of(bias, slopes),
            mask,
            width**-0.5,
            on_weights,
            weigh,
        )
        mixed *= query_tokens.attention_mask_LxB  # Nothing reads what a padding query finds.
        return jnp.sin(mixed).sum(), mixed

    @arranged_gradients()
    def results(kernel, run=lambda program, inputs: jax.jit(program)(inputs)):
        program = jax.grad(functools.partial(loss, kernel), has_aux=True)
        return jax.tree.leaves(run(program, inputs))

    expected = results(attend)
    # In the other cases these two hand the work on to `Matmul`.
    own = {Fused: queries == 1 or keys <= tuning.MAX_FUSED_KEYS + 1, Flash: bias is None}
    for kernel in (x for x in KERNELS if own.get(type(x), True)):
        # In CI, the two kernels that a CPU runs are compiled as they are for users.
        as_users = os.environ.get("ARITH_JAX_NO_SKIPS") and isinstance(kernel, Lanes | Triangle)
        given = results(kernel, as_the_product_compiles) if as_users else results(kernel)
        for found, wanted in zip(given, expected, strict=True):
            np.testing.assert_allclose(
                found, wanted, atol=3e-5 * abs(wanted).max(), err_msg=str(kernel)
            )


def test_a_setting_takes_the_plain_path(monkeypatch):
    assert kernel_for(0, lambda: 9, pretrained=False) is not attend
    monkeypatch.setenv("ARITH_JAX_PLAIN", "1")
    assert kernel_for(0, lambda: 9, pretrained=False) is attend


def test_cudnns_attention_traces_in_a_group(monkeypatch):
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91_000)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda _: True)
    monkeypatch.setattr(cudnn, "is_cuda_compute_capability_equal", lambda x: x == "9.0")

    def loss(x_HxExLxB, unpadded_LxB):
        heads = Heads(x_HxExLxB, Tokens(jnp.arange(33), 0 * unpadded_LxB, unpadded_LxB))
        return jnp.sin(Flash()(heads, heads, x_HxExLxB, None, CAUSAL, 1.0)).sum()

    runs = jnp.ones((5, 2, 8, 33, 3), jnp.bfloat16), jnp.ones((5, 33, 3), bool)
    assert "dot_product_attention_bwd" in str(jax.make_jaxpr(jax.vmap(jax.grad(loss)))(*runs))


@pytest.mark.parametrize("capability", ["9.0", "gfx942"])
def test_no_card_gets_cudnn_by_default(monkeypatch, capability):
    card = types.SimpleNamespace(platform="gpu", compute_capability=capability)
    monkeypatch.setattr(backend, "local_devices", lambda: [card])
    assert type(kernel_for(100, lambda: 100, pretrained=False)) is Fused
