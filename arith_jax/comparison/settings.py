"""Sorts runs into settings, which differ in their seed alone, and names them."""

import dataclasses
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from arith_jax.config.keys import SHAPE_KEYS
from arith_jax.config.schema import default_config, flatten, short_key
from arith_jax.errors import InputError, quoted, unknown

Summary = Mapping[str, Any]
"""One run, as `summary.json` holds it."""

FIT = 0.95
"""The default threshold. A run with less in its training range has not learned its task."""
THIN = 20
"""A cell of random problems is thin if it has fewer different ones."""
_DEFAULTS = flatten(default_config())
_MODELS = "pretrained.name", "endpoint.model"
_SELF_EVIDENT = (
    "task",
    "format.name",
    *_MODELS,
    "model.position",
    "model.mixer",
    "model.architecture",
    "model.size",
)


@dataclasses.dataclass(frozen=True)
class Setting:
    """Runs that differ only in their seed. Index it with a config key."""

    runs: Sequence[Summary]

    def __getitem__(self, key: str) -> Any:
        settings = self.runs[0]["settings"]
        if key in SHAPE_KEYS and any(map(settings.get, _MODELS)):
            return None
        return settings.get(key, _DEFAULTS.get(key))

    def label(self, keys: Iterable[str]) -> str:
        """Names the setting by these keys."""
        return ", ".join(self.words(keys))

    def name(self, keys: Iterable[str]) -> str:
        """Returns the label as it is shown: with the user's names for it, or for its words."""
        names, words = self.runs[0].get("names", {}), self.words(keys)
        return str(names.get(", ".join(words)) or ", ".join(names.get(x, x) for x in words))

    def words(self, keys: Iterable[str]) -> list[str]:
        """Returns a word for each key. Of a scheme and a mixer, it names the one at work."""
        shown = [key for key in keys if self[key] is not None]
        if {"model.position", "model.mixer"} <= set(shown):
            if self["model.mixer"] == "attention":
                shown.remove("model.mixer")
            elif self["model.position"] == "none":
                shown.remove("model.position")
        return [
            str(self[key]) if key in _SELF_EVIDENT else f"{short_key(key)}={self[key]}"
            for key in shown
        ]

    def accuracies(self, length: int, alpha: float | None) -> list[float]:
        """Returns each seed's accuracy in one cell. The worst-case carries have the alpha None."""
        cells = (cell for run in self.runs for cell in run["cells"])
        return [x["accuracy"] for x in cells if (x["length"], x["alpha"]) == (length, alpha)]

    @property
    def fitted(self) -> "Setting":
        """Returns the seeds that fit, if any."""
        return Setting(list(filter(did_fit, self.runs)))

    @property
    def unfitted(self) -> "Setting":
        """Returns the seeds that did not fit, if any."""
        return Setting([run for run in self.runs if not did_fit(run)])

    @property
    def threshold(self) -> float:
        """Returns the accuracy that counts as solving a length."""
        return float(self.runs[0].get("threshold", FIT))

    @property
    def fit_note(self) -> str:
        """Returns the end of a label, which counts the seeds that did not fit, if any."""
        unfit = len(self.unfitted.runs)
        return f" ({unfit} of {len(self.runs)} did not fit)" if unfit else ""

    @property
    def self_trained(self) -> set[int]:
        """Returns the scored lengths that only the rounds trained on."""
        return {x["length"] for run in self.runs for x in run["cells"] if x.get("self_trained")}

    @property
    def truth_note(self) -> str:
        """Returns the end of a label, which says how true answers steered the rounds, if at all."""
        ways = (row["uses_truth"] for run in self.runs for row in run.get("rounds", ()))
        return f" (uses the truth: {way})" if (way := next(ways, "")) else ""

    def is_thin(self, length: int, alpha: float | None) -> bool:
        cells = (cell for run in self.runs for cell in run["cells"])
        return any(is_thin(x) for x in cells if (x["length"], x["alpha"]) == (length, alpha))

    def mean(self, length: int, alpha: float | None) -> float:
        """Returns one cell's mean accuracy over the seeds that fit, or NaN."""
        return statistics.fmean(self.fitted.accuracies(length, alpha) or [float("nan")])


def did_fit(run: Summary) -> bool:
    """Tells whether a run learned its task. One with imported weights counts as fit."""
    accuracy = in_range(run)
    return accuracy is None or accuracy >= run.get("threshold", FIT)


def in_range(run: Summary) -> float | None:
    """Returns the lower accuracy of the test split and the longest training length, if tested."""
    tested = (run["so_far"] or 0) if "so_far" in run else run.get("result", {}).get("id_accuracy")
    return None if tested is None else min(tested, _at_longest(run))


def _at_longest(run: Summary) -> float:
    """Returns the accuracy at the longest training length, or 1 if too little was scored there."""
    setting = Setting([run])
    cells_match_training = not any(
        setting[key] for key in ("data.b_digits", "data.zero_digits", "data.train_file")
    )
    longest = setting["data.digits"], setting["data.alpha"]
    if cells_match_training and "cells" in run and (found := setting.accuracies(*longest)):
        return found[0]
    count = run.get("result", {}).get("counts", {}).get("test_longest")
    return count["accuracy"] if count and count["scored"] >= THIN else 1


def is_thin(cell: Mapping[str, Any]) -> bool:
    return cell["alpha"] is not None and cell.get("distinct", THIN) < THIN


def settings_of(runs: Iterable[Summary]) -> list[Setting]:
    groups = grouped(runs, lambda run: repr(sorted(run["settings"].items())))
    return [Setting(sorted(group, key=lambda run: run["seed"])) for group in groups]


def varied_keys(settings: Sequence[Setting]) -> list[str]:
    own = (key for setting in settings for key in setting.runs[0]["settings"])
    named = dict.fromkeys(["task", "format.name", *_DEFAULTS, *own])
    return [key for key in named if len({setting[key] for setting in settings}) > 1]


def labelled(settings: Sequence[Setting], keys: Sequence[str] = ()) -> dict[str, Setting]:
    """Returns the settings named by these keys, or else by the fewest that tell them apart."""
    keys = keys or telling(settings, varied_keys(settings)) or ["model.position"]
    # Others' models go by their names.
    keys = list(dict.fromkeys([*keys, *_MODELS, "weights", "server"]))
    return by_name(settings, keys)


def by_name(settings: Sequence[Setting], keys: Sequence[str]) -> dict[str, Setting]:
    """Returns the settings under their names. Raises `InputError` if a user's names merge two."""
    named: dict[str, Setting] = {}
    for setting in settings:
        other = named.setdefault(name := setting.name(keys) or "default", setting)
        if other.label(keys) != setting.label(keys):
            raise InputError(f"With these names, two settings would be shown as {quoted(name)}.")
    return named


def require_known_names(settings: Sequence[Setting], shown: Iterable[str]) -> None:
    """Raises `InputError` if the user has renamed what no label says."""
    every = [*_DEFAULTS, *(key for setting in settings for key in setting.runs[0]["settings"])]
    words = {word for setting in settings for key in every for word in setting.words([key])}
    for old, new in settings[0].runs[0].get("names", {}).items():
        if old not in words and new not in shown:
            raise unknown("name", old, words)


def telling(
    settings: Sequence[Setting], keys: Sequence[str], given: Sequence[str] = ()
) -> list[str]:
    """Leaves out each key whose value follows from the others, and from those that are given."""
    kept = list(given)
    for key in sorted(keys, key=lambda key: key not in _SELF_EVIDENT):
        if len({x.label([*kept, key]) for x in settings}) > len({x.label(kept) for x in settings}):
            kept.append(key)
    return [key for key in keys if key in kept]


def grouped(items: Iterable[Any], key: Callable[[Any], Any]) -> list[list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
