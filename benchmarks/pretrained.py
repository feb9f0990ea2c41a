"""t5-small against transformers in PyTorch: batched greedy decoding, and a fine-tuning step."""

from typing import Any

import numpy as np
import torch
import transformers

from arith_jax.config.schema import make_config
from arith_jax.envs.plain import Empty
from arith_jax.experiment import Experiment
from arith_jax.inference.predict import Predictor, bucketed
from arith_jax.training.train import pretrained_params
from benchmarks.stepping import Turns
from benchmarks.timing import rate, take_turns

MODEL = "google-t5/t5-small"
# For each number of digits: the problems, and the tokens written after each.
DECODING = {20: (256, 32), 80: (64, 96)}
STEPS_A_TURN = 16  # About what the trainer puts in one dispatch.
_RECIPE = {
    "task": "copy",
    "batch_size": 16,
    "pretrained.name": MODEL,
    "format.name": "plain",
    "data": {"digits": 5, "train_size": 2_000, "test_size": 1, "sampling": "lengths"},
    "optimizer": {"learning_rate": 5e-5, "beta2": 0.999, "weight_decay": 0.0},
}


def _encoder_inputs(prompts_NxP: np.ndarray) -> dict[str, torch.Tensor]:
    """Without the decoder's start token, or any column that is all padding."""
    ids = torch.from_numpy(prompts_NxP[:, (prompts_NxP >= 0).any(axis=0)][:, :-1].copy()).long()
    return {"input_ids": ids.clamp(min=0), "attention_mask": ids >= 0}


@torch.inference_mode()
def _generate(peer: Any, prompts_NxP: np.ndarray, budget: int) -> np.ndarray:
    """A bare greedy loop over the model's cache, without the overhead of `generate`."""
    inputs = _encoder_inputs(prompts_NxP)
    given = {"encoder_outputs": peer.encoder(**inputs), "attention_mask": inputs["attention_mask"]}
    cache, tokens = None, [torch.zeros(len(prompts_NxP), 1, dtype=torch.long)]
    for _ in range(budget):
        step = peer(**given, decoder_input_ids=tokens[-1], cache=cache)
        cache = step.cache
        tokens.append(step.logits.argmax(-1))
    return torch.cat(tokens[1:], dim=1).numpy()


def _generate_as_usual(peer: Any, prompts_NxP: np.ndarray, budget: int) -> np.ndarray:
    text = peer.generate(**_encoder_inputs(prompts_NxP), max_new_tokens=budget, eos_token_id=None)
    assert text.shape[1] == 1 + budget
    return text[:, 1:].numpy()


def _decoding(experiment: Experiment, peer: Any, digits: int, repeats: int) -> dict[str, Any]:
    problem_count, budget = DECODING[digits]
    experiment.codec.environment = Empty()  # Both sides write every token, past any end.
    predictor = Predictor.of(experiment, pretrained_params(experiment))
    rng = np.random.RandomState(0)
    problems = [experiment.task.draw(rng, [digits], 0.1) for _ in range(problem_count)]
    prompts, written = bucketed(experiment.codec.encode(problems).prompts_NxP), {}

    def ours() -> int:
        written["ours"] = predictor.outputs(prompts, budget)
        return problem_count

    def theirs(batch: int, count: int = problem_count, generate: Any = _generate) -> int:
        parts = [generate(peer, prompts[i : i + batch], budget) for i in range(0, count, batch)]
        written["torch"] = np.concatenate(parts)
        return count

    batch = max(
        (problem_count // share for share in (1, 2, 4)), key=lambda n: rate(lambda: theirs(n, n))
    )
    sides = {"ours": lambda: rate(ours), "torch": lambda: rate(lambda: theirs(batch))}
    sides["generate"] = lambda: rate(lambda: theirs(batch, generate=_generate_as_usual))
    rates = take_turns(sides, repeats)
    differing = int((written["ours"] != written["torch"]).any(axis=1).sum())
    return {"rates": rates, "peer_batch": batch, "differing": differing, "compared": problem_count}


def _fine_tuning(experiment: Experiment, peer: Any, repeats: int) -> dict[str, Any]:
    config, examples = experiment.config, experiment.codec.encode(experiment.data.splits.train)
    ours, losses = Turns([experiment], STEPS_A_TURN, pretrained_params(experiment)), {}
    rng, weights = np.random.default_rng(0), list(peer.parameters())
    optimizer = torch.optim.AdamW(
        weights, config.optimizer.learning_rate, weight_decay=0, fused=True
    )

    def theirs() -> int:
        for _ in range(STEPS_A_TURN):
            drawn = rng.integers(len(examples.prompts_NxP), size=config.batch_size)
            targets = examples.targets_NxT[drawn]
            labels = np.where(targets >= 0, targets, -100)[:, (targets >= 0).any(axis=0)]
            inputs = _encoder_inputs(examples.prompts_NxP[drawn])
            loss = peer(**inputs, labels=torch.from_numpy(labels).long().contiguous()).loss
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, config.optimizer.clip_norm, foreach=True)
            optimizer.step()
        losses["torch"] = loss.item()
        return STEPS_A_TURN

    rates = take_turns({"ours": lambda: rate(ours), "torch": lambda: rate(theirs)}, repeats)
    return {"rates": rates, "steps": ours.step, "last_loss": {"ours": ours.loss, **losses}}


def measure(repeats: int) -> dict[str, Any]:
    torch.manual_seed(0)
    experiment = Experiment.from_config(make_config(_RECIPE))
    peer: Any = transformers.T5ForConditionalGeneration.from_pretrained(MODEL)
    return {
        "decoding": {str(n): _decoding(experiment, peer.eval(), n, repeats) for n in DECODING},
        "fine_tuning": _fine_tuning(experiment, peer.train(), repeats),
    }
