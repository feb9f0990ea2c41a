"""The environment interface: pure functions on one example, which `decode` batches with vmap."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.types import NO_TOKEN

STRAY = NO_TOKEN
"""What an environment is given for a word outside its vocabulary."""


class Reply(NamedTuple):
    """Holds an environment's response to the prompt or to the latest token, for one example.

    Each field is a JAX scalar, or None where the environment has no use for the field. Start from
    `Environment.models_turn`, and change fields with `_replace`.

    Example:
        >>> waiting = extend.Reply(forced=jnp.int32(extend.NO_TOKEN), done=jnp.bool_(False))
        >>> writing = waiting._replace(forced=jnp.int32(7))  # The next token has the id 7.
    """

    forced: jax.Array
    """The id of the next token if the environment writes it, or `NO_TOKEN` if the model does."""
    done: jax.Array
    """Whether the rollout ends with the latest token, as it does at `END`."""
    faulted: jax.Array | None = None
    """Whether the latest token broke one of the environment's rules, which ends the rollout.

    If `Environment.fault` is a tuple of names, the value is an integer, which is 0 for no fault, 1
    for the first name, and so on. The value is None in an environment that has no rules.
    """
    stored: jax.Array | None = None
    """The id of the token that this step adds to the output tape, or `NO_TOKEN` to add nothing.

    The value is None in an environment that has no output tape.
    """


class Environment(abc.ABC):
    """Watches each token of a rollout, and may write the next token or end the rollout.

    A tutor that carries out the model's actions is an environment. Subclass `Environment`, define
    `init` and `step`, and return an instance from `Format.environment`. Write both methods as pure
    JAX functions on the token ids of one example. The library compiles and batches them, so the
    state and the reply must keep their shapes and types from step to step.

    Example:
        >>> class Reminder(extend.Environment):
        ...     ask, end = 10, 11  # The ids of "?" and END in the format's vocabulary
        ...     def init(self, prompt_P):
        ...         return prompt_P[-1], self.models_turn()
        ...     def step(self, state, token):  # After "?", repeats the prompt's last token.
        ...         forced = jnp.where(token == self.ask, state, extend.NO_TOKEN)
        ...         return state, self.models_turn()._replace(forced=forced, done=token == self.end)
        >>> state, reply = Reminder().init(jnp.array([3, 4, 9]))
        >>> state, reply = Reminder().step(state, jnp.int32(10))  # reply.forced is 9.
    """

    fault: ClassVar[str | tuple[str, ...] | None] = None
    """The name of the broken rule that `Reply.faulted` reports, or a tuple of several names.

    A fault ends the rollout, and results count the mistake under the fault's name. The default is
    None, for an environment that has no rules.
    """
    replies: ClassVar[bool] = True
    """Whether the environment writes tokens that the model reads."""
    writes: ClassVar[bool] = True
    """Whether the environment writes any tokens, even ones that the model does not read."""
    has_tape: ClassVar[bool] = False
    """Whether the answer is read from an output tape, and not from the generated text.

    The tape holds the tokens that the replies have `stored`, and `Format.parse` gets its symbols.
    """

    @abc.abstractmethod
    def init(self, prompt_P: jax.Array) -> tuple[Any, Reply]:
        """Starts a rollout from its prompt. Every environment must define this method.

        Args:
            prompt_P: The token ids of one prompt, padded on the left with `NO_TOKEN`.

        Returns:
            The first state, which is any tree of arrays, and the `Reply` that says who writes the
            first token after the prompt.
        """

    @abc.abstractmethod
    def step(self, state: Any, token: jax.Array) -> tuple[Any, Reply]:
        """Advances a rollout by one token. Every environment must define this method.

        Args:
            state: The state that `init` or the previous call of `step` returned.
            token: The id of the latest token, whether the model or the environment wrote it. A
                word outside the vocabulary, which a served model may write, comes as `NO_TOKEN`.

        Returns:
            The new state, and the `Reply` to the token.
        """

    def registers(self, state: Any) -> dict[str, jax.Array]:
        """Selects the parts of a state that `Run.trace` shows at each step.

        Args:
            state: A state that `step` returned.

        Returns:
            A dictionary from names to integer scalars. By default, it is empty.
        """
        return {}

    def name_of(self, faulted: int) -> str:
        """Returns the name in `fault` that a nonzero value of `Reply.faulted` stands for."""
        return (self.fault if isinstance(self.fault, tuple) else (str(self.fault),))[faulted - 1]

    def models_turn(self) -> Reply:
        """Makes the reply that does nothing, and so leaves the next token to the model.

        Make any other reply from this one with `_replace`, as in
        `self.models_turn()._replace(done=token == end)`.

        Returns:
            A `Reply` that forces no token and does not end the rollout. Its `faulted` is None
            unless the environment sets `fault`, and its `stored` is None unless the environment
            sets `has_tape`.
        """
        no, nothing = jnp.bool_(False), jnp.int32(NO_TOKEN)
        no_fault = jnp.int32(0) if isinstance(self.fault, tuple) else no
        return Reply(
            nothing, no, no_fault if self.fault else None, nothing if self.has_tape else None
        )


def is_digit(token: jax.Array) -> jax.Array:
    """Tells whether a token is a digit, in formats that give each digit its value as its id."""
    return (token >= 0) & (token < 10)
