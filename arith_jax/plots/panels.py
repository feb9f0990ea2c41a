"""Decides which settings share a pair of axes, and what their curves are called."""

import dataclasses
from collections.abc import Mapping, Sequence

from arith_jax.config.schema import default_config, flatten, short_key
from arith_jax.errors import InputError, unknown
from arith_jax.plots.groups import Setting, grouped, labelled, telling, varied_keys

MAX_LINES = 7
"""Where each seed has a line of its own."""
MAX_CURVES = 20
"""Where the seeds are a band."""


@dataclasses.dataclass(frozen=True)
class Panel:
    """The settings that share one pair of axes, by their labels."""

    title: str
    lines: Mapping[str, Setting]


def panels_of(settings: Sequence[Setting], most: int = MAX_LINES) -> list[Panel]:
    """One for each task. If crowded, they split by architecture, and then by format and data."""
    data_keys = [x for x in varied_keys(settings) if x.startswith(("format.", "data."))]
    wider = ["task", "model.architecture"]
    for keys, limit in ((["task"], MAX_LINES), (wider, most)):
        panels = _split(settings, keys)
        if all(len(panel.lines) <= limit for panel in panels):
            return panels
    return _split(settings, [*wider, *data_keys])


def chosen_panels(
    settings: Sequence[Setting], curve: Sequence[str] = (), panel: Sequence[str] = ()
) -> list[Panel]:
    """The keys that make a curve, and those that make a panel. Those left out are inferred."""
    if not curve and not panel:
        return panels_of(settings, MAX_CURVES)
    curve, panel = ([_full_key(name, settings) for name in names] for names in (curve, panel))
    if not panel:
        panel = [key for key in telling(settings, varied_keys(settings), curve) if key not in curve]
    panels = _split(settings, panel)
    return [_with_curves(one, curve) for one in panels] if curve else panels


def _split(settings: Sequence[Setting], keys: Sequence[str]) -> list[Panel]:
    panels, shown = [], telling(settings, keys)
    for group in grouped(settings, lambda setting: setting.label(keys)):
        task = ["task"] if "task" not in varied_keys(group) else []
        panels.append(Panel(group[0].label(dict.fromkeys([*task, *shown])), labelled(group)))
    return panels


def _with_curves(panel: Panel, keys: Sequence[str]) -> Panel:
    """Two settings are never averaged into one curve."""
    groups = grouped(panel.lines.values(), lambda setting: setting.label(keys))
    for group in groups:
        if len(group) > 1:
            raise InputError(
                f"The curve {group[0].label(keys)!r} would hold settings that differ in "
                f"{', '.join(varied_keys(group))}. Add one of those to --curve or --panel."
            )
    return Panel(panel.title, {one.label(keys) or "default": one for (one,) in groups})


def _full_key(name: str, settings: Sequence[Setting]) -> str:
    """A key that varies may go by the short name that labels give it."""
    varied = varied_keys(settings)
    if name in (known := {*flatten(default_config()), *varied}):
        return name
    if len(meant := [key for key in varied if short_key(key) == name]) == 1:
        return meant[0]
    raise unknown("config key", name, known)
