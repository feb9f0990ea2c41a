"""Tutor rollouts: against PyTorch with a Python environment, and as problems grow."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from arith_jax import train_run
from arith_jax.data.encoding import encode_prompts
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.formats.base import END, Format
from arith_jax.tasks.base import Problem
from benchmarks.compiled_peer import CompiledDecoder
from benchmarks.python_tutor import PythonTutor
from benchmarks.timing import rate, take_turns
from benchmarks.torch_peer import Peer
from benchmarks.weights import peer_of

ROLLOUTS, DIGITS = 1_024, 80
GROWTH_LENGTHS, GROWTH_ROLLOUTS = (100, 1_000, 10_000), 416


def _problems(text_format: Format, count: int, digits: int) -> list[Problem]:
    rng = np.random.RandomState(0)
    return [text_format.task.draw(rng, [digits] * 2, 0.1) for _ in range(count)]


def _reader(peer: Peer, name: str, batch: int, slots: int) -> Callable[[Tensor, int], Tensor]:
    """Gives the token that follows some more tokens, which begin at `start`."""
    if name == "torch":
        cache = peer.empty_cache(batch, slots)
        return lambda tokens, start: peer(tokens, 1, cache, start).argmax(-1)
    read = CompiledDecoder(peer, batch).read
    return lambda tokens, start: [read(x, start + n) for n, x in enumerate(tokens.split(1, 1))][-1]


@torch.no_grad()
def _roll_out(
    peer: Peer, name: str, text_format: Format, problems: list[Problem], reach: int
) -> list[str]:
    """The usual way. Like ours, it skips the part of a prompt that the windows cannot reach."""
    prompts = encode_prompts(text_format, [text_format.outline(x).prompt for x in problems])
    tokens = torch.as_tensor(prompts[:, -reach:].astype(np.int64))
    budget = text_format.budget(4 * DIGITS + 8)
    read, start = _reader(peer, name, len(problems), tokens.shape[1] + budget), 0
    machines = [PythonTutor(problem.operands, starts_left=False) for problem in problems]
    owed: list[list[str]] = [[] for _ in problems]
    running, vocabulary, ids = set(range(len(problems))), text_format.vocabulary, text_format.ids
    for _ in range(budget):
        chosen = read(tokens, start)[:, 0].tolist()
        for index in list(running):
            if owed[index]:
                chosen[index] = ids[owed[index].pop(0)]
            elif vocabulary[chosen[index]] == END:
                running.remove(index)
            else:
                owed[index] = machines[index].act(vocabulary[chosen[index]])
        if not running:
            break
        start, tokens = start + tokens.shape[1], torch.tensor(chosen)[:, None]
    return ["".join(machine.output[::-1]) for machine in machines]


def against_pytorch(
    loaded: LoadedModel, repeats: int, peers: tuple[str, ...] = ("compiled", "torch")
) -> dict[str, Any]:
    text_format, shape = loaded.experiment.format, loaded.experiment.shape
    problems, peer = _problems(text_format, ROLLOUTS, DIGITS), peer_of(loaded)
    sums = [str(sum(int("".join(x)) for x in problem.operands)) for problem in problems]

    def turn(name: str) -> int:
        if name == "ours":
            answers = [done.as_text(text_format) for done in loaded.complete(problems)]
        else:
            answers = _roll_out(peer, name, text_format, problems, shape.layers * shape.window)
        if answers != sums:
            raise SystemExit(f"The rollouts of the side {name} give wrong sums.")
        return ROLLOUTS

    sides = {x: functools.partial(rate, functools.partial(turn, x)) for x in ("ours", *peers)}
    rates = take_turns(sides, repeats)
    return {"rollouts_per_second": rates, "rollouts": ROLLOUTS, "digits": DIGITS}


def _seconds(loaded: LoadedModel, digits: int) -> float:
    problems, seconds = _problems(loaded.experiment.format, GROWTH_ROLLOUTS, digits), []
    for _ in range(2):  # The first compiles.
        started = time.perf_counter()
        if not all(done.correct for done in loaded.complete(problems)):
            raise SystemExit(f"A rollout at {digits} digits is wrong.")
        seconds.append(time.perf_counter() - started)
    return seconds[-1]


def trained_tutor(scratch: Path) -> LoadedModel:
    train_run("tutor:task=add", scratch / "tutor", {"test.lengths": ""})
    return LoadedModel.load(scratch / "tutor")


def measure(scratch: Path, repeats: int) -> dict[str, Any]:
    loaded = trained_tutor(scratch)
    growth = {str(digits): _seconds(loaded, digits) for digits in GROWTH_LENGTHS}
    return against_pytorch(loaded, repeats) | {"growth": growth, "grown": GROWTH_ROLLOUTS}
