"""Training on answers that the user gives, right or wrong."""

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax import InputError
from tests.helpers import SMALL, config_flags, example, slow

KEYS = SMALL | {"steps": 150, "eval_every": 150, "model.dropout": 0.0}
LABELS = {"1+2": "4", "10+20": "30", "55+7": "0", "9+9": "181"}
GIVEN = {"data.labels": "given"}


def train(folder, keys=None, **arguments):
    return arith_jax.train_run(arith_jax.default_config(), folder, KEYS | (keys or {}), **arguments)


@pytest.fixture(scope="module")
def from_memory(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels") / "run"
    return folder, train(folder, labels=LABELS)


def test_a_model_learns_the_labels_and_is_tested_on_the_truth(from_memory, tmp_path):
    folder, result = from_memory
    run = arith_jax.load_run(folder)
    assert run.ask(*LABELS) == list(LABELS.values())
    assert (result["train_accuracy"], result["data"]["train_file"]["wrong_labels"]) == (1, 3)
    (tmp_path / "same.txt").write_text("\n".join(LABELS))
    scored = run.score_file(tmp_path / "same.txt")
    assert (scored["correct"], scored["trained_on"]) == (1, 4)


@slow
def test_a_file_gives_the_same_weights_and_resumes_without_itself(
    from_memory, cli, refused, tmp_path
):
    (file := tmp_path / "noisy.csv").write_text(
        "Problem;Result\r\n" + "".join(f"{x};{y}\r\n" for x, y in LABELS.items()), "utf-8-sig"
    )
    words = "train", "--config=equivalence_add", f"--workdir={tmp_path / 'run'}"
    words += (*config_flags(KEYS), f"--config.data.train_file={file}")
    assert "--config.data.labels=given" in refused(*words)
    assert "of which 3 are wrong" in cli(*words, *config_flags(GIVEN))

    file.write_text(file.read_text("utf-8-sig").replace(";4", ";5"))
    assert "have changed" in refused(*words, *config_flags(GIVEN))
    file.unlink()
    (tmp_path / "run" / "result.json").unlink()
    (tmp_path / "run" / "checkpoints" / "150").rename(tmp_path / "aside")
    assert cli(*words, *config_flags(GIVEN), "--json")["train_accuracy"] == 1
    first, second = (arith_jax.load_run(x).params for x in (from_memory[0], tmp_path / "run"))
    jax.tree.map(np.testing.assert_array_equal, first, second)


def test_a_finished_run_refuses_other_labels(from_memory):
    assert train(from_memory[0], labels=list(LABELS.items()))["resumed_from"] == 150
    with pytest.raises(InputError, match="have changed"):
        train(from_memory[0], labels=LABELS | {"1+2": "5"})


@pytest.mark.parametrize(
    ("labels", "keys", "cause"),
    [
        ({"1+2": 3}, {}, "as strings"),
        ({}, {}, "as strings"),
        (["1+2"], {}, "as strings"),
        ({"1+2": "three"}, {}, "Cannot read 'three'"),
        ({"1+2": ""}, {}, "no answer"),
        ({"123+4": "5"}, {}, "data.digits is 2"),
        ({"1+2": "12345"}, {}, "cannot write '12345'"),
        ({"1+2": "4"}, {"format.name": "tutor"}, "environment takes part"),
        ({"1+2": "4"}, {"data.train_file": "sums.txt"}, "not both"),
        (None, GIVEN, "without data.train_file"),
    ],
)
def test_bad_labels_are_refused_before_a_run_is_made(labels, keys, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        train(tmp_path / "run", keys, labels=labels)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("63+28=19\n12+9=12\n10+5=51\n", "units_first=answer"),
        ("1+2=4\n3+4=\n", "line 2.*no answer"),
    ],
)
def test_given_labels_do_not_hide_a_misread_file(text, cause, tmp_path):
    (tmp_path / "sums.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        train(tmp_path / "run", GIVEN | {"data.train_file": str(tmp_path / "sums.txt")})


@slow
def test_the_manuals_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    keys = KEYS | {"steps": 1, "lattice_sample": 0, "data.digits": 3, "data.ood_digits": 0}
    exec(example("problem-files.md", "labels").replace('noisy",', f'noisy", {keys},'), {})
    assert capsys.readouterr().out == "1500\n"
