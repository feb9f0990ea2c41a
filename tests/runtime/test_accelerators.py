"""What can be checked of TPUs and GPUs without one, and what a run records for their users."""

import functools
import re

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import arith_jax
from arith_jax.compiling.programs import programs_of
from arith_jax.config.presets import resolve_config
from arith_jax.experiment import Experiment
from arith_jax.inference.decode import Generator
from arith_jax.inference.policy import ModelPolicy
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import backend
from arith_jax.runtime.keys import key_of
from arith_jax.training.dispatch import Dispatcher
from arith_jax.training.feeds import feed_of
from arith_jax.training.state import Optimizer
from tests.helpers import (
    COPY,
    SMALL,
    TINY,
    experiment_with,
    finish,
    optimized,
    random_params,
    slow,
    start,
    train_words,
)
from tests.tiny_models import on_model
from tests.training.test_train import metrics

PLATFORMS = {"tpu": "tpu", "cuda": "gpu"}
FEW = {"data.train_size": 20, "data.test_size": 20, "model.layers": 1}


def wide_values(text):
    """The operations that make or take a 64-bit value. Attributes are all 64-bit in StableHLO."""
    without_attributes = re.sub(r"dense<[^>]*> : tensor<[^>]*>(?=[,}])", "", text)
    return re.findall(r"^.*tensor<(?:\w+x)?(?:f|u?i)64>.*$", without_attributes, re.MULTILINE)


@slow
@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("model", ["equivalence_add", "open_tutor_add", "pretrained"])
def test_each_program_lowers_in_32_bits_and_evaluation_pins_precision(
    monkeypatch, tiny_gpt2, model, platform
):
    monkeypatch.setattr(backend, "platform", lambda: PLATFORMS[platform])
    if model == "pretrained":
        experiment = experiment_with(on_model(tiny_gpt2, "add", "tutor"))
    else:
        experiment = Experiment.from_config(resolve_config(model, FEW))
    names = []
    for name, (function, arguments, _), *_ in programs_of(experiment, 32 if "equi" in model else 1):
        names.append(name)
        check_lowered(name, jax.export.export(function, platforms=[platform])(*arguments))
    assert {"training", "decoding"} <= set(names)
    assert ("lattice" in names) == ("grouped_training" in names) == ("equi" in model)
    assert backend.wants().batch % (128 if platform == "tpu" else 32) == 0


def check_lowered(name, exported):
    text = exported.mlir_module()
    assert wide_values(text) == []
    assert "optimization_barrier" not in text
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products
    assert "training" in name or all("precision = [HIGHEST, HIGHEST]" in x for x in products)


def test_an_accelerators_batch_fits_the_problems_and_their_scores(monkeypatch):
    monkeypatch.setattr(backend, "platform", lambda: "gpu")
    policy = ModelPolicy(experiment_with().model())
    assert [policy.batch_size(n, 10, 6) for n in (9, 1_000, 10**6)] == [16, 1_024, 10_016]
    heads, chunk, keys = 3, 128, 2_000
    assert policy.batch_size(10**6, keys, 1) * heads * chunk * keys * 4 < 2**32 / 2


def test_the_narrow_keys_give_jaxs_own_numbers():
    def draws(key):
        key = jax.random.fold_in(jax.random.split(key, 3)[2], 7)
        return jax.random.randint(key, (5, 3), 0, 9_999), jax.random.bits(key, (), np.uint16)

    for seed in (0, 2**31 - 1):
        jax.tree.map(
            np.testing.assert_array_equal, draws(key_of(seed)), draws(jax.random.key(seed))
        )


def test_the_check_would_notice_64_bits():
    with jax.enable_x64():
        exported = jax.export.export(jax.jit(lambda x: x / 3), platforms=["tpu"])(np.arange(2))
    assert wide_values(exported.mlir_module())


@slow
@pytest.mark.parametrize("platform", ["tpu", "gpu"])
@optimized
def test_an_accelerators_tiles_and_kernel_give_the_same_answers(workdir, monkeypatch, platform):
    window = range(90, 140), range(95, 125)
    expected = arith_jax.load_run(workdir).score_lattice(*window)
    monkeypatch.setattr(backend, "platform", lambda: platform)
    result = arith_jax.load_run(workdir).score_lattice(*window)
    assert (result.reused_pairs, result.exceptions) == (0, expected.exceptions)
    again = arith_jax.load_run(workdir).score_lattice(*window)
    assert (again.reused_pairs, again.exceptions) == (again.pairs, expected.exceptions)


@pytest.mark.parametrize(
    "settings",
    [
        {"model.position": "rope"},
        pytest.param({"model.position": "t5", "model.architecture": "encoder_decoder"}, marks=slow),
        pytest.param({"model.position": "alibi", "model.window": 5}, marks=slow),
        pytest.param(
            {"task": "add", "format.name": "references", "model.position": "deberta"}, marks=slow
        ),
        pytest.param({"format.max_length": 12, "model.position": "absolute"}, marks=slow),
    ],
    ids=str,
)
def test_a_gpus_stages_and_rare_checks_give_the_cpus_rollouts(as_gpu, monkeypatch, settings):
    settings = TINY | {"task": "copy", "format.name": "plain", "format.max_length": 30} | settings
    experiment, rng = experiment_with(settings), np.random.RandomState(0)
    problems = [
        experiment.task.draw(rng, [n] * experiment.task.operand_count, 0.1) for n in range(1, 31)
    ]
    params = random_params(experiment, scale=0.6)
    expected = Predictor.of(experiment, params).complete(problems)
    assert len({len(done.output) for done in expected}) > 1
    as_gpu()
    predictor = Predictor.of(experiment, params)
    assert predictor.complete(problems) == expected
    generator = predictor.job(problems).generator
    assert (generator.pace[0] < generator.budget) == ("model.window" not in settings)


@pytest.mark.parametrize("runs", [1, 2])
@slow
def test_a_gpus_queued_steps_give_the_cpus_weights(as_gpu, runs):
    fresh = {"data.fresh": True, "data.bucket_lengths": True, "data.digits": 3, "batch_size": 8}
    experiments = [experiment_with(COPY | fresh | {"seed": seed}) for seed in range(runs)]

    def trained():
        optimizer, feeds = Optimizer(experiments[0]), list(map(feed_of, experiments))
        assert len(set(feeds[0].buckets(0)[:7])) > 1
        dispatcher = Dispatcher(optimizer, experiments, feeds)
        placed = dispatcher.place([optimizer.first_state(x) for x in experiments])
        for first, count in ((0, 2), (2, 5)):
            placed, _ = dispatcher.advance(placed, [first] * runs, count)
        return [(state.loss, state.params["head"]) for state in dispatcher.fetch(placed)]

    expected = trained()
    as_gpu()
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), trained(), expected)


def test_a_command_says_its_platform_and_a_missing_one_fails_at_once(workdir, tmp_path, capsys):
    from arith_jax.cli.main import main

    assert main(["ask", f"--workdir={workdir}", "--require_platform=cpu", "1+1"]) == 0
    assert capsys.readouterr().err == "arith-jax: platform cpu: 2 x cpu\n"
    for command in ("train", "sweep"):
        assert main([command, *train_words(tmp_path / "new")[1:], "--require_platform=tpu"]) == 2
        assert "JAX got cpu" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


@optimized
def test_tensorboard_reads_each_row_once_after_a_resume(cli, workdir):
    (workdir / "result.json").unlink()
    (workdir / "checkpoints" / "400").rename(workdir / "checkpoints" / "gone")
    cli(*train_words(workdir))
    events = EventAccumulator(str(workdir)).Reload()
    for name in ("loss", "id_accuracy"):
        rows = [(x["step"], np.float32(x[name])) for x in metrics(workdir) if x[name] is not None]
        assert [(event.step, event.value) for event in events.Scalars(name)] == rows


@slow
@optimized
def test_a_profile_is_captured_and_compilations_are_kept(tmp_path):
    words = *train_words(tmp_path / "run", SMALL | {"steps": 3}), f"--profile={tmp_path / 'trace'}"
    process = start(*words, XDG_CACHE_HOME=str(tmp_path), JAX_COMPILATION_CACHE_DIR="")
    assert finish(process)[0] == 0
    for kind in ("training", "decoding"):
        assert list((tmp_path / "trace" / kind).rglob("*.xplane.pb"))
    assert list((tmp_path / "arith_jax").glob("*-cache"))


@slow
def test_a_lower_precision_is_recorded_and_shares_no_tile(cli, workdir):
    words = "eval", "lattice", f"--workdir={workdir}", "--a=0:9", "--b=0:9", "--json"
    exact, fast = cli(*words), cli(*words, "--precision=default")
    assert (exact["precision"], fast["precision"], fast["reused_pairs"]) == (
        "highest",
        "default",
        0,
    )
    loaded = arith_jax.load_run(workdir, precision="default")._loaded
    program = Generator(loaded.predictor.policy, loaded.experiment.format.environment, 4).generate
    text = jax.jit(program).lower(loaded.params, np.zeros((6, 2), np.int32)).as_text()
    assert text.count("[DEFAULT, DEFAULT]") > text.count("[HIGHEST, HIGHEST]")
