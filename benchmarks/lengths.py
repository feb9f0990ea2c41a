"""`eval lengths` with the encoder-decoder: against transformers' T5, and as problems grow."""

import functools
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
from arith_jax.data.seen import Seen
from arith_jax.evals.lengths import score_cells
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.experiment import Experiment
from arith_jax.formats.base import END
from arith_jax.inference.answerer import Model
from arith_jax.inference.predict import Predictor
from arith_jax.storage import checkpoints
from arith_jax.storage.paths import path_of
from arith_jax.storage.rundir import RunDirectory
from arith_jax.types import Params
from benchmarks import compiled_t5
from benchmarks.lattice import MAX_NEAR_TIES
from benchmarks.timing import rate, take_turns

# With the worst-case carries, these fill whole batches on either side.
PROBLEMS = {30: 1_600, 200: 256}
BATCH_SIZES: dict[int, dict[str, tuple[int, ...]]] = {
    30: {"compiled": (200, 800), "torch": (400, 800, 1_600)},
    200: {"compiled": (32, 128), "torch": (64, 256)},
}
GROWTH_LENGTHS, GROWTH_EXAMPLES = (100, 200, 500, 1_000), 64


def _endless_model() -> tuple[Experiment, Params]:
    """Random weights that never write the end token, so every problem costs its whole budget."""
    model = {"architecture": "encoder_decoder", "position": "t5", "size": "nano"}
    experiment = Experiment.from_config(make_config({"format.name": "plain", "model": model}))
    params = jax.tree.map(np.array, jax.jit(experiment.initial_params)(jax.random.key(0)))
    params["final_norm"]["scale"][0], params["final_norm"]["bias"][0] = 0, 1
    params["head"]["kernel"][experiment.format.vocabulary.index(END), 0] = -100
    return experiment, params


@torch.inference_mode()
def _generate(peer: Any, prompts: torch.Tensor, budget: int) -> torch.Tensor:
    """Runs a bare greedy loop over the model's cache, without the overhead of `generate`."""
    encoded, cache, tokens = peer.encoder(input_ids=prompts), None, [prompts[:, -1:]]
    for _ in range(budget):
        step = peer(encoder_outputs=encoded, decoder_input_ids=tokens[-1], cache=cache)
        cache = step.cache
        tokens.append(step.logits.argmax(-1))
    assert cache is not None
    assert cache.get_seq_length() == budget
    return torch.cat(tokens[1:], dim=1)


def _against_t5(length: int, repeats: int) -> dict[str, Any]:
    experiment, params = _endless_model()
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
        cells = score_cells(Model(experiment, predictor), plan, Seen())
        assert all(cell["errors"] == {"out_of_tokens": cell["examples"]} for cell in cells)
        return sum(cell["examples"] for cell in cells)

    written = {}

    def theirs(name: str, batch: int, count: int = len(prompts)) -> int:
        generate: Any = compiled_t5.generate if name == "compiled" else _generate
        written[name] = torch.cat([generate(peer, x, budget) for x in prompts[:count].split(batch)])
        return count

    def best_batch(name: str, sizes: tuple[int, ...]) -> int:
        turns = {n: functools.partial(theirs, name, n, n) for n in sizes}
        return max(
            sizes, key=lambda n: max(rate(turns[n]) for _ in range(1 + (name == "compiled")))
        )

    batch = {name: best_batch(name, sizes) for name, sizes in BATCH_SIZES[length].items()}
    sides: dict[str, Any] = {
        "ours": ours,
        **{name: functools.partial(theirs, name, n) for name, n in batch.items()},
    }
    rates = take_turns({name: functools.partial(rate, x) for name, x in sides.items()}, repeats)
    if (written["compiled"] != written["torch"]).any(dim=1).float().mean() > 10 * MAX_NEAR_TIES:
        raise SystemExit("The compiled peer does not write what `transformers` does.")
    return {"problems_per_second": rates, "peer_batch": batch}


def _growth(scratch: Path) -> dict[str, Any]:
    experiment, params = _endless_model()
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
    against = {str(length): _against_t5(length, repeats) for length in PROBLEMS}
    return {"against_t5": against, "growth": _growth(scratch)}
