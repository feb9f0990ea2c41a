"""`certify` on trained models: its verdicts, planted faults, resuming and refusals."""

import itertools
import json
import shutil
import types
import unittest.mock

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax.certify import proof, prove
from arith_jax.certify.any_length import proof as any_length
from arith_jax.certify.any_length.probe import Probe
from arith_jax.certify.any_length.receptive_field import receptive_field_of
from arith_jax.certify.any_length.views import Views, all_views
from arith_jax.certify.rounding import EXACT
from arith_jax.config.presets import resolve_config
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.experiment import Experiment
from arith_jax.inference.answerer import Model
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import tuning
from arith_jax.storage import files
from tests import numpy_checker
from tests.certify.test_views import LISTS, OPEN, SUMS, TUTOR, same_order, views_in
from tests.helpers import (
    ROOT,
    adder_params,
    experiment_with,
    optimized,
    optimizing,
    random_params,
    slow,
    snapshot,
    stored_run,
)

ADDER = {"options.base": 3, "model.width": 32, "steps": 3_000, "eval_every": 3_000}
ADDER |= {"data.digits": 6, "data.ood_digits": 0, "data.carry_share": 0.0, "data.alpha": 0.5}
ADDER |= {"data.train_size": 8_000, "data.test_size": 2}
SAMPLE = {"lengths": [8, 30], "examples": 20}


def trained_run(path, preset, overrides):
    arith_jax.train_run(preset, path, {"test.lengths": ""} | overrides)
    return path


@pytest.fixture(scope="module")
@optimizing()
def tutor(tmp_path_factory):
    return trained_run(tmp_path_factory.mktemp("tutor") / "run", "tutor:view=short", {})


@pytest.fixture(scope="module")
def adder(tmp_path_factory):
    """Its weights are those that `train --config=column_add` gave under the keys of `ADDER`."""
    path = tmp_path_factory.mktemp("adder") / "run"
    stored_run(path, resolve_config("column_add", ADDER), adder_params("column"))
    return path


@pytest.fixture
def by_bounds(monkeypatch):
    """Small models then go the way of large ones, with no sample to find a fault for them."""
    monkeypatch.setattr(tuning, "MAX_VIEWS_RUN", 0)
    monkeypatch.setattr(tuning, "MIN_VIEWS_BOUNDED", 20)
    monkeypatch.setattr(any_length, "_SAMPLED", 1)


def numpy_margins(loaded, texts):
    model, vocabulary = loaded.experiment.config.model, loaded.experiment.format.vocabulary
    return numpy_checker.least_margins(model, loaded.params, vocabulary, texts)


def test_a_short_tutor_is_proved_with_the_margin_that_numpy_finds(tutor, cli):
    result = cli("certify", f"--workdir={tutor}", "--json")
    assert (result["verdict"], result["counterexample"]) == ("proved", None)
    assert result["views"] == result["views_settled"] == result["views_run"]
    margins = numpy_margins(LoadedModel.load(tutor), numpy_checker.tutor_copies(4))
    assert result["least_margin_seen"] == pytest.approx(min(margins.values()), abs=1e-4)
    assert result["least_margin"] == pytest.approx(result["closest_margin"] - result["allowance"])
    assert 1e-5 < result["allowance"] < 0.1
    with open(result["file"]) as file:
        assert json.load(file)["verdict"] == "proved"
    assert "right at every length" in cli("certify", f"--workdir={tutor}")


def test_its_untrained_checkpoint_is_refuted_by_a_shortest_problem(tutor, cli):
    result = cli("certify", f"--workdir={tutor}", "--step=0", "--json")
    problem = result["counterexample"]
    assert (result["verdict"], result["in_exact_arithmetic"]) == ("refuted", "refuted")
    assert len(problem) == 1
    assert arith_jax.load_run(tutor, step=0).ask(problem) == [result["answer"]] != [problem]
    assert f"gets {problem} wrong" in cli("certify", f"--workdir={tutor}", "--step=0")


@slow
@optimized
def test_numpy_agrees_on_every_checkpoint_of_a_binary_adder(tmp_path):
    recipe = {"options.base": 2, "steps": 900, "checkpoint_every": 100, "data.digits": 7}
    # Fresh problems may repeat, so the few of one digit, which have views of their own, are common.
    recipe |= {"data.fresh": True, "data.train_size": 1}
    path = trained_run(tmp_path, "column_add", ADDER | recipe)
    newest, verdicts = LoadedModel.load(path), []
    for loaded in map(newest.at, (0, 100, 200, 900)):
        result = prove.certify(loaded)
        # Seven digits hold every view: five columns, a carry into them, and a digit above them.
        longest = 7 if result["verdict"] == "proved" else 5
        margins = numpy_margins(loaded, numpy_checker.column_sums(2, longest))
        wrong = [problem for problem, margin in margins.items() if margin < 0]
        verdicts.append(result["verdict"])
        assert result["verdict"] == ("refuted" if wrong else "proved")
        assert result["in_exact_arithmetic"] == result["verdict"]
        if wrong:
            assert result["counterexample"] in wrong
            assert len(result["counterexample"]) == min(map(len, wrong))
        else:
            assert result["least_margin_seen"] == pytest.approx(min(margins.values()), abs=1e-4)
            assert result["mask_gap"] > 9e8
    assert (verdicts[0], verdicts[-1]) == ("refuted", "proved")


BLOCKS = [
    {"norm_position": "after"},
    {"norm_position": "both", "norm": "rms", "activation": "swiglu"},
    {"norm": "none", "activation": "relu", "biases": False},
    {"activation": "geglu", "tied_head": True},
    {"activation": "exact_gelu", "loops": 2, "input_injection": True},
    {"qk_norm": True, "head_width": 6},
]


@pytest.mark.parametrize(
    "block", [BLOCKS[0], *(pytest.param(x, marks=slow) for x in BLOCKS[1:])], ids=str
)
def test_the_proof_reads_what_numpy_computes_under_every_block_option(block):
    model = {"layers": 1, "heads": 2, "width": 8, "position": "alibi", "window": 2} | block
    experiment = Experiment.from_config(resolve_config("tutor:view=short", {"model": model}))
    params = random_params(experiment, scale=0.6)
    loaded = Model(experiment, Predictor.of(experiment, params))
    views = Views(receptive_field_of(experiment))
    probe = Probe(loaded, views.positions_L)
    margins = probe.margins(np.concatenate(list(map(all_views, views.products()))), EXACT)
    expected = min(numpy_margins(loaded, numpy_checker.tutor_copies(3)).values())
    assert margins.min() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("verdict", "checker"), [("proved", {}), ("refuted", {"checker": 3})])
def test_opening_a_run_warns_of_a_stale_proof_and_writes_nothing(
    tmp_path, capsys, verdict, checker
):
    stored_run(tmp_path, resolve_config("column_add", {}))
    files.write_json(tmp_path / "certify" / "step0_0.json", {"verdict": verdict} | checker)
    before = snapshot(tmp_path)
    arith_jax.load_run(tmp_path)
    assert ("does not stand" in capsys.readouterr().err) == (verdict == "proved")
    assert snapshot(tmp_path) == before


@optimized
def test_bounds_settle_many_views_and_stay_below_the_true_margin(adder, request):
    exact = arith_jax.load_run(adder).certify()
    request.getfixturevalue("by_bounds")
    bounded = arith_jax.load_run(adder).certify()
    assert exact["verdict"] == bounded["verdict"] == "proved"
    assert bounded["views_run"] < 0.8 * bounded["views"]
    assert 0 < bounded["least_margin"] <= exact["least_margin_seen"]


@pytest.fixture(scope="module")
def mlp_inputs(adder):
    """All views, and for each the query's stream, centred and scaled as the MLP's norm does."""
    loaded = LoadedModel.load(adder)
    views = Views(receptive_field_of(loaded.experiment))
    listed = np.concatenate(list(map(all_views, views.products())))

    def stream(params, rows):
        kept = []
        hooks = {"block_0/resid_mid": lambda x, *_: kept.append(x[:, -1]) or x}.get
        positions = np.broadcast_to(views.positions_L[:, None], rows.shape)
        loaded.experiment.model().clone(hooks=hooks).apply({"params": params}, rows, positions, 1)
        return kept[0]

    x = np.array(jax.jit(stream)(loaded.params, listed[:, :-1].T)).T
    x = x.astype(float) - x.mean(1, keepdims=True)
    return loaded, views, listed, x / np.sqrt(x.var(1, keepdims=True) + 1e-5)


def with_fault(params, inputs, candidates, wrong_token):
    """Rewires the weakest hidden unit, so that it fires on the loneliest candidate alone."""
    others, own = np.partition(inputs[candidates] @ inputs.T, -2, axis=1)[:, -2:].T
    best = np.argmax(own - others)
    params = jax.tree.map(lambda x: np.array(x), params)
    up, down, norm = (params["block_0"][x] for x in ("mlp_up", "mlp_down", "mlp_norm"))
    unit = np.argmin(np.linalg.norm(up["kernel"], axis=1) * np.linalg.norm(down["kernel"], axis=0))
    gain = 20 / (own - others)[best]
    up["kernel"][unit] = gain * inputs[candidates[best]] / norm["scale"]
    up["bias"][unit] = -gain * (own + others)[best] / 2 - up["kernel"][unit] @ norm["bias"]
    down["kernel"][:, unit] = 100 * params["head"]["kernel"][wrong_token]
    return params


@pytest.fixture(scope="module")
def sampled_views(adder):
    """Those that occur when `eval lengths` scores the adder."""
    with unittest.mock.patch.object(LoadedModel, "complete", autospec=True) as complete:
        complete.side_effect = lambda loaded, problems: loaded.answerer.complete(problems)
        arith_jax.load_run(adder).edited().score_lengths(**SAMPLE)
    experiment = LoadedModel.load(adder).experiment
    problems = [problem for call in complete.call_args_list for problem in call.args[1]]
    return {same_order(experiment, x) for one in problems for x in views_in(experiment, one)}


@pytest.mark.parametrize(
    ("filled", "columns"),
    [
        pytest.param([0, 2, 2, 2, 2], 3, id="start"),
        pytest.param([3, 3, 2, 2, 2], 5, id="middle"),
        pytest.param([3, 3, 2, 2, 0], 3, id="end"),
        pytest.param([3, 3, 2, 0, 0], 2, id="stop"),
    ],
)
@optimized
def test_a_fault_in_one_view_is_refuted_though_samples_miss_it(
    adder, mlp_inputs, sampled_views, by_bounds, filled, columns
):
    """`filled` counts the tokens in each column of the view, and so says where in a text it is."""
    loaded, views, listed, inputs = mlp_inputs
    counts = [(listed[:, :-1][:, views.slots_L == slot] >= 0).sum(axis=1) for slot in range(5)]
    there = np.flatnonzero((np.transpose(counts) == filled).all(axis=1))
    drawn = np.random.RandomState(0).permutation(there)[:100]
    candidates = [x for x in drawn if views.slots_of(listed[x]) not in sampled_views]
    params = with_fault(loaded.params, inputs, candidates, loaded.experiment.format.ids["+"])
    margins = Probe(loaded.edited({}, params), views.positions_L).model_margins(listed)
    (wrong,) = listed[margins <= 0]

    sound = arith_jax.load_run(adder)
    faulty = sound.edited(params=params)
    assert {cell["accuracy"] for cell in faulty.score_lengths(**SAMPLE)["cells"]} == {1}
    result = faulty.certify()
    assert result["verdict"] == result["in_exact_arithmetic"] == "refuted"
    text, experiment = result["counterexample"], loaded.experiment
    total = np.base_repr(sum(int(x, 3) for x in text.split("+")), 3)
    assert faulty.ask(text) != [total] == sound.ask(text)
    problem = experiment.task.read_problem(text)
    met = {same_order(experiment, view) for view in views_in(experiment, problem)}
    assert views.slots_of(wrong) in met
    # A leading column of zeros needs one more above it, and a carry into the view one more below.
    lowest = [int(experiment.format.vocabulary[x]) for x in views.slots_of(wrong)[0]]
    carried = bool(lowest) and sum(lowest[:2]) % 3 != lowest[2]
    assert problem.length <= carried + columns + 1


def test_a_wrong_view_that_no_problem_reaches_refutes_nothing(tutor, monkeypatch):
    """The automaton is widened by a turn that the machine never takes."""
    procedure = type(LoadedModel.load(tutor).experiment.format.automaton.procedure)
    turns = procedure.turns

    def more_turns(self, state):
        for step, after in turns(self, state):
            yield step, after
            if after is None:
                yield step._replace(given=("7",), written=("3",)), None

    monkeypatch.setattr(procedure, "turns", more_turns)
    result = arith_jax.load_run(tutor).edited().certify()
    assert (result["verdict"], result["counterexample"]) == ("undecided", None)
    assert result["doubtful_view"][-2:] == [["7"], ["3"]]


def test_a_right_token_that_leads_by_less_than_rounding_is_proved_only_without_it(tutor):
    """The same large vector is added to every row of the head, which changes no lead."""
    run = arith_jax.load_run(tutor)
    result = run.edited(params={"head/kernel": run.params["head"]["kernel"] + 2.0**17}).certify()
    assert (result["verdict"], result["in_exact_arithmetic"]) == ("undecided", "proved")
    assert 0 < result["closest_margin"] < result["allowance"]
    assert f"by {result['allowance']:.3g}" in result["reason"]


@optimized
def test_scores_that_could_overcome_the_column_mask_prove_nothing(adder):
    """One feature of the keys is made huge. That of the queries is 0, except for the end token."""
    run = arith_jax.load_run(adder)
    params = jax.tree.map(np.array, run.params)
    attention = params["block_0"]["attention"]
    norm, table = params["block_0"]["attention_norm"], params["tokens"]["table"].T.astype(float)
    table = (table - table.mean(1, keepdims=True)) / np.sqrt(table.var(1, keepdims=True) + 1e-5)
    is_end = np.arange(len(table)) == run._loaded.experiment.format.ids["<end>"]
    row = np.linalg.lstsq(table * norm["scale"] + norm["bias"], 1.0 * is_end)[0]
    attention["query"]["kernel"][0], attention["query"]["bias"][0] = row, 0
    attention["key"]["bias"][0] = 1e10
    result = run.edited(params=params).certify()
    assert result["verdict"] == "undecided"
    assert "column mask" in result["reason"]


@optimized
def test_a_proof_that_runs_out_of_time_goes_on_from_there(adder, monkeypatch, cli):
    monkeypatch.setattr(tuning, "VIEWS_IN_A_JOB", 512)
    early = cli("certify", f"--workdir={adder}", "--seconds=1e-6", "--json")
    assert (early["verdict"], early["views_settled"]) == ("undecided", 0)
    results = []
    with monkeypatch.context() as patch:  # A clock that takes a second for each look at it.
        clock = types.SimpleNamespace(monotonic=itertools.count(1e9).__next__)
        patch.setattr(prove, "time", clock)
        patch.setattr(proof, "time", clock)
        while not results or results[-1]["verdict"] == "undecided":
            results.append(arith_jax.load_run(adder).certify(seconds=20))
    settled = [result["views_settled"] for result in results]
    assert len(settled) > 1
    assert settled == sorted(set(settled))
    whole = arith_jax.load_run(adder).edited().certify()
    for key in ("verdict", "views", "views_run", "least_margin"):
        assert results[-1][key] == whole[key]


@slow
@optimized
def test_the_long_tutor_has_too_many_views(tmp_path):
    result = arith_jax.load_run(trained_run(tmp_path, "tutor", {})).certify()
    assert result["verdict"] in ("undecided", "refuted")
    assert result["views"] > 10**14


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (TUTOR | {"model.window": 0}, "without a model.window"),
        (TUTOR | {"model.position": "absolute"}, "depends on where it is"),
        (TUTOR | {"model.window": 70}, "limit is 64"),
        (OPEN | {"model.dtype": "bfloat16"}, "float32"),
        (SUMS | {"model.layers": 2}, "one layer"),
        (SUMS | {"task": "subtract"}, "no automaton for subtract"),
        (SUMS | {"format.markers": "ordered"}, "with markers"),
        (SUMS | {"model.position": "rope", "model.window": 4}, "no automaton"),
        (LISTS | {"task": "copy", "model.architecture": "encoder_decoder"}, "whole prompt"),
    ],
)
def test_other_models_are_refused_with_the_reason(overrides, cause):
    with pytest.raises(arith_jax.InputError, match=cause):
        receptive_field_of(experiment_with(overrides))


def test_the_command_refuses_what_it_cannot_cover(tutor, refused, cli, tmp_path):
    stored = ROOT / "tests" / "fixtures"
    padded = shutil.copytree(stored / "run_v1", tmp_path / "run")
    assert cli("certify", f"--workdir={padded}", "--json")["verdict"] == "refuted"
    assert "from scratch" in refused("certify", f"--workdir={stored / 'endpoint_v1'}")
    assert "above 0" in refused("certify", f"--workdir={tutor}", "--seconds=0")
    with pytest.raises(arith_jax.InputError, match="activations"):
        arith_jax.load_run(tutor).edited({"block_0/resid_pre": lambda x: x}).certify()
