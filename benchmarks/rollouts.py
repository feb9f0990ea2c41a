"""Tutor rollouts: against PyTorch with a Python environment, and as problems grow."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from arith_jax import train_run
from arith_jax.data.encoding import encode_prompts
from arith_jax.evals.subject import Subject
from arith_jax.formats.base import END, Format
from arith_jax.tasks.base import Problem
from benchmarks.python_tutor import PythonTutor
from benchmarks.timing import rate, take_turns
from benchmarks.torch_peer import Peer
from benchmarks.weights import peer_of

ROLLOUTS, DIGITS = 1_024, 80
GROWTH_LENGTHS, GROWTH_ROLLOUTS = (100, 1_000, 10_000), 416


def _problems(text_format: Format, count: int, digits: int) -> list[Problem]:
    rng = np.random.RandomState(0)
    return [text_format.task.draw(rng, [digits] * 2, 0.1) for _ in range(count)]


@torch.inference_mode()
def _roll_out(peer: Peer, text_format: Format, problems: list[Problem], reach: int) -> list[str]:
    """The usual way. Like ours, it skips the part of a prompt that the windows cannot reach."""
    prompts = encode_prompts(text_format, [text_format.outline(x).prompt for x in problems])
    tokens = torch.as_tensor(prompts[:, -reach:].astype(np.int64))
    budget = text_format.budget(4 * DIGITS + 8)
    cache, start = peer.empty_cache(len(problems), tokens.shape[1] + budget), 0
    machines = [PythonTutor(problem.operands, starts_left=False) for problem in problems]
    owed: list[list[str]] = [[] for _ in problems]
    running, vocabulary, ids = set(range(len(problems))), text_format.vocabulary, text_format.ids
    for _ in range(budget):
        chosen = peer(tokens, 1, cache, start)[:, 0].argmax(-1).tolist()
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


def _against_pytorch(subject: Subject, repeats: int) -> dict[str, Any]:
    text_format, shape = subject.experiment.format, subject.experiment.shape
    problems, answers = _problems(text_format, ROLLOUTS, DIGITS), {}
    peer = peer_of(subject)

    def ours() -> int:
        answers["ours"] = [done.as_text(text_format) for done in subject.complete(problems)]
        return ROLLOUTS

    def theirs() -> int:
        answers["torch"] = _roll_out(peer, text_format, problems, shape.layers * shape.window)
        return ROLLOUTS

    rates = take_turns({"ours": lambda: rate(ours), "torch": lambda: rate(theirs)}, repeats)
    sums = [str(sum(int("".join(x)) for x in problem.operands)) for problem in problems]
    if not answers["ours"] == answers["torch"] == sums:
        raise SystemExit("The rollouts' answers differ from each other, or from the true sums.")
    return {"rollouts_per_second": rates, "rollouts": ROLLOUTS, "digits": DIGITS}


def _seconds(subject: Subject, digits: int) -> float:
    problems, seconds = _problems(subject.experiment.format, GROWTH_ROLLOUTS, digits), []
    for _ in range(2):  # The first compiles.
        started = time.perf_counter()
        if not all(done.correct for done in subject.complete(problems)):
            raise SystemExit(f"A rollout at {digits} digits is wrong.")
        seconds.append(time.perf_counter() - started)
    return seconds[-1]


def measure(scratch: Path, repeats: int) -> dict[str, Any]:
    train_run("tutor:task=add", scratch / "tutor", {"test.lengths": ""})
    subject = Subject.load(scratch / "tutor")
    growth = {str(digits): _seconds(subject, digits) for digits in GROWTH_LENGTHS}
    return _against_pytorch(subject, repeats) | {"growth": growth, "grown": GROWTH_ROLLOUTS}
