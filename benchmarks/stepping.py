"""Our side of a training benchmark."""

from arith_jax.experiment import Experiment
from arith_jax.training.feeds import feed_of
from arith_jax.training.state import Updater
from arith_jax.training.steps import Stepper
from arith_jax.types import Params


class Turns:
    """Each call trains every run for the same number of steps more, and gives their total."""

    def __init__(
        self, experiments: list[Experiment], steps: int, params: Params | None = None
    ) -> None:
        updater = Updater(experiments[0])
        self._stepper, self._steps = (
            Stepper(updater, experiments, list(map(feed_of, experiments))),
            steps,
        )
        self._placed = self._stepper.place([updater.first_state(x, params) for x in experiments])
        self._runs, self.step, self.loss = len(experiments), 0, float("nan")

    def __call__(self) -> int:
        stop = self.step + self._steps
        while self.step < stop:
            starts = [self.step] * self._runs
            count = min(stop - self.step, self._stepper.max_steps(self.step))
            self._placed, healths = self._stepper.advance(self._placed, starts, count)
            self.step, self.loss = self.step + count, float(healths[0].loss)
        return self._runs * self._steps
