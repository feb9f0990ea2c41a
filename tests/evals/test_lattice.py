import collections
import csv
import itertools
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax.data.rules import OperandRule, Rule
from arith_jax.data.splits import draw_splits
from arith_jax.evals.lattice.counting import TileCounter
from arith_jax.evals.lattice.decoders.broadcasting import Broadcasting
from arith_jax.evals.lattice.decoders.walking import Walking
from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.lattice.numbers import answer_pairs
from arith_jax.evals.lattice.tally import Tally, TileCounts
from arith_jax.evals.lattice.tiles import TileStore, tiles_of
from arith_jax.evals.lattice.window import Window
from arith_jax.inference.answerer import Model
from arith_jax.inference.batching import Batcher
from arith_jax.inference.predict import Predictor
from arith_jax.positions.registry import POSITIONS
from arith_jax.tasks.add import Add, Modular, Subtract
from arith_jax.tasks.multiply import Multiply
from tests.helpers import (
    ROOT,
    SMALL,
    TINY,
    experiment_with,
    lively_params,
    optimized,
    slow,
    stored_run,
)

COUNTS = ("pairs", "correct", "rule_matches", "neither", "not_numbers")


@pytest.fixture(scope="module")
def run(trained, tmp_path_factory):
    """It keeps what the first test compiles, so every test that takes it is `optimized`."""
    return arith_jax.load_run(shutil.copytree(trained[0], tmp_path_factory.mktemp("x") / "run"))


def plain_answers(run, pairs):
    answers = run.ask(*(f"{a}+{b}" for a, b in pairs))
    return [int(answer) if answer.isdigit() else -1 for answer in answers]


def count_in_python(pairs, answers):
    regions, exceptions = collections.defaultdict(lambda: dict.fromkeys(COUNTS, 0)), []
    for (a, b), answer in zip(pairs, answers, strict=True):
        true, rule = a + b, a % 100 + b % 100
        name = [["in_range", "b_beyond"], ["a_beyond", "both_beyond"]][a >= 100][b >= 100]
        facts = True, answer == true, answer == rule, answer not in (true, rule), answer == -1
        for region, (key, holds) in itertools.product(
            (name, "all"), zip(COUNTS, facts, strict=True)
        ):
            regions[region][key] += holds
        if answer != rule:
            exceptions.append({"a": a, "b": b, "model": answer, "rule": rule, "true": true})
    return dict(regions), exceptions


def counts_of(result):
    regions = {name: counts for name, counts in result.regions.items() if counts["pairs"]}
    return regions | {"all": {key: getattr(result, key) for key in COUNTS}}


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (range(3, 230), range(47, 164)),
        (range(99, 100), range(1000)),
        (range(1000), range(7, 8)),
        (range(95, 106), range(93, 106)),
        (range(999, 1000), range(999, 1000)),
    ],
    ids=str,
)
@optimized
@pytest.mark.draws
def test_any_window_equals_the_plain_loop_and_python(run, tmp_path, a, b):
    result = run.score_lattice(a, b, save=tmp_path / "answers.npy")
    pairs = list(itertools.product(a, b))
    answers = plain_answers(run, pairs)
    np.testing.assert_array_equal(
        np.load(tmp_path / "answers.npy"), np.reshape(answers, (len(a), len(b)))
    )

    regions, exceptions = count_in_python(pairs, answers)
    assert counts_of(result) == regions
    assert result.exceptions == exceptions[:1000]
    with Path(result.directory, "exceptions.csv").open() as file:
        listed = [{key: int(value) for key, value in row.items()} for row in csv.DictReader(file)]
    assert listed == exceptions[:1000]

    train = draw_splits(Add(), run.config.data, run.config.seed).train
    trained_on = {tuple(int("".join(digits)) for digits in problem.operands) for problem in train}
    assert result.training_pairs == len(trained_on.intersection(pairs))


@slow
def test_an_output_that_is_no_number_counts_as_wrong(tmp_path):
    run = stored_run(tmp_path, SMALL | {"format.signs": True})
    result = run.score_lattice(range(30), range(30), save=tmp_path / "answers.npy")
    pairs = list(itertools.product(range(30), repeat=2))
    answers = plain_answers(run, pairs)
    assert np.load(tmp_path / "answers.npy").ravel().tolist() == answers
    assert counts_of(result) == count_in_python(pairs, answers)[0]
    assert 0 < result.not_numbers <= result.neither


def test_tiles_cover_a_window_once_and_do_not_grow_with_it():
    rng = np.random.default_rng(0)
    for rows, columns in rng.integers(1, 10 ** rng.integers(1, 4, (50, 2)) * 3):
        covered = np.zeros((rows, columns), int)
        for tile in tiles_of(Window(range(5, 5 + rows), range(columns))):
            covered[tile.a.start - 5 : tile.a.stop - 5, tile.b.start : tile.b.stop] += 1
        assert (covered == 1).all()
    largest = [next(tiles_of(Window(range(side), range(side)))).pairs for side in (10**4, 10**9)]
    assert largest[0] == largest[1]


@pytest.mark.parametrize("largest", [-1, 0, 126, 127, 128, 32_767, 32_768, 2**31, 10**18 - 1])
def test_a_stored_tile_keeps_every_answer(tmp_path, largest):
    rule = experiment_with().data.rule()
    for width in (2, 100):  # All answers are stored, and then only the exceptions.
        tile, answers = Window(range(1005, 1006), range(width)), 5 + np.arange(width)[None]
        answers[0, :2] = -1, largest
        TileStore(tmp_path, rule).store(TileCounts(tile, None, None, np.arange(2), answers))
        other_rule = experiment_with(SMALL | {"data.zero_digits": "0"}).data.rule()
        assert TileStore(tmp_path, other_rule).load(tile).tolist() == answers.tolist()


class Larger(Multiply):
    """Its operation needs NumPy, so the host computes its results."""

    def operate(self, a, b):
        return np.maximum(a, b)


@pytest.mark.parametrize(
    ("task", "start"),
    [
        (Add(), 10**17 - 200),
        (Multiply(), 10**9 - 200),
        (Larger(), 2**32 - 50),
        (Subtract(), 960),
        (Modular(), 2**40),
    ],
)
def test_the_device_counts_tiles_as_the_host_counts_pairs(task, start):
    window = Window(range(start, start + 90), range(950, 1061))
    rule, rng = Rule(task, OperandRule(None, {1: 0}), OperandRule(3, {})), np.random.default_rng(0)
    on_host, on_device = Tally(window, rule, 7), Tally(window, rule, 7)
    tiles = list(window.split(40, 50))
    counter = TileCounter(on_device, tiles[0], Batcher())
    for tile in tiles:
        a, b = tile.operands()
        choices = (
            rule.apply(a, b),
            task.apply(a, b),
            task.apply(a, b) + 2**32,
            np.full_like(a, task.no_number),
        )
        answers = np.choose(rng.integers(4, size=len(a)) * (tile != tiles[1]), choices)
        on_host.add(a, b, answers)
        on_device.add_tile(counter.count(tile, Int64.of(answers), len(tile.b), jax.devices()[0]))
    assert on_device.regions() == on_host.regions()
    assert all(counts["pairs"] for counts in on_host.regions().values())
    assert on_device.exceptions.tolist() == on_host.exceptions.tolist()
    for name, cells in on_host.cells().items():
        np.testing.assert_allclose(
            on_device.cells()[name], cells, rtol=1e-5, atol=1e-3 * task.signed
        )


@optimized
def test_a_sorted_sample_gets_the_answers_of_the_plain_loop(run):
    a, b = Window(range(90, 400), range(1000)).sample(np.random.RandomState(0), 3_000)
    a[:100] = 7  # More than one place in the batch can take.
    fast = Walking(run._loaded).answer_sample(a, b)
    assert fast.tolist() == plain_answers(run, zip(a, b, strict=True))


@optimized
def test_tiles_are_reused_unless_damaged(run):
    window = range(208), range(150)
    first = run.score_lattice(*window)
    again = run.score_lattice(*window)
    assert (first.reused_pairs, again.reused_pairs) == (0, first.pairs)
    assert again.pairs_per_second == first.pairs_per_second

    cut, flipped, _ = sorted(Path(first.directory, "tiles").iterdir())
    cut.write_bytes(cut.read_bytes()[:100])
    content = bytearray(flipped.read_bytes())
    content[300] ^= 0xFF
    flipped.write_bytes(content)
    mended = run.score_lattice(*window)
    assert mended.reused_pairs == first.pairs // 3
    assert counts_of(mended) == counts_of(again) == counts_of(first)


def test_tiles_are_never_reused_for_other_weights(workdir):
    window = range(50), range(50)
    first = arith_jax.load_run(workdir).score_lattice(*window)
    shutil.rmtree(workdir / "checkpoints" / "400")
    (workdir / "checkpoints" / "0").rename(workdir / "checkpoints" / "400")
    second = arith_jax.load_run(workdir).score_lattice(*window)
    assert (second.step, second.reused_pairs) == (first.step, 0)
    assert second.correct < first.correct


@slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
@optimized
def test_finished_tiles_survive_an_interruption(run, workdir, cli, stop):
    arguments = ["lattice", f"--workdir={workdir}", "--a=0:1000", "--b=0:1000", "--json"]
    # A shell starts background jobs with Ctrl-C ignored, and the child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        [sys.executable, ROOT / "eval.py", *arguments],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while process.poll() is None and not any(workdir.glob("lattice/*/tiles/*.npz")):
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]

    resumed, whole = cli("eval", *arguments), run.score_lattice(range(1000), range(1000))
    assert 0 < resumed["reused_pairs"] < resumed["pairs"]
    assert (resumed["regions"], resumed["exceptions"]) == (whole.regions, whole.exceptions)


@optimized
def test_a_sample_estimates_the_whole_window(run):
    window = range(40, 300), range(200)
    whole, sample = run.score_lattice(*window), run.score_lattice(*window, sample=20_000)
    assert (whole.intervals, sample.pairs, sample.sample_seed) == (None, 20_000, 0)
    for key in ("correct", "rule_matches", "neither"):
        share, (low, high) = getattr(whole, key) / whole.pairs, sample.intervals[key]
        error = np.sqrt(share * (1 - share) / sample.pairs)
        assert getattr(sample, key) / sample.pairs == pytest.approx(share, abs=4 * error)
        assert high - low == pytest.approx(2 * 1.96 * error, rel=0.2)
    assert sample.training_pairs / sample.pairs == pytest.approx(
        whole.training_pairs / whole.pairs, rel=0.2
    )
    assert counts_of(run.score_lattice(*window, sample=20_000, seed=1)) != counts_of(sample)
    assert json.loads(Path(sample.directory, "result.json").read_text())["format_version"] == 1


def random_loaded(settings):
    experiment = experiment_with(TINY | {"model.layers": 1, "format.operand_digits": 3} | settings)
    return Model(experiment, Predictor.of(experiment, lively_params(experiment)))


def assert_answers(decoder, tile, plain):
    answers, stride = decoder.answer_tile(tile, jax.devices()[0])
    rows, columns = tile.shape
    fast = answers.to_numpy()[: rows * stride].reshape(rows, stride)[:, :columns]
    assert (fast.ravel() != plain).mean() <= 1e-3
    assert len(set(plain)) > 3


@pytest.mark.parametrize(
    ("scheme", "architecture"),
    [*((name, "decoder") for name in POSITIONS if name != "marker"), ("t5", "encoder_decoder")],
)
@slow
def test_the_fast_paths_equal_the_plain_loop_under_every_scheme(scheme, architecture, as_gpu):
    settings = {"model.position": scheme, "model.architecture": architecture}
    loaded, tile = random_loaded(settings), Window(range(60, 140), range(75, 125))
    plain = answer_pairs(loaded, *tile.operands())
    assert_answers(Walking(loaded), tile, plain)
    as_gpu()
    decoder = Broadcasting(random_loaded(settings), len(tile.b))
    assert_answers(decoder, tile, plain)
    assert decoder.shares_prefixes == (scheme != "randomized" and architecture == "decoder")


@pytest.mark.parametrize(
    ("settings", "siblings"),
    [
        ({"model.layers": 2, "format.signs": True}, 10),
        pytest.param({"format.reverse_operands": True, "model.window": 8}, 10, marks=slow),
        pytest.param({"options.base": 3, "format.operand_digits": 5}, 9, marks=slow),
        pytest.param({"model.mixer": "lstm", "model.position": "none"}, 10, marks=slow),
        pytest.param(
            {"model.mixer": "deltanet,attention", "model.layers": 2, "model.window": 5},
            10,
            marks=slow,
        ),
        pytest.param({"model.position": "path", "model.window": 5}, 10, marks=slow),
        pytest.param({"options.base": 20, "model.window": 5}, 1, marks=slow),
        pytest.param(
            {"task": "multiply", "model.loops": 11, "model.position": "rope"}, 10, marks=slow
        ),
    ],
    ids=str,
)
def test_broadcast_prefixes_serve_every_shape(settings, siblings, as_gpu):
    tile = Window(range(60, 140), range(77, 124))
    plain = answer_pairs(random_loaded(settings), *tile.operands())
    as_gpu()
    decoder = Broadcasting(random_loaded(settings), len(tile.b))
    assert_answers(decoder, tile, plain)
    assert (decoder.siblings, decoder.shares_prefixes) == (siblings, siblings > 1)


@slow
def test_formats_of_varying_length_are_scored_too(tmp_path):
    arith_jax.train_run("equivalence_add", tmp_path, SMALL | {"format.name": "aligned"})
    run, a, b = arith_jax.load_run(tmp_path), range(5, 15), range(85, 110)
    result = run.score_lattice(a, b, save=tmp_path / "answers.npy")
    pairs = list(itertools.product(a, b))
    problems = [Add().read_problem(f"{x}+{y}") for x, y in pairs]
    exact = [done.correct for done in run._loaded.complete(problems)]
    assert (np.load(tmp_path / "answers.npy") == np.add.outer(a, b)).ravel().tolist() == exact
    assert 0 < result.correct == sum(exact) < len(pairs)
    with pytest.raises(arith_jax.InputError, match="at most 18 digits"):
        run.score_lattice(range(10**17, 10**17 + 1), b)
