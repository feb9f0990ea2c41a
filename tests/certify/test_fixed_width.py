"""`certify` at a fixed width, against the whole lattice and a checker in NumPy.

`fixtures/adders.npz` has weights that `train --config=ten_digits` gave under the keys of `SHAPE`
and `ADDERS`, with 30,000 steps and a weight decay of 0.01.
"""

import csv
import functools
import itertools
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arith_jax
from arith_jax.certify.affine import TURNING_POINTS, Affine, Box, Slopes
from arith_jax.certify.fixed_width import proof
from arith_jax.certify.fixed_width.checker import Checker
from arith_jax.certify.fixed_width.proof import model_margins
from arith_jax.certify.fixed_width.sets import Sets, first_sets
from arith_jax.certify.fixed_width.text import FixedText, random_sums
from arith_jax.certify.rounding import EXACT, FLOAT32
from arith_jax.config.presets import resolve_config
from arith_jax.config.schema import make_config
from arith_jax.inference.answerer import Model
from arith_jax.inference.predict import Predictor
from arith_jax.models.decoder import Decoder
from arith_jax.nn import layers
from arith_jax.nn.layers import ACTIVATIONS
from arith_jax.runtime import tuning
from tests import numpy_checker
from tests.helpers import (
    ROOT,
    adder_params,
    experiment_with,
    optimized,
    random_params,
    require,
    slow,
    stored_run,
    wild_params,
)

PUBLISHED = ROOT.parent / "shared" / "data" / "adders"
SIGNS = "--config=ten_digits:text=signs", "--heads=1"
SIGNS += "--config.model.norm=rms", "--config.model.norm_epsilon=1e-8"


def keys_for(base, width):
    sizes = {"data.digits": width, "format.operand_digits": width, "data.test_size": 2}
    return sizes | {"options.base": base, "data.carry_share": 0.0}


GPT = {"position": "absolute", "norm": "layer", "activation": "gelu", "tied_head": False}
GPT |= {"rope_base": 10_000.0}
SHAPE = {"model.heads": 2, "model.head_width": 6, "model.mlp_width": 8}
ADDERS = {
    "10_2": keys_for(10, 2) | {"model": GPT | {"width": 12, "head_width": 4, "mlp_width": 32}},
    "4_3": keys_for(4, 3) | {"model.mlp_width": 16},
    "10_3": keys_for(10, 3),
    "10_10": {},
}


def stored_adder(path, name):
    return stored_run(
        path, make_config(resolve_config("ten_digits", SHAPE), ADDERS[name]), adder_params(name)
    )


@pytest.fixture
def by_bounds(monkeypatch):
    """No sample then finds a fault, and only single sums are run."""
    monkeypatch.setattr(tuning, "MAX_SUMS_RUN", 1)
    monkeypatch.setattr(proof, "_SAMPLED", 1)


@functools.cache
def all_texts(base, width):
    pairs = itertools.product(range(base**width), repeat=2)
    return np.array([list(map(int, x[1])) for x in numpy_checker.padded_sums(pairs, base, width)])


def models_near_the_line(margins_with, texts, params, seed):
    """Moves the weights one random way: until the margin is small, just below 0, and further."""
    rng = np.random.RandomState(seed)
    way = jax.tree.map(lambda x: rng.normal(size=x.shape) * abs(x).mean(), params)

    def moved(size):
        return jax.tree.map(lambda x, y: np.float32(x + size * y), params, way)

    near, far = 0.0, 0.32
    for _ in range(9):
        middle = (near + far) / 2
        tried = moved(middle)
        right = all(margins_with(tried, part).min() > 0 for part in np.array_split(texts, 20))
        near, far = (middle, far) if right else (near, middle)
    return moved(0.85 * near), moved(far), moved(1.2 * far)


@slow
@pytest.mark.parametrize(
    ("name", "seeds"), [("4_3", [100, *range(1_200, 1_211)]), ("10_2", range(700, 705))]
)
@optimized
def test_the_verdict_is_the_lattices_on_both_sides_of_the_line(tmp_path, by_bounds, name, seeds):
    """Each seed gives three models, so there are 51 in all."""
    run, (base, width) = stored_adder(tmp_path, name), map(int, name.split("_"))
    whole, texts, counts = range(base**width), all_texts(base, width), []
    trained = jax.tree.map(np.array, run.params)

    def margins_with(params, texts):
        margins = numpy_checker.margins_of(run.config.model, params, texts)
        return margins[:, -width - 1 :].min(axis=1)

    for seed in seeds:
        for params in models_near_the_line(margins_with, texts, trained, seed):
            model = run.edited(params=params)
            margins = margins_with(params, texts).reshape(len(whole), -1)
            result, lattice = model.certify(), model.score_lattice(whole, whole)
            counts.append(wrong := len(whole) ** 2 - lattice.correct)
            assert wrong == (margins < 0).sum()
            assert result["verdict"] == ("refuted" if wrong else "proved")
            assert result["in_exact_arithmetic"] == result["verdict"]
            if wrong:
                a, b = (int(x, base) for x in result["counterexample"].split("+"))
                assert margins[a, b] < 0
            else:
                assert result["views_settled"] == margins.size * (width + 1)
                assert result["views_run"] < result["views"] / 4
                assert 0 < result["least_margin"] < margins.min()
    assert counts.count(0) == len(seeds)
    assert counts.count(1) >= len(seeds) / 2


@slow
@optimized
def test_a_million_pairs_agree_with_the_lattice(tmp_path, by_bounds):
    run, verdicts = stored_adder(tmp_path, "10_3"), []
    rng, whole = np.random.RandomState(0), range(1_000)
    way = jax.tree.map(lambda x: rng.normal(size=x.shape) * abs(x).mean(), run.params)
    near, far = 0.0, 0.16
    for _ in range(6):  # The verdicts themselves close in on the line.
        size = (near + far) / 2
        params = jax.tree.map(lambda x, y, size=size: np.float32(x + size * y), run.params, way)
        model = run.edited(params=params)
        right = model.score_lattice(whole, whole).correct == 10**6
        verdicts.append(model.certify()["verdict"])
        assert verdicts[-1] == ("proved" if right else "refuted")
        near, far = (size, far) if right else (near, size)
    assert set(verdicts) == {"proved", "refuted"}


def random_model(keys, scale=0.5):
    sizes = {"layers": 1, "heads": 2, "width": 4, "head_width": 2, "mlp_width": 5}
    keys = keys_for(3, 3) | {"data.train_size": 9, "data.ood_digits": 0} | keys
    experiment = experiment_with({f"model.{name}": x for name, x in sizes.items()} | keys)
    model = Model(experiment, Predictor.of(experiment, random_params(experiment, scale=scale)))
    text = FixedText.of(experiment)
    return model, text, Checker(model, text)


@pytest.mark.parametrize(
    "block",
    [
        {"position": "absolute", "norm_position": "both", "activation": "geglu"},
        *(
            pytest.param(case, marks=slow)
            for case in [
                {"position": "rope", "norm": "rms", "activation": "swiglu", "qk_norm": True},
                {"position": "alibi", "norm": "none", "activation": "relu", "window": 6},
                {"position": "deberta", "norm_position": "after", "activation": "exact_gelu"},
            ]
        ),
    ],
    ids=str,
)
@optimized
def test_no_bound_exceeds_a_margin_in_its_set_however_large_the_weights(block):
    """NumPy gives the exact margins, and the model itself the rounded ones."""
    keys = {f"model.{name}": x for name, x in block.items()} | keys_for(2, 3)
    first, text, _ = random_model(keys | {"format.signs": True})
    experiment, informative, used = first.experiment, 0, 0.0
    for seed in range(12):
        params = wild_params(experiment, seed, decades=seed // 2)
        model = Model(experiment, first.predictor.with_params(params))
        checker, sets, seen = (
            Checker(model, text),
            functools.reduce(Sets.joined, first_sets(text)),
            0,
        )
        while sets.size:  # Every set is cut, down to single sums.
            owners, digits = sets.sums(text.base)
            rows, places = np.arange(len(owners)), sets.place_N[owners]
            exact = numpy_checker.margins_of(experiment.config.model, params, text.tokens(digits))
            exact = exact[rows, text.prompt - 1 + places]
            rounded = model_margins(model, text, digits).reshape(len(rows), -1)[rows, places]
            found, low = checker.bounds(sets, FLOAT32), checker.bounds(sets, EXACT).margin[owners]
            assert np.bincount(owners).tolist() == sets.counts().tolist()
            assert (low <= exact).all()
            assert (found.margin[owners] <= np.minimum(exact, rounded)).all()
            many = sets.counts() > 1
            lone, gaps = ~many[owners], exact - found.margin[owners]
            if seed < 2:  # With ordinary weights, a lone view's bounds are close.
                np.testing.assert_allclose(low[lone], exact[lone], atol=1e-8)
                assert (gaps[lone] < 0.01).all()
            informative += np.isfinite(gaps).sum() * (seed >= 6)
            used, seen = max(used, ((exact - rounded) / gaps).max()), seen + (~many).sum()
            halves = sets.pick(many).cut(found.column[many], found.half_2x2xK[many])
            sets = functools.reduce(Sets.joined, halves)
        assert seen == 8**2 * 4
    assert informative > 500
    assert used > 0.005  # The model's real rounding is a visible part of its bound.


@pytest.mark.parametrize("name", [*ACTIVATIONS, "norm"])
def test_affine_arithmetic_encloses_every_result(name):
    rng = np.random.RandomState(0)
    centres, sizes = rng.normal(0, 3, (300, 3)), 10 ** rng.uniform(-2, 1, (300, 1, 1))
    slopes, remainders = sizes * rng.normal(size=(300, 2, 3)), sizes[:, 0] * rng.rand(300, 3) / 9
    unknowns, rests = (np.clip(rng.normal(size=(200, n)), -1, 1) for n in (2, 3))
    kernel = rng.normal(size=(3, 3))

    def function(x):
        if name == "norm":
            squares, floor = x.mean_square()
            return x * squares.through(lambda y: (y + 1e-3) ** -0.5, floor=floor)
        return x.through(ACTIVATIONS[name], TURNING_POINTS[name])

    def misses(centre, slopes, remainder):
        y = function(Affine(centre, Box(remainder), Slopes(slopes)).linear(kernel))
        x = (centre + unknowns @ slopes + rests * remainder) @ kernel.T
        size = jnp.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-3)
        truth = x / size if name == "norm" else ACTIVATIONS[name](x)
        missed = abs(truth - y.centre_F - unknowns @ y.slopes.matrix_KxF)
        return missed / (y.remainder.radius_F + 1e-12)

    with jax.enable_x64():
        assert 0.9 < float(jax.jit(jax.vmap(misses))(centres, slopes, remainders).max()) <= 1 + 1e-9


TEMPLATE = {"format.name": "template", "format.template": "$pad(a)+rev(pad(b))=rev(pad(c))$"}


@pytest.mark.parametrize(
    "keys",
    [
        TEMPLATE | {"format.vocabulary": "$ 2 + ... 0", "model.position": "t5"},
        {"model.position": "column", "model.tied_head": True},
        *(
            pytest.param(keys, marks=slow)
            for keys in [
                TEMPLATE | {"format.markers": "ordered", "model.position": "marker"},
                {"model.position": "coupled", "format.signs": True, "options.base": 13},
                {"model.position": "abacus", "format.zero_borders": True},
                {"model.position": "hard_alibi", "format.reverse_operands": True},
                *({"model.position": name} for name in ("fire", "sinusoidal", "none")),
            ]
        ),
    ],
    ids=str,
)
def test_the_tables_give_the_models_margins_in_every_scheme_and_text(keys):
    model, text, checker = random_model(keys)
    sums = random_sums(np.random.RandomState(1), text.base, text.columns, 50)
    worked = model.experiment.codec.encode([text.problem(x) for x in sums])
    assert np.array_equal(text.tokens(sums), np.hstack(worked[:2]))
    views, expected = text.views(sums), model_margins(model, text, sums)
    np.testing.assert_allclose(checker.margins(views, EXACT), expected, atol=1e-5)
    assert (checker.margins(views, FLOAT32) < expected).all()
    assert np.array_equal(text.digits_of(text.problem(sums[0])), sums[0])
    assert sum(x.counts().sum() for x in first_sets(text)) == text.pairs * text.places


@optimized
def test_a_proof_goes_on_from_where_it_stopped(tmp_path, cli, by_bounds):
    run, results = stored_adder(tmp_path, "4_3"), []
    while not results or results[-1]["verdict"] == "undecided":
        results.append(run.certify(seconds=1e-6))
    settled = [result["views_settled"] for result in results]
    assert len(set(settled)) > 1
    assert settled == sorted(settled)
    whole = run.edited().certify()
    for key in ("verdict", "pairs", "views_run", "least_margin"):
        assert results[-1][key] == whole[key]
    (progress,) = (tmp_path / "certify" / "progress").iterdir()
    progress.write_bytes(progress.read_bytes()[:99])
    assert "right on all 4,096 pairs of up to 3 digits" in cli("certify", f"--workdir={tmp_path}")


@optimized
def test_the_bound_on_rounding_follows_the_logits_and_a_smaller_lead_is_undecided(tmp_path, cli):
    run = stored_adder(tmp_path / "run", "4_3")
    scale = run.params["final_norm"]["scale"]
    faint, loud = (
        run.edited(params={"final_norm/scale": scale * x}).certify() for x in (1e-4, 1e4)
    )
    assert faint["verdict"] == loud["verdict"] == "proved"
    assert loud["allowance"] == pytest.approx(1e8 * faint["allowance"], rel=0.05)

    # The output's bias takes a constant out of the values again, but float32 keeps fewer digits.
    params = jax.tree.map(np.array, run.params)
    params["block_0"]["attention"]["value"]["bias"] += 2**15
    output = params["block_0"]["attention"]["output"]
    output["bias"] -= 2**15 * output["kernel"].sum(axis=1)
    saved = run.edited(params=params).save(tmp_path / "saved")
    result = saved.certify()
    assert (result["verdict"], result["in_exact_arithmetic"]) == ("undecided", "proved")
    assert 0 < result["least_margin"] <= result["closest_margin"]
    assert f"leads by {result['closest_margin']:.3g}" in result["reason"]
    assert len(result["doubtful_view"][0]) == 10
    text = cli("certify", f"--workdir={tmp_path / 'saved'}")  # This call resumes a finished search.
    assert text.startswith("Undecided")
    assert "without rounding, the verdict is proved" in text

    huge = run.edited(params={"final_norm/scale": scale * 1e30}).certify()
    assert (huge["verdict"], huge["in_exact_arithmetic"]) == ("undecided", "proved")
    assert "overflow" in huge["reason"]


@optimized
def test_a_model_that_differs_from_the_proofs_equations_is_not_proved(tmp_path, monkeypatch):
    run = stored_adder(tmp_path, "4_3")
    call = layers.RmsNorm.__call__
    monkeypatch.setattr(layers.RmsNorm, "__call__", lambda *x: 1.01 * call(*x))
    result = run.certify()
    assert (result["verdict"], result["least_margin"]) == ("undecided", None)
    assert "differ from the proof's" in result["reason"]


@optimized
def test_a_fault_that_only_free_generation_shows_refutes_the_model(tmp_path, monkeypatch):
    run, extend = stored_adder(tmp_path, "4_3"), Decoder.extend

    def faulty(*arguments, **named):
        logits, cache = extend(*arguments, **named)
        return -logits, cache

    monkeypatch.setattr(Decoder, "extend", faulty)
    result = run.certify()
    assert result["views_settled"] == result["views"]
    assert (result["verdict"], result["in_exact_arithmetic"]) == ("refuted", "undecided")


@optimized
def test_progress_of_an_earlier_checker_is_not_resumed(tmp_path, monkeypatch, by_bounds, capsys):
    run = stored_adder(tmp_path, "4_3")
    with monkeypatch.context() as earlier:
        earlier.setattr("arith_jax.certify.proof.CHECKER", 3)
        assert run.certify()["verdict"] == "proved"
    arith_jax.load_run(tmp_path)
    assert "stale" in capsys.readouterr().err
    result = run.certify(seconds=1e-6)
    assert (result["verdict"], result["least_margin"]) == ("undecided", None)
    assert "time ran out" in result["reason"]


def check_ten_digits(run, result, text="zeros"):
    """Holds a verdict to NumPy, on its counterexample or on sums with many zeros and nines."""
    sums = random_sums(np.random.RandomState(1), 10, 11, 3_000)
    pairs = (sums[:, :2] * 10 ** np.arange(11)).sum(axis=2).tolist()
    if problem := result["counterexample"]:
        pairs = [list(map(int, problem.split("+")))]
        assert run.ask(problem) == [result["answer"]] != [str(sum(pairs[0]))]
    texts = numpy_checker.padded_sums(pairs, 10, 10, text)
    margins = numpy_checker.least_margins(run.config.model, run.params, "0123456789+=", texts)
    assert result["pairs"] == 10**20
    if problem:
        assert margins[problem] < 0
    else:
        assert 0 < result["least_margin"] <= min(margins.values())


@slow
@optimized
def test_our_adder_is_proved_on_all_pairs_of_ten_digits(tmp_path):
    run = stored_adder(tmp_path, "10_10")
    assert sum(x.size for x in jax.tree.leaves(run.params)) <= 1_000
    result = run.certify()
    assert result["verdict"] == "proved"
    check_ten_digits(run, result)


@slow
@pytest.mark.parametrize(
    ("name", "margin"),
    [
        ("staghado_122", None),
        ("rezabyt_311.pt", None),
        ("staghado_122_lbfgs", 2.4),
        ("dimopep_140", 1.5),
        ("vijec_52", 0.3),
    ],
)
@optimized
def test_the_published_adders_are_decided(torch, cli, tmp_path, monkeypatch, name, margin):
    """The first two margins are the least that a separate search found at attention's extremes."""
    require(PUBLISHED.is_dir(), "needs ../shared/data/adders")
    text = "signs" if name.endswith(".pt") else "zeros"
    flags = SIGNS if text == "signs" else ["--config=ten_digits"]
    cli("import", PUBLISHED / name, *flags, f"--workdir={tmp_path}")
    monkeypatch.setattr(proof, "_SAMPLED", 20)  # So the bounds must lead to the fault.
    run = arith_jax.load_run(tmp_path)
    result = run.certify()
    assert result["verdict"] == ("proved" if margin else "refuted")
    check_ten_digits(run, result, text)
    if margin:
        assert result["least_margin_seen"] == pytest.approx(margin, abs=0.1)
        return
    with (PUBLISHED / f"{name.removesuffix('.pt')}_failures.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert run.ask(*(f"{x['a']}+{x['b']}" for x in rows)) == [x["model_said"] for x in rows]
    assert run.score_lattice(range(10**10), range(10**10), sample=2_000).correct > 1_990


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model.layers": 2}, "applied once"),
        ({"model.loops": 2}, "applied once"),
        ({"model.mixer": "lstm", "model.position": "none", "model.qk_norm": False}, "its mixer"),
        ({"model.position": "randomized"}, "depend on the problem"),
        ({"model.position": "forgetting"}, "depends on the other tokens"),
        ({"model.canon": "A"}, "Canon"),
        ({"model.architecture": "encoder_decoder"}, "whole prompt"),
        ({"model.dtype": "bfloat16"}, "float32"),
        ({"task": "subtract"}, "plain sum"),
        ({"options.modulus": 7}, "plain sum"),
        ({"options.operand_count": 3}, "two operands"),
        ({"options.base": 101}, "base 100"),
        ({"format.reverse_answer": False}, "units first"),
        (TEMPLATE | {"format.template": "pad(a)+b=rev(pad(c))"}, "no fixed width"),
        (TEMPLATE | {"format.markers": "random"}, "format.markers=ordered"),
    ],
    ids=str,
)
def test_other_runs_are_refused_with_the_reason(keys, cause):
    with pytest.raises(arith_jax.InputError, match=cause):
        FixedText.of(experiment_with({"model.layers": 1} | keys))


@slow
@optimized
@pytest.mark.parametrize("name", ["underflow", "window_mask", "rounding"])
def test_a_wrong_model_with_extreme_weights_is_not_proved(name, tmp_path, capsys):
    source = ROOT.parent / "shared" / "data" / "false_proofs" / name
    require(source.is_dir(), "needs ../shared/data/false_proofs")
    run = arith_jax.load_run(shutil.copytree(source, tmp_path / name))
    assert ("does not stand" in capsys.readouterr().err) == (name == "underflow")
    result = run.certify()
    assert result["verdict"] == ("refuted" if name == "underflow" else "undecided")
    exact = {"underflow": "refuted", "window_mask": "undecided", "rounding": "proved"}
    assert result["in_exact_arithmetic"] == exact[name]


def test_a_template_with_a_digit_is_refused_where_ids_follow_the_digits():
    keys = {"format.name": "template", "format.template": "pad(a)+pad(b)=0pad(c)"}
    with pytest.raises(arith_jax.InputError, match="digit of its own"):
        FixedText.of(experiment_with(keys | {"model.layers": 1, "model.position": "abacus"}))
