"""The pieces in docs/extending.md work, and the conformance test finds faulty ones."""

import re
import shlex
import sys

import jax.numpy as jnp
import pytest
from flax import linen as nn

import arith_jax.extend
from arith_jax.cli.main import main
from arith_jax.config.schema import make_config
from arith_jax.extend import PositionScheme, check_conformance
from arith_jax.formats.plain import Plain
from tests.helpers import COPY, ROOT, TINY, config_flags, slow


@slow
def test_the_docs_example(cli, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "extending.md").read_text("utf-8")
    (pieces, test), (commands,) = (
        re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("python", "sh")
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_pieces.py").write_text(pieces)
    outputs = [cli(*shlex.split(line, comments=True)[1:]) for line in commands.splitlines()]
    assert "Passed with decoder and encoder_decoder" in outputs[0]
    assert outputs[-1] == "3 1 4 = 1 3 4\n"
    names = {}
    exec(test, names)
    names["test_my_pieces"]()
    assert all(f"`{name}" in page for name in arith_jax.extend.__all__)


class LooksAhead(PositionScheme):
    def embed(self, x, positions):
        return x + jnp.roll(x, -1, axis=1)


class CountsPadding(PositionScheme):
    def embed(self, x, positions):
        return x.at[0].add(jnp.arange(x.shape[1])[:, None])


class NeedsTheFullPass(PositionScheme):
    def embed(self, x, positions):
        return x.at[0].add(x.shape[1] == 1)


class IdleParameter(PositionScheme):
    @nn.compact
    def embed(self, x, positions):
        return x.at[0].add(positions) + 0 * self.param("idle", nn.initializers.ones, ())


class DoesNothing(PositionScheme):
    pass


class DropsAnItem(Plain):
    def parse(self, output):
        return output[1:]


class NeverEnds(Plain):
    def render(self, problem):
        prompt, answer = super().render(problem)
        return [prompt, answer._replace(symbols=answer.symbols[:-1])]


@pytest.mark.parametrize(
    ("key", "piece", "fault"),
    [
        ("model.position", LooksAhead, "sees a later one"),
        ("model.position", CountsPadding, "Padding"),
        ("model.position", NeedsTheFullPass, "cache differs"),
        ("model.position", IdleParameter, "idle gets no usable gradient"),
        ("model.position", DoesNothing, "no effect"),
        ("format.name", DropsAnItem, "parses to"),
        ("format.name", NeverEnds, "as its last token"),
    ],
)
def test_each_check_can_fail(key, piece, fault):
    settings = {key: f"{__name__}:{piece.__name__}", "model.layers": 1}
    with pytest.raises(AssertionError, match=fault):
        check_conformance(make_config(COPY, TINY), settings)


def test_a_failed_check_shows_in_the_exit_status(capsys):
    flags = config_flags(COPY | {"format.name": f"{__name__}:DropsAnItem"})
    assert main(["check", "--config=equivalence_add", *flags]) == 3
    assert "parses to" in capsys.readouterr().out
