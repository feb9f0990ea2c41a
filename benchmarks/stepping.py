"""Our side of a training benchmark."""

from arith_jax.training.state import TrainState
from arith_jax.training.steps import Stepper


class Turns:
    """Each call trains for the same number of steps more, and gives that number."""

    def __init__(self, stepper: Stepper, state: TrainState, steps: int) -> None:
        self._stepper, self._placed, self._steps = stepper, stepper.place(state), steps
        self.step, self.loss = 0, float("nan")

    def __call__(self) -> int:
        self._placed = self._stepper.advance(self._placed, self.step, self.step + self._steps)
        self.step += self._steps
        self.loss = float(self._stepper.fetch(self._placed).loss)
        return self._steps
