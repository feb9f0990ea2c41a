"""The published comparison of position schemes: its scores, and the protocol behind them.

The scores ship with the package, in a file for each panel, which `python -m analysis.publish`
writes. A user's runs may stand among them only if they were trained, tuned and scored alike.
"""

import dataclasses
import importlib.resources
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from arith_jax.comparison.choice import Candidate, Choice, Trial
from arith_jax.comparison.rows import Checkpoint, RunRow, Score
from arith_jax.comparison.settings import SCORES, STEP, Setting, settings_of
from arith_jax.config.keys import KEYS, TUNING
from arith_jax.config.schema import OPTIONS, changed_keys, make_config
from arith_jax.errors import InputError
from arith_jax.formats import FORMATS
from arith_jax.storage.scores import Exposure
from arith_jax.storage.sweep_record import Keys, Tuning
from arith_jax.tasks import TASKS

FOLDER = importlib.resources.files("arith_jax.comparison") / "published_scores"
PANEL = "task", "model.architecture"
"""The config keys whose values make a panel."""
METHOD = (
    *("model.position", "model.mixer", "model.block", "model.canon", "format.markers"),
    *("model.window", "model.context", "model.rope_base", "model.max_distance"),
    *("model.offset_margin", "model.test_offset_share", "model.stick_breaking"),
)
"""The config keys in which a panel's rows may differ, besides the options of the model's pieces."""
_NO_EFFECT = "checkpoint_every", "eval_every", "evals_per_decade", "eval_examples"


def published_runs() -> list[RunRow]:
    """Returns the reported runs of every published panel, each marked as published."""
    texts = (x.read_bytes() for x in sorted(FOLDER.iterdir(), key=lambda x: x.name))
    return [run for text in texts for one in json.loads(text)["settings"] for run in _runs(one)]


def _runs(setting: Mapping[str, Any]) -> Iterator[RunRow]:
    keys, candidates = setting["keys"], []
    for one in setting["candidates"]:
        config = changed_keys(make_config(keys, one["keys"], {"validation.mode": TUNING}))
        candidates.append(Candidate(one["keys"], [Trial(**x) for x in one["trials"]], config))
    choice = Choice(candidates, candidates[setting["chosen"]])
    for run in setting["runs"]:
        cells, step = [Score(**x) for x in run["cells"]], keys["steps"]
        shown = cells and Checkpoint(step, Exposure(*run["exposure"]), run["measured"], cells)
        own = {x: run[x] for x in ("status", "error", "parameters", "lengths_seconds")}
        yield RunRow(
            keys | {"seed": run["seed"]},
            last_step=step,
            checkpoints={step: shown} if shown else {},
            sources={SCORES: "published"},
            choice=choice,
            **own,
        )


@dataclasses.dataclass(frozen=True)
class Protocol:
    """Describes how one setting is trained, tuned and scored."""

    keys: Keys
    """The config keys that differ from their defaults."""
    tuning: Tuning
    seeds: Sequence[int]
    """The reported seeds."""

    @classmethod
    def of(cls, setting: Setting) -> "Protocol":
        """Returns the protocol that a setting's runs have followed."""
        tuning = Tuning([], [])
        if choice := setting.choice:
            seeds = [trial.seed for trial in choice.candidates[0].trials]
            tuning = Tuning([x.keys for x in choice.candidates], seeds)
        step = {STEP: setting[STEP]} if STEP in setting.keys else {}
        return cls({**setting.runs[0].keys, **step}, tuning, [run.seed for run in setting.runs])

    @property
    def panel(self) -> str:
        """Returns the name of the panel to which the setting belongs."""
        return ", ".join(f"{key}={self.keys.get(key, KEYS[key].default)}" for key in PANEL)

    def terms(self) -> dict[str, Any]:
        """Returns what all rows of a panel must share. A tuned key has its candidates' values."""
        run = RunRow(self.keys)
        pieces = TASKS.get(run["task"]), FORMATS.get(run["format.name"])
        of_the_task = {OPTIONS + x for piece in pieces for x in getattr(piece, "configurable", ())}
        terms = {
            key: run[key]
            for key in (*KEYS, *self.keys)
            if key not in (*METHOD, *_NO_EFFECT, "seed")
            and (key in of_the_task or not key.startswith(OPTIONS))
        }
        candidates = sorted(self.tuning.candidates, key=lambda x: repr(sorted(x.items())))
        terms |= {key: [x.get(key) for x in candidates] for keys in candidates for key in keys}
        return terms | {"--seeds": sorted(self.seeds), "--tune_seeds": sorted(self.tuning.seeds)}


def published_protocols(runs: Iterable[RunRow]) -> dict[str, Protocol]:
    """Returns the protocol of each panel of the published runs, by the panel's name."""
    return {protocol.panel: protocol for protocol in map(Protocol.of, settings_of(runs))}


def require_same_protocol(name: str, own: Protocol, panels: Mapping[str, Protocol]) -> None:
    """Refuses the setting of this name unless it follows the protocol of a published panel."""
    if own.panel not in panels:
        raise InputError(
            f"{name} cannot stand among the published scores, which have no panel for "
            f"{own.panel}. They have: {'; '.join(panels)}."
        )
    ours, theirs = own.terms(), panels[own.panel].terms()
    if differing := [key for key in theirs | ours if ours.get(key) != theirs.get(key)]:
        terms = (f"{x} is {_told(ours.get(x))}, not {_told(theirs.get(x))}" for x in differing)
        raise InputError(
            f"{name} cannot stand among the published scores, since its protocol differs from "
            f"theirs: {'; '.join(terms)}."
        )


def _told(value: Any) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(str, dict.fromkeys(value)))})"
    return "unset" if value in (None, "") else str(value)


def with_published(runs: Sequence[RunRow]) -> list[RunRow]:
    """Returns these runs, and after them the published runs of the same panels.

    Raises `InputError` if any of these runs has another protocol than its panel.
    """
    published = published_runs()
    panels = published_protocols(published)
    for setting in settings_of(runs):
        require_same_protocol(f"The run {setting.runs[0].workdir}", Protocol.of(setting), panels)
    used = {tuple(run[key] for key in PANEL) for run in runs}
    return [*runs, *(run for run in published if tuple(run[key] for key in PANEL) in used)]
