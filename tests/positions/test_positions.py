"""Every scheme passes the conformance test, and gives the ids or biases worked out here by hand."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from arith_jax import InputError
from arith_jax.config.schema import make_config
from arith_jax.data.encoding import encode
from arith_jax.extend import Site, check_conformance
from arith_jax.models import ARCHITECTURES
from arith_jax.positions.registry import POSITIONS
from tests.helpers import TINY, config_flags, experiment_with, slow

MARKED = {"format.name": "aligned", "format.markers": "consecutive", "format.max_length": 8}


@slow
@pytest.mark.parametrize(
    ("scheme", "architecture"),
    [(x, y) for x in POSITIONS for y in ARCHITECTURES if y == "decoder" or not POSITIONS[x].causal],
)
def test_conformance(scheme, architecture):
    model = {"model.position": scheme, "model.architecture": architecture}
    model["model.layers"] = 2 if architecture == "decoder" else 1
    passed = check_conformance(make_config(TINY, MARKED, model))
    fixed = "none", "sinusoidal", "rope", "alibi", "hard_alibi", "randomized", "stick_breaking"
    learned = scheme not in fixed
    assert len(passed) == 7 + learned + (scheme != "none")


ALIGNED = {"format.name": "aligned"}
PLAIN = {"format.name": "plain"}
WORKED_IDS = [
    # <start> 0 7 + 9 5 = 2 0 1 <end>
    ("absolute", ALIGNED, "7+95", "0 1 2 3 4 5 6 7 8 9 10"),
    ("rope", ALIGNED | {"model.architecture": "encoder_decoder"}, "7+95", "0 1 2 3 4 5 6 1 2 3 4"),
    ("coupled", ALIGNED, "7+95", "0 3 2 1 3 2 1 2 3 4 0"),
    (
        "column",
        ALIGNED | {"model.architecture": "encoder_decoder"},
        "7+95",
        "0 3 2 1 3 2 1 2 3 4 0",
    ),
    ("coupled", ALIGNED | {"format.reverse_operands": True}, "7+95", "0 2 3 1 2 3 1 2 3 4 0"),
    ("abacus", ALIGNED | {"format.reverse_operands": True}, "7+95", "0 1 2 0 1 2 0 1 2 3 0"),
    # 0 7 9 5 2 0 1
    ("coupled", {"format.operand_digits": 2}, "7+95", "3 2 3 2 2 3 4"),
    # copy: 4 4 5 result: 4 4 5 <end>
    ("coupled", PLAIN | {"task": "copy"}, "4 4 5", "0 2 3 4 1 2 3 4 0"),
    # reverse the list: cat , pen result: pen , cat <end>
    ("coupled", PLAIN | {"task": "reverse"}, "cat, pen", "0 3 3 2 1 2 2 3 0"),
    # question: B 1 A 1 + A 5 result: B 1 A 6 <end>
    ("marker", PLAIN | {"format.markers": "ordered"}, "11+5", "0 2 2 1 1 0 1 1 0 2 2 1 1 0"),
]


@pytest.mark.parametrize(("scheme", "settings", "problem", "ids"), WORKED_IDS)
def test_worked_ids(cli, scheme, settings, problem, ids):
    flags = config_flags(settings | {"model.position": scheme})
    shown = cli("show", "--config=equivalence_add", *flags, problem, "--json")
    assert shown["positions"] == list(map(int, ids.split()))


def training_ids(scheme, problem, draws=300):
    experiment = experiment_with(ALIGNED | {"model.position": scheme, "format.max_length": 8})
    prompts, targets, _ = encode(experiment.format, [experiment.task.read_problem(problem)])
    tokens, piece = jnp.concatenate([prompts[0], targets[0]]), build(scheme, experiment)
    locator = piece.locator()

    def locate(key):
        return locator.locate(locator.begin(tokens[: prompts.shape[1]], key), tokens)[1]

    keys = jax.random.split(jax.random.key(0), draws)
    return np.array(jax.vmap(locate)(keys)), np.array(locate(None)), piece.capacity()


@pytest.mark.parametrize("scheme", ["coupled", "abacus"])
def test_training_offsets_reach_every_id_and_no_further(scheme):
    drawn, tested, capacity = training_ids(scheme, "7+95")
    assert set(drawn.ravel()) == set(range(capacity))
    assert all(len(set((ids - tested)[tested > 0])) == 1 for ids in drawn)


def test_randomized_ids_are_a_sorted_sample_of_the_range():
    drawn, tested, capacity = training_ids("randomized", "7+95")
    assert (np.diff([*drawn, tested]) > 0).all()
    assert drawn.min() == 0
    assert 0.9 * capacity < drawn.max() < capacity
    # The i-th of n sorted uniform draws has its mean in proportion to i.
    steps = np.diff(drawn.mean(axis=0))
    np.testing.assert_allclose(steps, steps.mean(), rtol=0.2)


def build(scheme, experiment=None, **model):
    settings = {"model.position": scheme, "model": {"heads": 2, "width": 4, **model}}
    experiment = experiment or experiment_with(ALIGNED | settings)
    return experiment.scheme(experiment.shape, experiment.format.layout)


def bias(scheme, params, query_ids, key_ids, kind="decoder", features=None):
    """HxQxK. Ids double as the tokens' places."""
    queries, keys = jnp.array(query_ids)[:, None], jnp.array(key_ids)[:, None]
    site = Site(kind, 0, queries, keys, queries - keys.T)
    features = features or [jnp.ones((1, 1, len(ids), 1)) for ids in (queries, keys)]
    variables = jax.tree.map(jnp.asarray, {"params": params})
    return np.array(scheme.apply(variables, site, *features, method="score"))[..., 0]


def hook(scheme, method, x, position):
    return np.ravel(scheme.apply({}, jnp.array(x), jnp.array([[position]]), method=method))


def test_none_sinusoidal_and_rope():
    x = np.array([1.0, 2, 3, 4])[:, None, None]
    assert hook(build("none"), "embed", x, 3).tolist() == [1, 2, 3, 4]
    waves = [math.sin(3), math.cos(3), math.sin(0.03), math.cos(0.03)]
    assert hook(build("sinusoidal"), "embed", x, 3) == pytest.approx(2 * x.ravel() + waves)
    turned = hook(build("rope", heads=1), "rotate", x[None], 3)
    fast, slow = (1 + 3j) * np.exp(3j), (2 + 4j) * np.exp(0.03j)
    assert turned == pytest.approx([fast.real, slow.real, fast.imag, slow.imag], abs=1e-6)


def test_rope_depends_on_the_distance_alone_however_far_the_position():
    query, key = np.random.default_rng(0).normal(size=(2, 1, 16, 1, 1))
    scheme = build("rope", heads=1, width=16)
    scores = [
        hook(scheme, "rotate", query, start + 3) @ hook(scheme, "rotate", key, start)
        for start in (0, 50_000, 2**30)
    ]
    assert scores == pytest.approx([scores[0]] * 3, abs=1e-5)


def test_alibi():
    slopes = [1 / 4, 1 / 16, 1 / 64, 1 / 256, 1 / 2, 1 / 8]
    found = bias(build("alibi", heads=6, width=6), {}, [2], range(4), "encoder")
    np.testing.assert_allclose(found[:, 0], -np.outer(slopes, [2, 1, 0, 1]))


def test_t5():
    table = np.tile(np.arange(32.0), (2, 1))
    keys = [500, 499, 485, 484, 468, 373, 0]
    assert bias(build("t5"), {"decoder": table}, [500], keys)[0, 0].tolist() == [
        0,
        1,
        15,
        16,
        21,
        31,
        31,
    ]
    both_ways = bias(build("t5"), {"encoder": table}, [20], [20, 19, 21, 4, 36], "encoder")
    assert both_ways[0, 0].tolist() == [0, 1, 17, 10, 26]


def test_deberta():
    def dense(factor):
        return {"kernel": np.full((1, 1), factor), "bias": np.zeros(1)}

    # The vector of distance d is d, and distances are clipped to -2 .. 1.
    params = {"encoder": np.array([[-2.0, -1, 0, 1]])}
    params |= {"encoder_0_key": dense(1.0), "encoder_0_query": dense(10.0)}
    features = [jnp.full((1, 1, 1, 1), 3.0), jnp.arange(1.0, 7).reshape(1, 1, 6, 1)]
    scheme = build("deberta", heads=1, width=1, max_distance=2)
    found = bias(scheme, params, [2], range(6), "encoder", features)
    distances = np.array([1, 1, 0, -1, -2, -2])
    assert found[0, 0].tolist() == (3 * distances + 10 * distances * np.arange(1, 7)).tolist()


def test_fire():
    # An MLP that passes its input through, with c = 1 and L = 4.
    params = {"decoder_0_c": 1.0, "decoder_0_l": 4 / 32}
    params["decoder_0_up"] = np.stack([np.ones(32), np.zeros(32)])
    params["decoder_0_down"] = {"kernel": np.full((2, 32), 1 / 32)}
    found = bias(build("fire"), params, [2, 9], [0, 2])[0]
    expected = [[math.log(3, 5), 0], [1, math.log(8, 10)]]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_column():
    table = np.tile([1.0, 2, 3, 4, 5], (2, 1))
    found = bias(build("column"), {"decoder_0": table}, [1, 2, 5], range(9))[0]
    assert np.where(found < -1e6, 0, found).tolist() == [
        [2, 3, 4, 5, 0, 0, 0, 0, 0],
        [0, 2, 3, 4, 5, 0, 0, 0, 0],
        [0, 0, 0, 1, 2, 3, 4, 5, 0],
    ]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"model.position": "marker"}, "reads positions from markers"),
        ({"model.position": "coupled", "format.name": "plain"}, "each token's column"),
        ({"model.position": "column", "format.name": "fine_steps"}, "each token's column"),
        ({"model.position": "column", "format.reverse_answer": False}, "reversed answer"),
        ({"model.position": "rope", "model.heads": 16}, "each head has 3"),
        ({"model.position": "t5", "model.max_distance": 16}, "above 16"),
    ],
)
def test_a_pairing_without_meaning_is_refused(settings, reason):
    with pytest.raises(InputError, match=reason):
        experiment_with(settings)
