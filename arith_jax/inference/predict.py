"""Runs the generation loop on any number of prompts, across all workers."""

import functools
from collections.abc import Sequence

import jax
import numpy as np

from arith_jax.data.encoding import encode_prompts, require_within_limit, symbols_of
from arith_jax.experiment import Experiment
from arith_jax.formats.base import Outline, without_end
from arith_jax.inference.batching import Batcher
from arith_jax.inference.completion import Completion
from arith_jax.inference.decode import OUT_OF_POSITIONS, Generator, Rollouts
from arith_jax.inference.inspection import probabilities_and_state
from arith_jax.models.decoder import Decoder
from arith_jax.runtime import devices
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.types import NO_TOKEN, Params


class Predictor:
    """Free generation with any weights of one experiment. It compiles each program once."""

    def __init__(self, experiment: Experiment, model: Decoder | None = None) -> None:
        """`model` stands in for the experiment's own."""
        self.experiment = experiment
        self._model = model or experiment.model()
        self._codec = experiment.codec
        self._environment = self._codec.environment
        self._batcher = Batcher()

    def complete(self, params: Params, problems: Sequence[Problem]) -> list[Completion]:
        if not problems:
            return []
        text_format = self.experiment.format
        require_within_limit(max(problems, key=lambda problem: problem.length))
        outlines = list(map(text_format.outline, problems))
        prompts, budgets, questions, opening = self._codec.pose(problems, outlines)
        budget, own = max(budgets), [] if questions is None else [bucketed(questions)]
        if self._codec.ends:  # Lengths vary, so they are rounded up to a few.
            prompts, budget = bucketed(prompts), _bucket(budget)
        if opening:
            prompts = np.hstack([np.tile(np.array(opening, np.int32), (len(prompts), 1)), prompts])
        rows = np.array(budgets, np.int32), *own
        rollouts = self._roll_out(params, prompts, budget, *rows, shared=len(opening))
        columns = ([None] * len(problems) if x is None else x for x in rollouts)
        return list(map(self._completion, outlines, *columns))

    def outputs(self, params: Params, prompts_NxP: np.ndarray, budget: int) -> np.ndarray:
        """Token ids, NxT."""
        budgets_N = np.full(len(prompts_NxP), budget, np.int32)
        return self._roll_out(params, prompts_NxP, budget, budgets_N).tokens_TxB

    def _roll_out(
        self,
        params: Params,
        prompts_NxP: np.ndarray,
        budget: int,
        *rows: np.ndarray,
        shared: int = 0,
    ) -> Rollouts:
        """With the examples as each array's first axis."""
        program = Generator(self._model, self._environment, budget, shared).roll_out
        batch = self._batch_size(prompts_NxP, budget)
        return self._batcher.map((budget, shared), program, batch, params, prompts_NxP, *rows)

    def watch(
        self, params: Params, problems: Sequence[Problem], texts: Sequence[Symbols]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Next-token probabilities (NxTxV) along each text, and the prompt's hidden state (NxD)."""
        text_format = self.experiment.format
        prompts = encode_prompts(text_format, [text_format.outline(x).prompt for x in problems])
        texts_NxT = encode_prompts(text_format, [text[::-1] for text in texts])[:, ::-1]
        program = functools.partial(probabilities_and_state, self._model)
        batch = self._batch_size(prompts, texts_NxT.shape[1])
        return self._batcher.map("watch", program, batch, params, prompts, texts_NxT)

    def _batch_size(self, prompts_NxP: np.ndarray, budget: int) -> int:
        count, length = prompts_NxP.shape
        cache_bytes = self._model.cache_bytes(length, budget)
        if self.experiment.source.pretrained:
            return devices.heavy_batch_size(count, cache_bytes)
        return devices.batch_size(count, length + budget, cache_bytes)

    def outputs_in_rounds(
        self, params: Params, prompts_BxRxP: np.ndarray, budget: int, device: jax.Device
    ) -> np.ndarray:
        """Token ids (BxRxT), from one worker. Fast if each lane's prompts share long prefixes."""
        lanes, rounds, length = prompts_BxRxP.shape
        prompts_RxPxB = np.zeros((devices.most_rounds(), length, lanes), np.int32)
        prompts_RxPxB[:rounds] = prompts_BxRxP.transpose(1, 2, 0)
        arguments = params, prompts_RxPxB, np.int32(rounds)
        program = Generator(self._model, self._environment, budget).generate_rounds
        outputs_RxTxB = self._batcher.run(("rounds", budget), program, device, *arguments)
        return outputs_RxTxB[:rounds].transpose(2, 0, 1)

    def _completion(
        self,
        outline: Outline,
        tokens_T: np.ndarray,
        stored_T: np.ndarray | None,
        faulted: bool | None,
    ) -> Completion:
        text_format = self.experiment.format
        written = self._codec.read(tokens_T)
        output, cut_off = without_end(written), None
        if faulted:
            output, cut_off = written, text_format.environment.fault
        elif tokens_T.min() == OUT_OF_POSITIONS:
            cut_off = "out_of_positions"
        elif self._codec.ends and len(output) == len(written):
            cut_off = "out_of_tokens"
        tape = None if stored_T is None else symbols_of(text_format, stored_T)
        return Completion.of(text_format, outline, output, tape, cut_off)


def bucketed(prompts_NxP: np.ndarray) -> np.ndarray:
    padding = _bucket(prompts_NxP.shape[1]) - prompts_NxP.shape[1]
    return np.pad(prompts_NxP, ((0, 0), (padding, 0)), constant_values=NO_TOKEN)


def _bucket(tokens: int) -> int:
    """32, and then two sizes to each doubling; from 128 on, eight."""
    power = 1 << (tokens - 1).bit_length()
    step = 32 if power <= 32 else power // 4 if power <= 128 else max(power // 16, 16)
    return -(-tokens // step) * step
