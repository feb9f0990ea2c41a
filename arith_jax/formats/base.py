"""The format interface, shared by training, evaluation, `ask` and `show`."""

import abc
import enum
from typing import NamedTuple, Self

from ml_collections import ConfigDict

from arith_jax.envs.base import Environment
from arith_jax.tasks.base import Problem, Symbols, Task


class Writer(enum.Enum):
    """Who writes a span. Only what the model writes carries loss."""

    PROMPT = "prompt"
    MODEL = "model"
    ENVIRONMENT = "environment"


class Span(NamedTuple):
    writer: Writer
    symbols: Symbols


class Format(abc.ABC):
    @classmethod
    @abc.abstractmethod
    def from_config(cls, task: Task, options: ConfigDict) -> Self:
        """Builds the format from `config.format`."""

    @property
    @abc.abstractmethod
    def vocabulary(self) -> Symbols:
        """Every symbol, at the index of its token id."""

    @property
    @abc.abstractmethod
    def context(self) -> int:
        """The most tokens that the model ever reads."""

    @property
    @abc.abstractmethod
    def environment(self) -> Environment:
        """What answers the model while it generates."""

    @abc.abstractmethod
    def render(self, problem: Problem) -> list[Span]:
        """The worked problem, prompt spans first. Raises `InputError` if it does not fit."""

    @abc.abstractmethod
    def budget(self, problem: Problem) -> int:
        """The most tokens that may follow the prompt."""

    @abc.abstractmethod
    def parse(self, output: Symbols) -> Symbols | None:
        """The answer in what followed the prompt, or None if that is malformed."""

    def join(self, symbols: Symbols) -> str:
        return " ".join(symbols)
