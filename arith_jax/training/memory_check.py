"""Estimates the memory that a run needs, and refuses a run that cannot fit."""

import jax

from arith_jax.data.space import Rng
from arith_jax.experiment import Experiment
from arith_jax.models.attention import Attention
from arith_jax.models.mixer import Mixer
from arith_jax.runtime import backend, memory, tuning
from arith_jax.training.step import microbatch_count

_BYTES_OF_A_PROBLEM = 150


def require_memory_for_data(experiment: Experiment) -> None:
    data, operands = experiment.config.data, experiment.task.operand_count
    if not (data.train_fraction or data.train_file):
        # By lengths, an operand has half the longest length on average. A symbol is a pointer.
        each = _BYTES_OF_A_PROBLEM + 8 * operands * data.digits // 2
        needed, remedy = (data.train_size + data.test_size) * each, "Lower data.train_size"
        memory.require_enough("Holding the splits", needed, memory.host_bytes(), remedy)


def require_memory_to_train(experiment: Experiment) -> None:
    """Raises `InputError` if the model, or a training step on one batch, cannot fit on a device.

    The estimate counts the weights, their gradient, one optimizer moment, the batch's tokens, and
    the activations that the backward pass must keep.
    """
    config, shape, present = experiment.config, experiment.shape, memory.device_bytes()
    weights = 4 * (experiment.parameter_count or 0)
    remedy = "Lower model.width or model.layers"
    memory.require_enough(f"A model of {weights // 4:,} weights", 3 * weights, present, remedy)

    prompts, targets, _ = experiment.codec.encode([experiment.data.space.in_range(Rng(0))])
    tokens = experiment.format.layout.text_length(prompts.shape[1], targets.shape[1]) + 1
    kept = 1 if config.model.remat else max(shape.depth - 1, 1)  # The top layer is trimmed.
    scores = (
        shape.heads * tokens * (backend.wants().works_in_cache and Attention in experiment.mixers)
    )
    block = 6 * shape.width + shape.mlp_width + scores
    each = tokens * kept * block * jax.numpy.dtype(shape.dtype).itemsize
    each += 4 * targets.shape[1] * shape.vocabulary
    each += _bytes_of_states(experiment, tokens)
    on_a_device = -(-config.batch_size // len(backend.all_devices()))
    at_once = on_a_device // microbatch_count(experiment, on_a_device, tokens - 1)
    texts = 4 * tokens * config.batch_size
    needed, remedy = 3 * weights + texts + at_once * each, "Lower batch_size"
    memory.require_enough(f"A batch of {config.batch_size:,}", needed, present, remedy)


def _bytes_of_states(experiment: Experiment, tokens: int) -> int:
    """Returns the bytes of mixer state that the backward pass keeps for one example.

    A mixer that scans keeps one state for each token, and any other keeps one for each chunk of
    tokens. The backward pass of a scan also holds the gradient of each state, for one mixer at a
    time.
    """
    calls = [x for x in experiment.model().census if isinstance(x.mixer, Mixer)]
    kept = [x.state_bytes * (tokens if x.scans else -(-tokens // tuning.CHUNK)) for x in calls]
    largest = max(kept, default=0)
    return (largest if experiment.config.model.remat else sum(kept)) + largest
