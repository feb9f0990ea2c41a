"""Our side of a training benchmark."""

from arith_jax.experiment import Experiment
from arith_jax.training.dispatch import Dispatcher
from arith_jax.training.feeds import feed_of
from arith_jax.training.state import Optimizer
from arith_jax.types import Params


class Turns:
    """Each call trains every run for the same number of steps more, and gives their total."""

    def __init__(
        self, experiments: list[Experiment], steps: int, params: Params | None = None
    ) -> None:
        optimizer = Optimizer(experiments[0])
        self._dispatcher, self._steps = (
            Dispatcher(optimizer, experiments, list(map(feed_of, experiments))),
            steps,
        )
        self._placed = self._dispatcher.place(
            [optimizer.first_state(x, params) for x in experiments]
        )
        self._runs, self.step, self.loss = len(experiments), 0, float("nan")

    def __call__(self) -> int:
        stop = self.step + self._steps
        while self.step < stop:
            starts = [self.step] * self._runs
            count = min(stop - self.step, self._dispatcher.max_steps(self.step))
            self._placed, healths = self._dispatcher.advance(self._placed, starts, count)
            self.step, self.loss = self.step + count, float(healths[0].loss)
        return self._runs * self._steps
