"""The environment interface: pure functions on one example, which `decode` batches with vmap."""

import abc
from typing import Any, NamedTuple

import jax

NO_TOKEN = -1
"""Padding in a token array, and "the model's turn" in a reply."""


class Reply(NamedTuple):
    forced: jax.Array
    """The next token if the environment writes it, otherwise `NO_TOKEN`."""
    done: jax.Array


class Environment(abc.ABC):
    @abc.abstractmethod
    def init(self, prompt_P: jax.Array) -> tuple[Any, Reply]:
        """The state after a prompt, which is padded on the left."""

    @abc.abstractmethod
    def step(self, state: Any, token: jax.Array) -> tuple[Any, Reply]:
        """The state after one more token, whoever wrote it."""
