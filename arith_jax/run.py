"""A stored run, loaded for use."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from arith_jax import checkpoints, files
from arith_jax.config import make_config
from arith_jax.decode import Params
from arith_jax.errors import InputError
from arith_jax.evals.lattice import Lattice
from arith_jax.evals.lattice_result import LatticeResult
from arith_jax.evals.lengths import score_lengths
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.experiment import Experiment
from arith_jax.predict import Predictor
from arith_jax.rundir import RunDirectory


class Run:
    """One checkpoint of a run. `load_run` and `import_mingpt` make it."""

    def __init__(self, directory: RunDirectory, step: int) -> None:
        self._directory = directory
        self._step = step
        self._experiment = Experiment.from_config(directory.config)
        like = self._experiment.abstract_params()
        self._params: Params = checkpoints.restore(directory.checkpoints, step, "params", like)

    def __repr__(self) -> str:
        return f"Run({str(self.workdir)!r}, step={self.step})"

    @property
    def workdir(self) -> Path:
        return self._directory.path

    @property
    def step(self) -> int:
        return self._step

    @property
    def config(self) -> ConfigDict:
        """A copy of the run's full config."""
        return make_config(self._directory.config)

    def ask(self, *problems: str) -> list[str]:
        """The model's greedy answers to problems such as "349+705", as a person writes them.

        An output that is no answer comes back as "(unreadable: OUTPUT)", and one that was cut off
        as "(out of tokens: OUTPUT)" or "(out of positions: OUTPUT)".
        """
        task, text_format = self._experiment.task, self._experiment.format
        if not all(isinstance(text, str) for text in problems):
            raise InputError('Give each problem as a string of its own: ask("1+2", "3+4").')
        read = [task.read_problem(text) for text in problems]
        return [
            task.write_answer(done.answer)
            if done.answer is not None
            else f"({(done.cut_off or 'unreadable').replace('_', ' ')}: "
            f"{text_format.join(done.output)})"
            for done in self._predictor.complete(self._params, read)
        ]

    def score_lengths(
        self,
        lengths: Sequence[int],
        *,
        alphas: Sequence[float] = (0.1,),
        examples: int = 200,
        seed: int = 0,
    ) -> dict[str, Any]:
        """Scores exact match by length, stores it, and returns what `eval lengths --json` prints.

        Args:
            lengths: Every operand of a problem has exactly this many symbols.
            alphas: The chances that a symbol repeats the one before it.
            examples: Problems for each length and alpha.
            seed: Draws them.
        """
        plan = LengthsPlan.checked(self._experiment, lengths, alphas, examples, seed)
        return score_lengths(self._directory, self._predictor, self._params, self._step, plan)

    def score_lattice(
        self,
        a: range = range(10_000),
        b: range = range(10_000),
        *,
        save: files.PathLike | None = None,
        sample: int | None = None,
        seed: int = 0,
    ) -> LatticeResult:
        """Scores every pair of a window, and writes the result and figure into the run directory.

        Args:
            a: The first operands.
            b: The second operands.
            save: A `.npy` file for the answers: `[i, j]` answers the i-th a and the j-th b, and
                is -1 where the output is no number.
            sample: Scores this many uniformly drawn pairs instead of all.
            seed: Draws the sample.
        """
        lattice = Lattice(self._directory, self._predictor, self._params, self._step)
        if sample is None:
            return lattice.score(a, b, save)
        if save is not None:
            raise InputError("A sample does not fill an array: use `save` or `sample`, not both.")
        return lattice.score_sample(a, b, sample, seed)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._experiment)


def load_run(workdir: files.PathLike, *, step: int | None = None) -> Run:
    """Loads a run's newest checkpoint, or the one saved at `step`."""
    directory = RunDirectory.open(workdir)
    saved = checkpoints.saved_steps(directory.checkpoints)
    if not saved:
        raise InputError(
            f"The run in {directory.path} has no checkpoint yet. Run its command again."
        )
    if step is not None and step not in saved:
        steps = ", ".join(map(str, saved))
        raise InputError(f"The run in {directory.path} has no step {step}; it has {steps}.")
    return Run(directory, saved[-1] if step is None else step)
