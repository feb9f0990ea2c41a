"""Runs the generation loop on any number of prompts, across all workers."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from arith_jax import devices
from arith_jax.data.encoding import encode, symbols_of
from arith_jax.decode import Generator, Params
from arith_jax.experiment import Experiment
from arith_jax.tasks.base import Problem, Symbols

_SMALL_BATCH = 8


class Predictor:
    """Free generation with any weights of one experiment. It compiles each program once."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self._programs: dict[Any, jax.stages.Compiled] = {}
        self._compiling = {device: threading.Lock() for device in devices.local_devices()}

    def complete(self, params: Params, problems: Sequence[Problem]) -> list[Symbols]:
        """What follows each problem's prompt."""
        if not problems:
            return []
        text_format = self.experiment.format
        budgets = [text_format.budget(problem) for problem in problems]
        outputs = self.outputs(params, encode(text_format, problems).prompts_NxP, max(budgets))
        return [
            symbols_of(text_format, output[:budget])
            for output, budget in zip(outputs, budgets, strict=True)
        ]

    def outputs(self, params: Params, prompts_NxP: np.ndarray, budget: int) -> np.ndarray:
        """Token ids, NxT."""
        batch = devices.lanes() if len(prompts_NxP) > _SMALL_BATCH else _SMALL_BATCH
        placed = {device: jax.device_put(params, device) for device in devices.local_devices()}

        def decode(start: int, device: jax.Device) -> np.ndarray:
            prompts = prompts_NxP[start : start + batch]
            padded = np.pad(prompts, ((0, batch - len(prompts)), (0, 0)), mode="edge")
            outputs_TxB = self._run(Generator.generate, budget, device, placed[device], padded.T)
            return outputs_TxB.T[: len(prompts)]

        return np.concatenate(list(devices.spread(decode, range(0, len(prompts_NxP), batch))))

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

    def _run(
        self, method: Callable[..., jax.Array], budget: int, device: jax.Device, *arguments: Any
    ) -> np.ndarray:
        placed = jax.device_put(arguments, device)
        key = method, budget, device, placed[1].shape
        with self._compiling[device]:
            if key not in self._programs:
                generator = Generator(
                    self.experiment.model, self.experiment.format.environment, budget
                )
                lowered = jax.jit(functools.partial(method, generator)).lower(*placed)
                self._programs[key] = devices.compile_program(lowered, devices.worker_count())
        return np.asarray(self._programs[key](*placed))
