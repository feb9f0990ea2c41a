"""The description of one config key, and the common kinds of key. `keys.py` declares them all."""

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

_INT32_MAX = 2**31 - 1


class Topic(enum.Enum):
    """Groups the keys by what a person is trying to do. Each value is a heading in the manual."""

    PROBLEMS = "Choosing the problems"
    TEXT = "Writing problems as tokens"
    SIZE = "Sizing the model"
    POSITIONS = "Telling the model where tokens stand"
    BLOCK = "Changing the layers"
    TRAINING = "Training"
    OPTIMIZER = "Tuning the optimizer"
    STARTING = "Choosing the first weights"
    FEEDING = "Changing what training draws"
    FILES = "Reading problems from files"
    WATCHING = "Watching and saving"
    TESTING = "Scoring after training"
    STOPPING = "Stopping early"
    ROUNDS = "Training on the model's own outputs"
    ELSEWHERE = "Using a pretrained or served model"
    MEMORY = "Saving memory"


class Key(NamedTuple):
    """Describes one config key. A key whose default is None may be left out."""

    default: Any
    kind: type
    allows: Callable[[Any], bool] = lambda value: True
    wanted: str = ""
    """Says in words what `allows` allows."""
    choices: tuple[str, ...] = ()
    topic: Topic | None = None
    meaning: str = ""
    """Full sentences in Markdown. Links are relative to the folder `docs`."""

    def about(self, topic: Topic, meaning: str) -> "Key":
        """Returns this key with its explanation, and the topic under which that is listed."""
        return self._replace(topic=topic, meaning=" ".join(meaning.split()))


def whole(default: int | None, low: int, high: int = _INT32_MAX) -> Key:
    """Returns a key for a whole number from `low` to `high`."""
    return Key(default, int, lambda x: low <= x <= high, f"from {low} to {high:,}")


def positive(default: float) -> Key:
    """Returns a key for a finite number above 0."""
    return Key(default, float, lambda x: 0 < x < math.inf, "positive")


def not_negative(default: float) -> Key:
    """Returns a key for a finite number of at least 0."""
    return Key(default, float, lambda x: 0 <= x < math.inf, "at least 0")


def share(default: float) -> Key:
    """Returns a key for a number from 0 to 1."""
    return Key(default, float, lambda x: 0 <= x <= 1, "from 0 to 1")


def below_one(default: float) -> Key:
    """Returns a key for a number from 0 up to 1, but not 1."""
    return Key(default, float, lambda x: 0 <= x < 1, "at least 0 and below 1")


def one_of(default: str, *others: str) -> Key:
    """Returns a key that takes one of these words."""
    return Key(default, str, choices=(default, *others))


def text(default: str | None = "") -> Key:
    """Returns a key that takes any text."""
    return Key(default, str)


OFF, ON = Key(False, bool), Key(True, bool)
PROPER_SHARE = Key(None, float, lambda x: 0 < x < 1, "above 0 and below 1")
