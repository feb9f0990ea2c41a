"""Runs the generation loop on any number of prompts, across all workers."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax import devices
from arith_jax.data.encoding import encode, symbols_of
from arith_jax.decode import OUT_OF_POSITIONS, Generator, Params
from arith_jax.envs.base import NO_TOKEN
from arith_jax.experiment import Experiment
from arith_jax.formats.base import END
from arith_jax.tasks.base import Problem, Symbols

_SMALL_BATCH = 8


class Completion(NamedTuple):
    """What the model wrote after a prompt, and what it should have. Neither has its `END`."""

    output: Symbols
    reference: Symbols
    cut_off: str | None
    """`out_of_tokens` or `out_of_positions`, if the model did not finish."""
    answer: Symbols | None
    correct: bool


class Predictor:
    """Free generation with any weights of one experiment. It compiles each program once."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self._programs: dict[Any, jax.stages.Compiled] = {}
        self._compiling = {device: threading.Lock() for device in devices.local_devices()}

    def complete(self, params: Params, problems: Sequence[Problem]) -> list[Completion]:
        if not problems:
            return []
        text_format = self.experiment.format
        prompts, targets, _ = encode(text_format, problems)
        budgets = [text_format.budget(n) for n in (targets != NO_TOKEN).sum(axis=1).tolist()]
        budget = max(budgets)
        if END in text_format.vocabulary:  # Lengths vary, so they are rounded up to a few.
            padding = _bucket(prompts.shape[1]) - prompts.shape[1]
            prompts = np.pad(prompts, ((0, 0), (padding, 0)), constant_values=NO_TOKEN)
            budget = _bucket(budget)
        outputs = self.outputs(params, prompts, budget, np.array(budgets, np.int32))
        return list(map(self._completion, outputs, targets))

    def outputs(
        self,
        params: Params,
        prompts_NxP: np.ndarray,
        budget: int,
        budgets_N: np.ndarray | None = None,
    ) -> np.ndarray:
        """Token ids, NxT. `budgets_N` may give each prompt less than `budget`."""
        count, length = prompts_NxP.shape
        shape = self.experiment.shape
        cached = 2 * shape.layers * shape.width * (length + budget)
        batch = devices.lanes_within(cached * jnp.dtype(shape.dtype).itemsize)
        batch = min(batch, _SMALL_BATCH) if count <= _SMALL_BATCH else batch
        limits_N = np.full(count, budget, np.int32) if budgets_N is None else budgets_N
        placed = {device: jax.device_put(params, device) for device in devices.local_devices()}

        def decode(start: int, device: jax.Device) -> np.ndarray:
            rows = np.minimum(np.arange(start, start + batch), count - 1)
            arguments = placed[device], prompts_NxP[rows].T, limits_N[rows]
            return self._run(Generator.generate, budget, device, *arguments).T[: count - start]

        return np.concatenate(list(devices.spread(decode, range(0, count, batch))))

    def outputs_in_rounds(
        self, params: Params, prompts_BxRxP: np.ndarray, budget: int, device: jax.Device
    ) -> np.ndarray:
        """Token ids (BxRxT), from one worker. Fast if each lane's prompts share long prefixes."""
        lanes, rounds, length = prompts_BxRxP.shape
        prompts_RxPxB = np.zeros((devices.most_rounds(), length, lanes), np.int32)
        prompts_RxPxB[:rounds] = prompts_BxRxP.transpose(1, 2, 0)
        arguments = params, prompts_RxPxB, np.int32(rounds)
        outputs_RxTxB = self._run(Generator.generate_rounds, budget, device, *arguments)
        return outputs_RxTxB[:rounds].transpose(2, 0, 1)

    def _completion(self, tokens_T: np.ndarray, target_T: np.ndarray) -> Completion:
        text_format = self.experiment.format
        output, reference = symbols_of(text_format, tokens_T), symbols_of(text_format, target_T)
        cut_off = "out_of_positions" if OUT_OF_POSITIONS in tokens_T else None
        if reference[-1] == END:
            reference = reference[:-1]
            if output[-1:] == (END,):
                output = output[:-1]
            else:
                cut_off = cut_off or "out_of_tokens"
        if cut_off:
            return Completion(output, reference, cut_off, None, False)
        correct = text_format.answer_part(output) == text_format.answer_part(reference)
        return Completion(output, reference, None, text_format.parse(output), correct)

    def _run(
        self, method: Callable[..., jax.Array], budget: int, device: jax.Device, *arguments: Any
    ) -> np.ndarray:
        placed = jax.device_put(arguments, device)
        key = method, budget, device, placed[1].shape
        with self._compiling[device]:
            if key not in self._programs:
                model = self.experiment.model()
                generator = Generator(model, self.experiment.format.environment, budget)
                lowered = jax.jit(functools.partial(method, generator)).lower(*placed)
                self._programs[key] = devices.compile_program(lowered, devices.worker_count())
        return np.asarray(self._programs[key](*placed))


def _bucket(tokens: int) -> int:
    """32, and then two sizes to each doubling; from 128 on, eight."""
    power = 1 << (tokens - 1).bit_length()
    step = 32 if power <= 32 else power // 4 if power <= 128 else max(power // 16, 16)
    return -(-tokens // step) * step
