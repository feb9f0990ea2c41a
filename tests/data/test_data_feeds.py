"""Fresh data, curricula, priming, buckets and small spaces."""

import collections

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax.comparison.reading import read_run
from arith_jax.comparison.settings import Setting
from arith_jax.data.encoding import encode, symbols_of
from arith_jax.data.fresh import _one_by_one, fresh_source
from arith_jax.extend import Problem, Task
from arith_jax.report.tables import mistakes
from arith_jax.storage.rundir import RunDirectory
from arith_jax.training.feeds import feed_of
from benchmarks.stepping import Turns
from tests.helpers import COPY, SMALL, TINY, experiment_with, slow

FEW = {"data.train_size": 50, "data.test_size": 50}
LENGTHS = {"format.name": "aligned", "data.sampling": "lengths"}


def problems_in(experiment, examples):
    """Read back from the prompts, which have signs."""
    texts = ("".join(symbols_of(experiment.format, row)) for row in examples.prompts_NxP)
    texts = (x.removeprefix("<start>").removeprefix("copy:").removesuffix("result:") for x in texts)
    return [experiment.task.read_problem(text.replace("_", "")) for text in texts]


@pytest.mark.parametrize(
    "keys",
    [
        {"task": "subtract", "format.signs": True},
        {"format.signs": True, "data.b_digits": 2, "data.zero_digits": "0", "data.ood_digits": 0},
        {"format.signs": True, "data.only_lengths": "1,3", "format.reverse_answer": False},
        LENGTHS | {"data.digits": 30, "data.ood_digits": 31, "data.carry_share": 0.5},
        LENGTHS | {"task": "add_many", "options.base": 3, "data.alpha": 0.7},
        LENGTHS | {"task": "multiply", "format.blank_column": True},
        LENGTHS | {"task": "multiply", "data.carry_share": 0.5},
    ],
    ids=str,
)
def test_arrays_are_rendered_and_distributed_as_single_problems_are(keys):
    experiment = experiment_with(FEW | keys)
    space, codec = experiment.data.space, experiment.codec
    drawing = np.random.RandomState(0), 3_000, space.options.digits
    fast, slow_way = (
        fresh_source(space, codec, set())(*drawing),
        _one_by_one(space, codec, set(), *drawing),
    )
    problems = problems_in(experiment, fast)
    jax.tree.map(np.testing.assert_array_equal, fast, encode(experiment.format, problems))

    def shares(examples):
        text = np.hstack(examples[:2])
        return [(text == x).mean() for x in range(-1, 12)] + [(text[:, 1:] == text[:, :-1]).mean()]

    np.testing.assert_allclose(shares(fast), shares(slow_way), atol=0.015)


@pytest.mark.parametrize("keys", [SMALL | {"format.signs": True}, COPY], ids=["arrays", "singly"])
def test_fresh_batches_hold_no_test_problem_and_follow_the_curriculum(keys):
    keys = keys | {"data.fresh": True, "data.curriculum": "1:10", "data.priming_size": 5}
    experiment = experiment_with(keys | {"data.priming_share": 0.1})
    feed, data = feed_of(experiment), experiment.data
    problems = problems_in(experiment, feed.block(0))
    assert not set(problems) & {*data.splits.test, *data.splits.ood}
    assert set(problems) - set(data.splits.train) - set(data.priming)
    primed = [x for x in problems if x.length > keys["data.digits"]]
    assert set(primed) == set(data.priming)
    assert len(primed) / len(problems) == pytest.approx(0.1, abs=0.02)
    for steps, longest in ((problems[:640], 1), (problems[640:704], keys["data.digits"])):
        assert max(x.length for x in steps if x not in primed) == longest
    later = feed_of(experiment_with(keys | {"data.priming_share": 0.1, "steps": 9})).block(3)
    np.testing.assert_array_equal(later.prompts_NxP, feed.block(3).prompts_NxP)
    assert not np.array_equal(later.prompts_NxP, feed.block(2).prompts_NxP)


@pytest.mark.parametrize("curriculum", ["", "2:20"])
def test_each_zero_triples_a_problems_odds_until_the_sparse_steps_end(curriculum):
    keys = {"format.signs": True, "data.train_size": 20_000, "data.curriculum": curriculum}
    experiment = experiment_with(FEW | keys | {"batch_size": 1_024, "data.sparse_steps": 28})
    feed, train = feed_of(experiment), experiment.data.splits.train
    problems = [x for index in range(5) for x in problems_in(experiment, feed.block(index))]
    assert set(problems) <= set(train)

    def zeros(steps):
        return np.mean([str(x.operands).count("'0'") + 6 - len(sum(x.operands, ())) for x in steps])

    # One digit value in ten is 0. With three times the odds, it is 3 / (3 + 9).
    assert zeros(problems[20 * 1_024 : 28 * 1_024]) == pytest.approx(6 * 3 / 12, abs=0.1)
    assert zeros(problems[28 * 1_024 :]) == pytest.approx(6 / 10, abs=0.05)
    assert max(x.length for x in problems[: 20 * 1_024]) == (2 if curriculum else 3)


@slow
def test_a_fresh_run_learns_and_says_what_it_does_not_know(tmp_path):
    result = arith_jax.train_run("equivalence_add", tmp_path, COPY | {"data.fresh": True})
    assert (result["train_accuracy"], result["id_accuracy"] > 0.9) == (None, True)
    run = arith_jax.load_run(tmp_path)
    (tmp_path / "file.txt").write_text("1 2 3")
    assert run.score_file(tmp_path / "file.txt")["trained_on"] is None
    assert not run.score_lengths([2])["training_set_known"]
    assert mistakes(Setting({}, [read_run(RunDirectory.open(tmp_path))]))["in_training"] is None


@slow
def test_cutting_a_batch_to_its_bucket_changes_no_loss(monkeypatch):
    keys = COPY | {"data.digits": 12, "data.ood_digits": 0, "format.max_length": 12}
    experiment = experiment_with(keys | {"data.bucket_lengths": True})
    feed = feed_of(experiment)
    lengths = (feed.block(0).prompts_NxP >= 0).sum(axis=1).reshape(-1, 64)
    assert len(feed.shapes) == 4
    assert np.ptp(lengths, axis=1).max() <= 1 < np.ptp(lengths[:8])
    cut = Turns([experiment], 12)
    feed.shapes = feed.shapes[-1:]
    monkeypatch.setattr("benchmarks.stepping.feed_of", lambda _: feed)
    whole = Turns([experiment], 12)
    assert cut() == whole()
    assert cut.loss == pytest.approx(whole.loss, abs=1e-5)


class Residues(Task):
    """Sums mod 31, as a user would write them. It has 961 problems, whatever their length."""

    symbols = tuple(map(str, range(31)))
    operand_count, sign = 2, "+"

    def draw(self, rng, lengths, alpha):
        return Problem(tuple((str(rng.randint(31)),) for _ in range(2)))

    def solve(self, problem):
        return (str(sum(int(x) for (x,) in problem.operands) % 31),)


RESIDUES = {"task": f"{__name__}:Residues", "format.name": "plain"}


def test_an_exhausted_space_is_refused_and_a_fraction_takes_all_of_it():
    with pytest.raises(arith_jax.InputError, match="Only 961 different problems"):
        _ = experiment_with(RESIDUES).data.splits
    keys = {"data.train_fraction": 0.3, "data.ood_digits": 0}
    for task in (RESIDUES, {"options.base": 31, "data.digits": 1}):
        train, test, ood = experiment_with(task | keys).data.splits
        assert (len(train), len({*train, *test}), ood) == (288, 961, [])


def test_a_task_that_knows_only_what_it_draws_gets_its_table_of_positions():
    assert (
        experiment_with(RESIDUES).abstract_params()["positions"]["embedding"]["table"].shape[1] > 6
    )


def test_a_random_start_trains_every_position_and_tests_start_at_0():
    experiment = experiment_with(TINY | COPY | {"options.random_start": True})
    model, starts = experiment.model(), collections.Counter()
    prompts, targets, _ = encode(experiment.format, [Problem((("7",),))] * 500)
    tokens, seeds = np.hstack([prompts, targets]).T, np.arange(500, dtype=np.uint32)
    assert model.position_ids(tokens[:3], tokens)[:, 0].tolist() == [0, 1, 2, 3, 4]
    ids = np.array(model.position_ids(tokens[:3], tokens, seeds))
    starts.update(ids[0].tolist())
    assert (np.diff(ids, axis=0) == 1).all()
    assert sorted(starts) == list(range(2 * (COPY["format.max_length"] - 1) + 1))


@pytest.mark.parametrize("scheme", ["coupled", "abacus"])
def test_a_margin_keeps_tests_off_the_rows_that_training_seldom_reads(scheme):
    keys = {"model.position": scheme, "format.max_length": 30, "model.test_offset_share": 0.0}

    def ids_of(margin, length, seeds=None):
        experiment = experiment_with(TINY | COPY | keys | {"model.offset_margin": margin})
        problems = [Problem((("1",) * length,))] * (1 if seeds is None else len(seeds))
        prompts, targets, _ = encode(experiment.format, problems)
        return np.array(experiment.model().inputs(prompts.T, targets.T, seeds)[1])

    def least_trained(margin):
        """The share of training examples that read the rarest of a test's rows."""
        trained = ids_of(margin, 8, np.arange(4_000, dtype=np.uint32))
        return min((trained == row).any(axis=0).mean() for row in np.unique(ids_of(margin, 30)))

    plain = ids_of(0, 30)
    assert (ids_of(4, 30) == np.where(plain > 0, plain + 4, 0)).all()
    assert least_trained(4) > 3 * least_trained(0) > 0


@pytest.mark.parametrize(("scheme", "margin"), [("coupled", 0), ("abacus", 0), ("abacus", 4)])
def test_by_default_a_tenth_of_training_has_the_ids_of_tests(scheme, margin):
    keys = {"model.position": scheme, "format.max_length": 100, "model.offset_margin": margin}

    def ids_of(share, seeds):
        experiment = experiment_with(TINY | COPY | keys | {"model.test_offset_share": share})
        prompts, targets, _ = encode(experiment.format, [Problem((("1",) * 8,))] * 4_000)
        return np.array(experiment.model().inputs(prompts.T, targets.T, seeds)[1])

    seeds = np.arange(4_000, dtype=np.uint32)
    tested, default, random = ids_of(None, None), ids_of(None, seeds), ids_of(0.0, seeds)
    as_tested = (default == tested).all(axis=0)
    assert as_tested.mean() == pytest.approx(0.1 + 0.9 / (93 + 2 * margin), abs=0.015)
    assert (random == tested).all(axis=0).mean() < 0.02
    assert (default == random)[:, ~as_tested].all()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"data.curriculum": "2:100,1:200"}, "both rise"),
        ({"data.curriculum": "1:5", "data.digits": 4, "data.ood_digits": 5}, "no problem up to"),
        ({"data.priming_size": 5, "data.priming_digits": 3}, "above the training length"),
        ({"data.priming_share": 0.5}, "without data.priming_size"),
        ({"data.fresh": True, "data.train_file": "x"}, "with data.train_file"),
        ({"data.fresh": True, "data.sparse_steps": 5}, "with data.fresh"),
        ({"data.train_fraction": 0.5}, "at most 250,000"),
    ],
)
def test_bad_data_keys_write_nothing(tmp_path, keys, cause):
    with pytest.raises(arith_jax.InputError, match=cause):
        arith_jax.train_run("equivalence_add", tmp_path / "run", FEW | keys)
    assert not (tmp_path / "run").exists()
