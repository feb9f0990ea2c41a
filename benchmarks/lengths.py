"""`eval lengths` with the encoder-decoder: against transformers' T5, and as problems grow."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
import transformers

from arith_jax.config.schema import make_config
from arith_jax.data.encoding import encode
from arith_jax.evals.lengths import score_cells
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.experiment import Experiment
from arith_jax.formats.base import END
from arith_jax.inference.predict import Predictor
from arith_jax.storage import checkpoints
from arith_jax.storage.paths import path_of
from arith_jax.storage.rundir import RunDirectory
from arith_jax.types import Params
from benchmarks.timing import rate, take_turns

SIZES = ("nano",)
# With the worst-case carries, these fill whole batches on either side.
PROBLEMS = {30: 1_600, 200: 256}
BATCH_SIZES = {30: (200, 400, 800, 1_600), 200: (32, 64, 128, 256)}
GROWTH_LENGTHS, GROWTH_EXAMPLES = (100, 200, 500, 1_000), 64


def _endless_model(size: str) -> tuple[Experiment, Params]:
    """Random weights that never write the end token, so every problem costs its whole budget."""
    model = {"architecture": "encoder_decoder", "position": "t5", "size": size}
    experiment = Experiment.from_config(make_config({"format.name": "plain", "model": model}))
    params = jax.tree.map(np.array, jax.jit(experiment.initial_params)(jax.random.key(0)))
    params["final_norm"]["scale"][0], params["final_norm"]["bias"][0] = 0, 1
    params["head"]["kernel"][experiment.format.vocabulary.index(END), 0] = -100
    return experiment, params


@torch.inference_mode()
def _generate(peer: Any, prompts: torch.Tensor, budget: int) -> None:
    """A bare greedy loop over the model's cache, without the overhead of `generate`."""
    encoded, cache, token = peer.encoder(input_ids=prompts), None, prompts[:, -1:]
    for _ in range(budget):
        step = peer(encoder_outputs=encoded, decoder_input_ids=token, cache=cache)
        cache, token = step.cache, step.logits.argmax(-1)
    assert cache is not None
    assert cache.get_seq_length() == budget


def _against_t5(size: str, length: int, repeats: int) -> dict[str, Any]:
    experiment, params = _endless_model(size)
    predictor, shape = Predictor.of(experiment, params), experiment.shape
    carries = experiment.task.worst_cases(length)
    plan = LengthsPlan((length,), (0.1,), PROBLEMS[length] - len(carries), seed=0)
    problems = plan.draw(experiment.task, length, 0.1, frozenset()) + carries
    ids = encode(experiment.format, problems).prompts_NxP.astype(np.int64)
    prompts = torch.from_numpy(ids).clamp(min=0)  # The peer reads padding as zeros, with no mask.
    budget = experiment.format.budget(length + 1)  # Ours is a token more after a last carry.
    peer = transformers.T5ForConditionalGeneration(
        transformers.T5Config(
            vocab_size=shape.vocabulary,
            d_model=shape.width,
            d_kv=shape.head_width,
            d_ff=4 * shape.width,
            num_layers=shape.layers,
            num_heads=shape.heads,
        )
    ).eval()

    def ours() -> int:
        cells = score_cells(experiment.format, predictor, plan, frozenset())
        assert all(cell["errors"] == {"out_of_tokens": cell["examples"]} for cell in cells)
        return sum(cell["examples"] for cell in cells)

    def theirs(batch: int, count: int = len(prompts)) -> int:
        for chunk in prompts[:count].split(batch):
            _generate(peer, chunk, budget)
        return count

    batch = max(BATCH_SIZES[length], key=lambda n: rate(lambda: theirs(n, n)))
    sides = {"ours": lambda: rate(ours), "t5": lambda: rate(lambda: theirs(batch))}
    return {"problems_per_second": take_turns(sides, repeats), "peer_batch": batch}


def _growth(scratch: Path) -> dict[str, Any]:
    experiment, params = _endless_model("nano")
    run = RunDirectory(path_of(scratch / "growth"), experiment.config, {"kind": "benchmark"})
    with run.writing():
        checkpoints.save(run.checkpoints, 0, params=params)
    costs = {}
    for length in GROWTH_LENGTHS:
        command = [sys.executable, "-m", "benchmarks.cost", "eval", "lengths"]
        command += [f"--workdir={run.path}", f"--lengths={length}", f"--examples={GROWTH_EXAMPLES}"]
        result = json.loads(subprocess.check_output(command))
        costs[str(length)] = {key: result[key] for key in ("wall_seconds", "peak_bytes")}
        costs[str(length)]["problems"] = sum(cell["examples"] for cell in result["cells"])
    return costs


def measure(scratch: Path, repeats: int) -> dict[str, Any]:
    against = {
        size: {str(length): _against_t5(size, length, repeats) for length in PROBLEMS}
        for size in SIZES
    }
    return {"against_t5": against, "growth": _growth(scratch)}
