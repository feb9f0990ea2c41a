"""Training on a model's own outputs: the schedule, the filters, resuming, and leaks."""

import collections
import csv
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax import InputError
from arith_jax.config.schema import make_config
from arith_jax.data.encoding import symbols_of
from arith_jax.data.inherited import record_of, seen_in
from arith_jax.extend import Problem, Sample
from arith_jax.formats.blind import BlindOutlines
from arith_jax.inference.filters import filter_of
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import devices
from arith_jax.storage import files
from arith_jax.tasks.lists import Copy
from arith_jax.training.feeds import feed_of
from arith_jax.training.labelling import Labeller
from arith_jax.training.plan import Plan
from tests.helpers import COPY, TINY, config_flags, example, experiment_with, random_params, slow

# Absolute positions make the weights' shapes depend on how long the texts are taken to be.
ROUNDS = COPY | {
    **{"steps": 160, "rounds.first_step": 100, "rounds.every": 20, "rounds.problems": 200},
    **{"rounds.growth": 0.5, "rounds.filter": "none", "options.random_start": True},
    **{"data.ood_digits": 0, "data.test_size": 40, "eval_examples": 40, "batch_size": 16},
    **{"test.lengths": "4,5,7", "test.examples": 40, "format.max_length": 7},
    **{"optimizer.schedule": "constant", "format.markers": "consecutive"},
}


class Corrupted(Copy):
    """Gives wrong answers, and short ones, beyond the labelled lengths."""

    def solve(self, problem):
        return ("0",) if problem.length > ROUNDS["data.digits"] else super().solve(problem)


def keep_nothing(samples):
    return samples if samples[0].problem.length < 6 else []


def forge(samples):
    return [sample._replace(output=("1",)) for sample in samples]


def train(folder, keys=None):
    return arith_jax.train_run(arith_jax.default_config(), folder, ROUNDS | (keys or {}))


def same_weights(*folders):
    first, second = (jax.tree.leaves(arith_jax.load_run(x).params) for x in folders)
    return all(map(np.array_equal, first, second))


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A finished run, its result, and how many programs it compiled up to each round's end."""
    folder, compiled, counts = tmp_path_factory.mktemp("taught") / "run", [], []
    compile_program = devices.compile_program
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            devices,
            "compile_program",
            lambda *x, **y: compiled.append(1) or compile_program(*x, **y),
        )
        result = arith_jax.train_run(
            arith_jax.default_config(),
            folder,
            ROUNDS,
            on_metrics=lambda _: counts.append(len(compiled)),
        )
    return folder, result, counts


def lesson_of(folder, number):
    """The problems and the outputs that a round trained on, without their markers."""
    text_format = arith_jax.load_run(folder)._loaded.experiment.format
    arrays = files.read_arrays(folder / "rounds" / f"{number}.npz")
    texts = ([symbols_of(text_format, row) for row in arrays[x]] for x in ("prompts", "targets"))
    return [("".join(filter(str.isdigit, x)), y) for x, y in zip(*texts, strict=True)]


def test_a_round_trains_on_what_the_model_wrote_at_its_start(taught):
    folder, result, _ = taught
    rows = result["rounds"]
    assert [(x["step"], x["round"], x["frontier"]) for x in rows] == [
        *((100, 0, 4), (120, 1, 5), (140, 2, 5), (160, 3, 6))
    ]
    lesson, before = lesson_of(folder, 3), arith_jax.load_run(folder, step=140)._loaded
    text_format, problems = before.experiment.format, [Problem((tuple(x),)) for x, _ in lesson]
    assert {x.length for x in problems} == {6}
    assert [x.text(text_format) for x in before.complete(problems)] == [y for _, y in lesson]
    right = np.mean(
        [text_format.worked(x) == y for x, (_, y) in zip(problems, lesson, strict=True)]
    )
    assert (rows[3]["kept_share"], rows[3]["right_share"]) == (1, pytest.approx(right))
    assert right < 1
    assert result["uses_truth"] == ""
    assert (folder / "rounds" / "rounds.png").is_file()


def test_later_rounds_compile_nothing_new(taught):
    *_, second, _, last = counts = taught[2]
    assert 0 < counts[0] <= second == last


@slow
def test_the_truth_beyond_the_labelled_lengths_changes_no_weight(taught, tmp_path):
    result = train(tmp_path, {"task": f"{__name__}:Corrupted"})
    assert same_weights(tmp_path, taught[0])
    assert result["lengths"]["accuracy"]["4"] == taught[1]["lengths"]["accuracy"]["4"]
    corrupted = arith_jax.load_run(tmp_path)._loaded.experiment
    assert len(corrupted.format.worked(Problem((tuple("123456"),)))) == 3


@pytest.mark.parametrize(
    ("kept", "rounds_left"),
    [(120, 1), pytest.param(120, 3, marks=slow), pytest.param(100, 0, marks=slow)],
)
def test_a_killed_run_ends_with_the_same_bits(kept, rounds_left, taught, tmp_path):
    """It died while labelling, or later with no checkpoint since, or before the first round."""
    folder = Path(shutil.copytree(taught[0], tmp_path / "run"))
    (folder / "result.json").unlink()
    for checkpoint in (folder / "checkpoints").iterdir():
        if int(checkpoint.name) > kept:
            shutil.rmtree(checkpoint)
    for number in range(rounds_left + 1, 4):
        (folder / "rounds" / f"{number}.json").unlink()
        (folder / "rounds" / f"{number}.npz").write_bytes(b"PK")
    result = train(folder)
    assert (result["resumed_from"], result["rounds"]) == (kept, taught[1]["rounds"])
    assert same_weights(folder, taught[0])


@slow
def test_a_run_that_ends_within_a_round_can_be_made_longer(taught, tmp_path):
    assert train(tmp_path, {"steps": 130})["rounds"][-1]["step"] == 130
    (stored := tmp_path / "rounds" / "2.npz").rename(aside := tmp_path / "rounds" / "aside")
    with pytest.raises(InputError, match=r"round 2 .* lost or damaged.* after step 120"):
        train(tmp_path)
    aside.rename(stored)
    assert train(tmp_path)["rounds"] == taught[1]["rounds"]
    assert same_weights(tmp_path, taught[0])


@slow
def test_a_round_that_keeps_nothing_stops_after_its_checkpoint(tmp_path):
    with pytest.raises(InputError, match=r"Round 3 has nothing to train on: at length 6"):
        train(tmp_path, {"rounds.filter": f"{__name__}:keep_nothing"})
    assert arith_jax.load_run(tmp_path).step == 140
    rows = arith_jax.load_run(tmp_path)._loaded.run.read_metrics()
    assert rows[-1]["uses_truth"] == f"perhaps the filter {__name__}:keep_nothing"


@pytest.mark.draws
@slow
def test_tests_avoid_the_labelled_problems_and_name_their_lengths(taught, cli, tmp_path):
    folder = Path(shutil.copytree(taught[0], tmp_path / "run"))
    assert taught[1]["lengths"]["self_trained"] == {"4": False, "5": True, "7": False}
    labelled = [x for number in (1, 2) for x, _ in lesson_of(folder, number)]
    (tmp_path / "labelled.txt").write_text("\n".join(labelled))
    run = arith_jax.load_run(folder)
    assert run.score_file(tmp_path / "labelled.txt")["trained_on"] == len(labelled)
    asked, complete = [], Predictor.complete
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Predictor, "complete", lambda self, x: asked.extend(x) or complete(self, x))
        run.score_lengths([5], examples=3_000)
    assert len(asked) > 2_900
    assert not {"".join(x.operands[0]) for x in asked} & set(labelled)

    assert "(self-trained)" in cli("eval", "lengths", f"--workdir={folder}")
    words = "train", "--config=equivalence_add", f"--workdir={folder}", *config_flags(ROUNDS)
    assert "No true answer steered the rounds." in cli(*words)
    report = cli("report", folder, f"--out={tmp_path / 'report'}", "--json")
    assert str(tmp_path / "report" / "rounds.png") in report["files"]
    with (tmp_path / "report" / "lengths.csv").open(encoding="utf-8-sig") as file:
        assert [x["length"] for x in csv.DictReader(file) if x["self_trained"] == "True"] == ["5"]


def test_half_of_a_batch_is_the_newest_lesson_and_the_rest_is_shared_by_length():
    experiment = experiment_with(ROUNDS | {"rounds.growth": 1.0, "batch_size": 512})
    feed = feed_of(experiment)
    feed.lessons += [experiment.codec.encode(experiment.data.of_round(n)) for n in (1, 2, 3)]

    def shares(step):
        lengths = (feed.block(step // feed.block_steps).prompts_NxP >= 0).sum(axis=1) // 2 - 1
        return np.bincount(np.maximum(lengths, 4), minlength=8)[4:] / len(lengths)

    assert shares(99).tolist() == [1, 0, 0, 0]
    assert shares(100) == pytest.approx([1 / 2, 1 / 2, 0, 0], abs=0.03)
    assert shares(159) == pytest.approx([4 / 12, 1 / 12, 1 / 12, 1 / 2], abs=0.03)


def test_the_filters_keep_what_they_say():
    def kept(name, *outputs, **keys):
        problems = {x: Problem((tuple(x),)) for x, _ in outputs}
        samples = [
            Sample(problems[x], tuple(y.strip("!")), None if "!" in y else tuple(y))
            for x, y in outputs
        ]
        config = make_config(COPY, {"rounds": {"filter": name, "samples": 2, **keys}})
        chosen = filter_of(config, experiment_with(COPY).format)(samples)
        return ["".join(x.output) for x in chosen]

    outputs = [
        ("123", "12"),
        ("124", "125"),
        ("126", "126"),
        ("1234", "1234"),
        *[("127", "1!")] * 3,
    ]
    assert kept("none", *outputs) == ["12", "125", "126", "1234", "1", "1", "1"]
    assert kept("length", *outputs) == ["125", "126", "1234"]
    assert kept("correct", *outputs) == ["126", "1234"]
    votes = [("1", y) for y in "77778"] + [("2", y) for y in ("2", "2", "2", "3!", "3!")]
    assert kept("vote", *votes) == ["7"]
    assert kept("vote", *votes, agreement=0.6) == ["7", "2"]
    with pytest.raises(InputError, match="unchanged"):
        kept(f"{__name__}:forge", *outputs)


def test_the_manuals_filter(tmp_path, monkeypatch):
    (tmp_path / "my_filters.py").write_text(example("self-training.md", "def "))
    monkeypatch.syspath_prepend(tmp_path)
    keys = {"rounds.filter": "my_filters:about_as_long", "options.slack": 1}
    experiment = experiment_with(ROUNDS | keys)
    samples = [Sample(Problem((tuple("1234"),)), ("1",) * n, ("1",) * n) for n in range(1, 7)]
    chosen = filter_of(experiment.config, experiment.format)(samples)
    assert [len(x.output) for x in chosen] == [3, 4, 5]


@pytest.mark.parametrize(
    "keys",
    [
        {"task": "add", "format.name": "aligned"},
        {"task": "add", "format.name": "plain", "format.markers": "random"},
        {"task": "add", "format.name": "fine_steps"},
        {"task": "reverse", "format.name": "tutor"},
        {"task": "multiply", "format.name": "aligned"},
        {"task": "flip_flop", "format.name": "tagging"},
    ],
    ids=lambda keys: "-".join(keys.values()),
)
def test_a_blind_budget_holds_the_true_text(keys):
    experiment, rng = experiment_with(keys | {"format.max_length": 30}), np.random.RandomState(0)
    text_format, task = experiment.format, experiment.task
    outlines = BlindOutlines(text_format, 9)
    for length in (9, 11, 29):
        problem = task.draw(rng, [length] * task.operand_count, 0.1)
        blind, needed = outlines.outline(problem), len(text_format.worked(problem))
        assert needed <= text_format.budget(blind.length) <= 1.5 * needed + 8


@pytest.mark.parametrize(
    "keys", [{"format.name": "tutor"}, {"task": "flip_flop", "format.name": "tagging"}]
)
def test_what_an_environment_wrote_carries_no_loss(keys):
    rounds = {"rounds.every": 2_500, "rounds.filter": "none", "rounds.problems": 40}
    rounds |= {
        "rounds.temperature": 1.0,
        "rounds.samples": 3,
        "data.digits": 9,
        "data.ood_digits": 0,
    }
    experiment = experiment_with(
        COPY
        | TINY
        | rounds
        | keys
        | {"format.max_length": 11, "data.train_size": 1, "data.test_size": 5}
    )
    predictor = Predictor.of(experiment, random_params(experiment))
    examples, record = Labeller(experiment).lesson(2, predictor)
    assert len(examples.prompts_NxP) == record["samples"] == 3 * len(experiment.data.of_round(2))
    ids, (prompts, targets, mask) = experiment.format.ids, examples
    if "task" in keys:
        assert np.array_equal(mask, prompts == ids["r"])
    else:  # The machine answers each `end`, and nothing else.
        follows_question = np.isin(np.roll(targets, 1, axis=1), ids["end"]) & (
            np.arange(targets.shape[1]) > 0
        )
        assert np.array_equal((targets >= 0) & ~mask, follows_question & (targets >= 0))
        assert follows_question.any()


def test_running_texts_mix_long_and_short_and_score_the_last_symbol():
    keys = {"task": "parity", "format.name": "running", "options.long_share": 0.25}
    text_format, lengths = experiment_with(keys).format, collections.Counter()
    for value in range(2**11, 2**12):
        bits = f"{value:b}"
        *text, _ = text_format.worked(Problem((tuple(bits),)))
        running = [str(bits[: n + 1].count("1") % 2) for n in range(12)]
        assert text in (running, running[-1:])
        assert text_format.parse(tuple(text)) == (running[-1],)
        lengths[len(text)] += 1
    assert lengths[12] / 2**11 == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"rounds.temperature": -1.0}, "at least 0"),
        ({"rounds.temperature": 1.0, "rounds.samples": 10**9}, "GB of memory"),
        ({"rounds.samples": 4}, "all samples are alike"),
        ({"rounds.filter": "vote"}, "2 or more"),
        ({"rounds.filter": "lenght"}, "Did you mean 'length'"),
        ({"rounds.first_step": 160}, "below steps"),
        ({"rounds.growth": 2.0}, "reach length 10"),
        ({"data.ood_digits": 6}, "must be above that"),
        ({"data.digits": 2}, "three labelled lengths"),
        ({"early_stop.enabled": True}, "left out with early_stop"),
    ],
)
def test_impossible_rounds_are_refused_before_training(keys, cause):
    with pytest.raises(InputError, match=cause):
        Plan(experiment_with(ROUNDS | keys))


def test_a_longer_run_lists_each_round_once_and_a_stored_crc_marks_its_cells(tmp_path, cli):
    keys = {"steps": 110, "eval_every": 10, "rounds.held_back": "crc32"}
    train(tmp_path, keys)
    result = train(tmp_path, keys | {"steps": 120})
    assert [(x["round"], x["step"]) for x in result["rounds"]] == [(0, 100), (1, 120)]
    assert result["lengths"]["frontier"] == 5
    cells = arith_jax.load_run(tmp_path).score_lengths([4, 5, 7], examples=5)["cells"]
    assert [x.get("biased") for x in cells] == [None, True, None]
    for name in ("metrics.jsonl", "result.json"):
        (tmp_path / name).unlink()
    assert train(tmp_path, keys | {"steps": 120})["rounds"] == []


def test_the_rule_keeps_the_digits_that_rounds_trained_on():
    keys = {"steps": 30, "rounds.first_step": 10, "rounds.every": 10, "data.digits": 3}
    data = experiment_with(keys | {"data.ood_digits": 0}).data
    assert [data.rule(step).a.kept for step in (10, 11, 30)] == [3, 4, 5]


class Renamed(Copy):
    """The same task under another name."""


def test_fresh_data_of_the_first_weights_counts_under_any_name_of_its_task():
    source = experiment_with(COPY | {"data.fresh": True, "data.digits": 5, "data.ood_digits": 6})
    record = record_of(source.data.seen_by(9), source.data.splits, source.task, "copy", None)
    seen = seen_in(record, Renamed(), f"{__name__}:Renamed")
    trained = next(
        x
        for x in (Problem((tuple(str(n)),)) for n in range(10_000, 10_009))
        if x not in source.data.held_out
    )
    assert seen.has(trained) is None
    assert seen.has(source.data.splits.test[0]) is False
