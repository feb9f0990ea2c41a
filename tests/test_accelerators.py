"""What can be checked of TPUs and GPUs without one, and what a run records for their users."""

import functools
import re

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import arith_jax
from arith_jax.config.presets import resolve_config
from arith_jax.data.encoding import encode
from arith_jax.experiment import Experiment
from arith_jax.inference.decode import Generator
from arith_jax.inference.policy import ModelPolicy
from arith_jax.inference.prefix_reuse import generate_rounds
from arith_jax.runtime import backend, batch_sizes, devices
from arith_jax.runtime.keys import key_of
from arith_jax.training.steps import Stepper
from tests.helpers import SMALL, experiment_with, finish, slow, start, train_words
from tests.test_train import metrics
from tests.tiny_models import on_model

PLATFORMS = {"tpu": "tpu", "cuda": "gpu"}
PRETRAINED = "fine-tuning", "subword rollout"
FEW = {"data.train_size": 20, "data.test_size": 20, "model.layers": 1}


def wide_values(text):
    """The operations that make or take a 64-bit value. Attributes are all 64-bit in StableHLO."""
    without_attributes = re.sub(r"dense<[^>]*> : tensor<[^>]*>(?=[,}])", "", text)
    return re.findall(r"^.*tensor<(?:\w+x)?(?:f|u?i)64>.*$", without_attributes, re.MULTILINE)


def pretrained_program(kind, folder):
    experiment = experiment_with(on_model(folder, "add", "tutor"))
    ints = functools.partial(jax.ShapeDtypeStruct, dtype=np.int32)
    if kind == "fine-tuning":
        stepper = Stepper(experiment, experiment.codec.encode(experiment.data.splits.train))
        plan = devices.replicate(np.zeros(3, np.int32), pretrained=True)
        arguments = stepper.place(stepper.updater.blank()), stepper._examples, plan
        return devices.on_every_device(stepper._steps, pretrained=True), arguments
    generator = Generator(
        ModelPolicy(experiment.model()), experiment.codec.environment, 64, shared=20
    )
    return generator.roll_out, (
        experiment.abstract_params(),
        ints((52, 8)),
        ints((8,)),
        ints((32, 8)),
    )


def program(kind):
    preset = "open_tutor_add" if kind == "rollout" else "equivalence_add"
    experiment = Experiment.from_config(resolve_config(preset, FEW))
    ints = functools.partial(jax.ShapeDtypeStruct, dtype=np.int32)
    if kind == "training":
        stepper = Stepper(experiment, encode(experiment.format, experiment.data.splits.train))
        plan = devices.replicate(np.zeros(3, np.int32))
        arguments = stepper.place(stepper.updater.blank()), stepper._examples, plan
        return devices.on_every_device(stepper._steps), arguments
    params, batch = experiment.abstract_params(), batch_sizes.decoding().batch
    generator = Generator(ModelPolicy(experiment.model()), experiment.format.environment, 6)
    if kind == "rollout":
        return generator._replace(budget=400).roll_out, (params, ints((192, batch)), ints((batch,)))
    return functools.partial(generate_rounds, generator), (
        params,
        ints((batch_sizes.decoding().most_rounds, 10, batch)),
        ints(()),
    )


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("kind", ["training", "lattice", "rollout", *PRETRAINED])
def test_each_program_lowers_in_32_bits_and_evaluation_pins_precision(
    monkeypatch, tiny_gpt2, kind, platform
):
    monkeypatch.setattr(backend, "platform", lambda: PLATFORMS[platform])
    function, arguments = (
        pretrained_program(kind, tiny_gpt2) if kind in PRETRAINED else program(kind)
    )
    exported = jax.export.export(jax.jit(lambda *x: function(*x)), platforms=[platform])(*arguments)
    text = exported.mlir_module()
    assert (exported.platforms, wide_values(text)) == ((platform,), [])
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products
    assert kind in ("training", "fine-tuning") or all(
        "precision = [HIGHEST, HIGHEST]" in x for x in products
    )
    assert batch_sizes.decoding().batch % (128 if platform == "tpu" else 32) == 0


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
def test_an_accelerators_tiles_and_kernel_give_the_same_answers(workdir, monkeypatch, platform):
    window = range(90, 140), range(95, 125)
    expected = arith_jax.load_run(workdir).score_lattice(*window)
    monkeypatch.setattr(backend, "platform", lambda: platform)
    result = arith_jax.load_run(workdir).score_lattice(*window)
    assert (result.reused_pairs, result.exceptions) == (0, expected.exceptions)


def test_a_command_says_its_platform_and_a_missing_one_fails_at_once(workdir, tmp_path, capsys):
    from arith_jax.cli.main import main

    assert main(["ask", f"--workdir={workdir}", "--require_platform=cpu", "1+1"]) == 0
    assert capsys.readouterr().err == "arith-jax: platform cpu: 2 x cpu\n"
    for command in ("train", "sweep"):
        assert main([command, *train_words(tmp_path / "new")[1:], "--require_platform=tpu"]) == 2
        assert "JAX got cpu" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_tensorboard_reads_each_row_once_after_a_resume(cli, workdir):
    (workdir / "result.json").unlink()
    (workdir / "checkpoints" / "400").rename(workdir / "checkpoints" / "gone")
    cli(*train_words(workdir))
    events = EventAccumulator(str(workdir)).Reload()
    for name in ("loss", "id_accuracy"):
        rows = [(x["step"], np.float32(x[name])) for x in metrics(workdir) if x[name] is not None]
        assert [(event.step, event.value) for event in events.Scalars(name)] == rows


@slow
def test_a_profile_is_captured_and_compilations_are_kept(tmp_path):
    words = *train_words(tmp_path / "run", SMALL | {"steps": 3}), f"--profile={tmp_path / 'trace'}"
    process = start(*words, XDG_CACHE_HOME=str(tmp_path), JAX_COMPILATION_CACHE_DIR="")
    assert finish(process)[0] == 0
    for kind in ("training", "decoding"):
        assert list((tmp_path / "trace" / kind).rglob("*.xplane.pb"))
    assert list((tmp_path / "arith_jax").glob("*-cache"))


def test_a_lower_precision_is_recorded_and_shares_no_tile(cli, workdir):
    words = "eval", "lattice", f"--workdir={workdir}", "--a=0:9", "--b=0:9", "--json"
    exact, fast = cli(*words), cli(*words, "--precision=default")
    assert (exact["precision"], fast["precision"], fast["reused_pairs"]) == (
        "highest",
        "default",
        0,
    )
    subject = arith_jax.load_run(workdir, precision="default")._subject
    program = Generator(subject.predictor.policy, subject.experiment.format.environment, 4).generate
    text = jax.jit(program).lower(subject.params, np.zeros((6, 2), np.int32)).as_text()
    assert text.count("[DEFAULT, DEFAULT]") > text.count("[HIGHEST, HIGHEST]")
