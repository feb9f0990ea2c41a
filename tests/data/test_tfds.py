import socket
import sys

import pytest

import arith_jax
from arith_jax.config.schema import make_config
from arith_jax.tasks import TASKS
from tests.helpers import COPY, SMALL, experiment_with, optimized, slow

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="array_record needs Linux")


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("used the network"))


@pytest.mark.parametrize("task", TASKS)
def test_a_builder_holds_the_samplers_problems_in_order(tmp_path, task):
    settings = COPY | {"task": task, "data.train_size": 10, "data.test_size": 5}
    settings |= {"data.digits": 7, "data.ood_digits": 9} if task == "flip_flop" else {}
    experiment = experiment_with(settings)
    builder = arith_jax.tfds_builder(make_config(settings), tmp_path)
    for split, problems in zip(("train", "test", "ood"), experiment.data.splits, strict=True):
        texts = [{k: x.decode() for k, x in row.items()} for row in builder.as_data_source(split)]
        assert [experiment.task.read_problem(x["problem"]) for x in texts] == problems
        if task in ("add", "multiply"):
            assert all(str(eval(x["problem"])) == x["answer"] for x in texts)
    other = arith_jax.tfds_builder(make_config(settings), tmp_path, {"data.alpha": 0.2})
    assert (str(builder.version), builder.data_dir != other.data_dir) == ("1.0.0", True)
    assert "tensorflow" not in sys.modules


@slow
@optimized
def test_training_from_tfds_gives_the_same_bits(trained, tmp_path, monkeypatch):
    settings = SMALL | {"data.tfds_dir": str(tmp_path / "tfds")}
    arith_jax.tfds_builder(make_config(settings), tmp_path / "tfds")
    monkeypatch.setattr("arith_jax.data.dataset.draw_splits", lambda *_: pytest.fail("drew again"))
    result = arith_jax.train_run(make_config(settings), tmp_path / "run")
    assert (result["loss"], result["id_accuracy"]) == (
        trained[1]["loss"],
        trained[1]["id_accuracy"],
    )
