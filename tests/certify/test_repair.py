"""`repair`, against the whole lattice."""

import json

import jax
import numpy as np
import pytest

import arith_jax
from arith_jax.certify import repair
from arith_jax.certify.fixed_width import fitting, focus
from tests.certify.test_fixed_width import stored_adder
from tests.helpers import optimized, slow, snapshot, stored_run


@slow
@optimized
def test_a_broken_adder_is_mended_in_two_calls_and_its_source_is_untouched(
    tmp_path, cli, refused, monkeypatch
):
    monkeypatch.setattr(fitting, "_VIEWS", 1_024)
    monkeypatch.setattr(fitting, "_EVALUATIONS", 3)
    monkeypatch.setattr(repair, "_FRESH_SUMS", 2_000)
    whole, rng, out = range(4**3), np.random.RandomState(0), tmp_path / "mended"
    sound = stored_adder(tmp_path / "sound", "4_3")
    noisy = jax.tree.map(lambda x: np.float32(x * rng.normal(1, 0.03, x.shape)), sound.params)
    broken = sound.edited(params=noisy).save(tmp_path / "broken")
    assert broken.score_lattice(whole, whole).correct < 4**6
    before = snapshot(broken.workdir)

    first = broken.repair(out, seconds=1e-6)
    assert (first["verdict"], first["rounds"], first["least_margin"]) == ("undecided", 1, None)
    assert "time ran out" in first["reason"]
    monkeypatch.setattr(fitting, "_EVALUATIONS", 50)
    result = broken.repair(out, seconds=150)
    assert (result["verdict"], result["pairs"]) == ("proved", 4**6)
    assert snapshot(broken.workdir) == before

    mended = arith_jax.load_run(out)
    assert mended.step == result["rounds"] > 1
    assert mended.score_lattice(whole, whole).correct == 4**6
    assert mended.score_lengths([2], examples=5)["cells"][0]["in_training"] is None
    origin = json.loads((out / "run.json").read_text())["origin"]
    assert (origin["kind"], origin["seen_counterexamples"]) == ("repaired", True)
    assert json.loads((out / "import.json").read_text())["workdir"] == str(broken.workdir)
    assert "Proved" in cli("repair", f"--workdir={broken.workdir}", f"--out={out}")
    assert arith_jax.load_run(out).step == result["rounds"]
    assert "another source" in refused("repair", f"--workdir={sound.workdir}", f"--out={out}")


@slow
@optimized
def test_a_slow_proof_gets_narrower_attention_and_a_failed_try_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(focus, "_STEPS", 300)
    monkeypatch.setattr(repair, "_FRESH_SUMS", 2_000)
    monkeypatch.setattr(repair, "_SLOW", 0)
    source, tried = stored_adder(tmp_path / "sound", "4_3"), []

    def spoiled(loaded, text):
        tried.append(focus.focused(loaded, text))
        return jax.tree.map(np.zeros_like, loaded.params)  # It is wrong, so its cost is lowest.

    monkeypatch.setattr(repair, "focused", spoiled)
    for _ in range(2):
        result = source.repair(tmp_path / "kept")
        assert (result["verdict"], result["rounds"], len(tried)) == ("proved", 0, 1)

    def strays(params):
        """How far the logits for the sum's third digit move with the units of a, in the mean."""
        rng = np.random.RandomState(0)
        highs = ["".join(map(str, x)) for x in rng.randint(1, 4, size=(200, 4))]
        first, second = (
            source.apply(params, source.encode(*(f"{x[:2]}{units}+{x[2:]}0" for x in highs)))
            for units in "03"
        )
        return abs(first - second)[:, -2].mean()

    assert strays(tried[0]) < strays(source.params) / 2
    whole = range(4**3)
    assert source.edited(params=tried[0]).score_lattice(whole, whole).correct == 4**6


@pytest.mark.parametrize(
    ("keys", "flag", "cause"),
    [
        ({"format.name": "plain"}, "--seconds=1", "fixed width"),
        ({"model.layers": 2}, "--seconds=1", "applied once"),
        ({"model.layers": 1}, "--seconds=0", "above 0"),
    ],
)
def test_what_cannot_be_repaired_is_refused_before_anything_is_written(
    tmp_path, refused, keys, flag, cause
):
    stored_run(tmp_path / "run", keys)
    assert cause in refused("repair", f"--workdir={tmp_path}/run", f"--out={tmp_path}/new", flag)
    assert not (tmp_path / "new").exists()
