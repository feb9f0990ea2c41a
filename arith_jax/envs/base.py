"""The environment interface: pure functions on one example, which `decode` batches with vmap."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.types import NO_TOKEN

STRAY = NO_TOKEN
"""What an environment is given for a word outside its vocabulary."""


class Reply(NamedTuple):
    """Holds an environment's response to the latest token."""

    forced: jax.Array
    """The next token if the environment writes it, otherwise `NO_TOKEN`."""
    done: jax.Array
    faulted: jax.Array | None = None
    """Whether the token broke a rule, which ends the rollout. None where there are no rules.

    With several names of faults, it is 0 for none, 1 for the first, and so on.
    """
    stored: jax.Array | None = None
    """What this step adds to the output tape, or `NO_TOKEN`. None where there is no tape."""


class Environment(abc.ABC):
    """Watches each generated token. It may write the next one, or end the rollout."""

    fault: ClassVar[str | tuple[str, ...] | None] = None
    """The name of the failure that `Reply.faulted` stands for, or several names."""
    replies: ClassVar[bool] = True
    """Whether it writes tokens that the model reads."""
    writes: ClassVar[bool] = True
    """Whether it writes any tokens, read or not."""
    has_tape: ClassVar[bool] = False
    """If so, the answer is read off the output tape, and not from the text."""

    @abc.abstractmethod
    def init(self, prompt_P: jax.Array) -> tuple[Any, Reply]:
        """Returns the state and the reply after a prompt, which is padded on the left."""

    @abc.abstractmethod
    def step(self, state: Any, token: jax.Array) -> tuple[Any, Reply]:
        """Returns the state and the reply after one more token, whoever wrote it."""

    def registers(self, state: Any) -> dict[str, jax.Array]:
        """Returns the parts of the state that a trace shows, by name."""
        return {}

    def name_of(self, faulted: int) -> str:
        """Returns the name of the fault that `Reply.faulted` reports."""
        return (self.fault if isinstance(self.fault, tuple) else (str(self.fault),))[faulted - 1]

    def models_turn(self) -> Reply:
        """Returns the reply that leaves the next token to the model. `_replace` makes others."""
        no, nothing = jnp.bool_(False), jnp.int32(NO_TOKEN)
        no_fault = jnp.int32(0) if isinstance(self.fault, tuple) else no
        return Reply(
            nothing, no, no_fault if self.fault else None, nothing if self.has_tape else None
        )


def is_digit(token: jax.Array) -> jax.Array:
    """Tells whether a token is a digit, in formats that give each digit its value as its id."""
    return (token >= 0) & (token < 10)
