"""What a training loop of a user's own needs: samples with their tokens, and saved weights."""

import json

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax import InputError
from tests.helpers import example, optimized, slow
from tests.inference.test_sampling import SETTINGS, untrained

TUTOR = {"task": "copy", "format.name": "tutor", "model.position": "rope"}


def applied_log_probs(run, batch, temperature):
    logits = np.asarray(run.apply(run.params, batch), np.float64) / temperature
    logits -= np.log(np.exp(logits).sum(-1, keepdims=True))
    chosen = np.take_along_axis(logits, np.maximum(batch.targets, 0)[..., None], -1)[..., 0]
    return np.where(batch.loss_mask, chosen, 0)


@pytest.mark.parametrize(
    "name", ["padded", *(pytest.param(x, marks=slow) for x in ("tagging", "encoder", "tutor"))]
)
def test_generating_draws_the_samples_and_gives_their_log_probabilities(name):
    keys, problem = (SETTINGS | {"tutor": (TUTOR, "12")})[name]
    run, options = untrained(keys), {"n": 6, "temperature": 0.7, "seed": 3}
    other = {"padded": "9+9", "tagging": "w0r"}.get(name, "345")
    drawn = run.generate(problem, other, **options)
    assert drawn.answers == [x for row in run.sample(problem, other, **options) for x in row]
    assert len(np.unique(drawn.batch.targets, axis=0)) > 2
    assert drawn.log_probs.shape == drawn.batch.targets.shape
    assert (drawn.log_probs[drawn.batch.loss_mask] < 0).all()
    np.testing.assert_allclose(drawn.log_probs, applied_log_probs(run, drawn.batch, 0.7), atol=1e-4)


def test_rewards_follow_pythons_sums_and_greedy_outputs_are_certain(trained):
    run, pairs = arith_jax.load_run(trained[0]), [(10, 20), (57, 86), (3, 44)]
    problems = [f"{a}+{b}" for a, b in pairs]
    drawn = run.generate(*problems, n=20)
    sums = np.repeat([str(a + b) for a, b in pairs], 20)
    assert drawn.correct.tolist() == (np.array(drawn.answers) == sums).tolist()
    assert 0 < drawn.correct.mean() < 1
    greedy = run.generate(*problems, n=2, temperature=0)
    assert greedy.answers == np.repeat(run.ask(*problems), 2).tolist()
    assert not greedy.log_probs.any()
    with pytest.raises(InputError, match="Name a problem"):
        run.generate()


def test_saved_weights_are_a_run_whose_training_is_unknown(workdir, tmp_path, cli):
    run = arith_jax.load_run(workdir)
    edited = run.edited(params=jax.tree.map(lambda x: 0.8 * x, run.params))
    saved = edited.save(tmp_path / "saved")
    jax.tree.map(np.testing.assert_array_equal, saved.params, edited.params)
    window = range(20), range(20)
    before, unsaved, after = (x.score_lattice(*window) for x in (run, edited, saved))
    assert before.correct != unsaved.correct == after.correct
    cells = [x.score_lengths([1], examples=20)["cells"][0] for x in (run, edited, saved)]
    assert [x["in_training"] is None for x in cells] == [False, True, True]
    cli("eval", "lengths", f"--workdir={tmp_path / 'saved'}", "--lengths=2,3", "--examples=20")
    assert "imported" in cli("runs", tmp_path / "saved")
    cli("report", tmp_path / "saved", f"--out={tmp_path / 'report'}", "--nofigures")
    assert "§" in (tmp_path / "report" / "table.md").read_text("utf-8")
    assert json.loads((tmp_path / "saved" / "import.json").read_text())["step"] == run.step


def test_saving_refuses_edited_activations_and_loses_no_other_run(workdir, tmp_path):
    run = arith_jax.load_run(workdir)
    with pytest.raises(InputError, match="edited activations"):
        run.edited({"final": lambda x: 2 * x}).save(tmp_path / "new")
    assert not (tmp_path / "new").exists()
    doubled = run.edited(params=jax.tree.map(lambda x: 2 * x, run.params))
    run.save(tmp_path / "first")
    for taken in (workdir, tmp_path / "first"):
        with pytest.raises(InputError):
            doubled.save(taken)
        jax.tree.map(np.testing.assert_array_equal, arith_jax.load_run(taken).params, run.params)


@slow
@optimized
def test_the_manuals_policy_gradient_raises_the_reward(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "scratchpad.py").write_text(example("extending.md", "class Scratchpad"))
    names = {}
    exec(example("models.md", "def update"), names)
    assert "only the format's `answer_part`" in capsys.readouterr().err
    first, last = np.mean(names["rewards"][:3]), np.mean(names["rewards"][-3:])
    assert first + 0.2 < last, names["rewards"]
    assert last > 0.9, names["rewards"]
    saved = arith_jax.load_run("runs/reinforced")
    assert saved.ask(*names["problems"]) == [str(x.count("1") % 2) for x in names["problems"]]
