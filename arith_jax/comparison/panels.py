"""Decides which settings share a pair of axes, and what their curves are called."""

import dataclasses
from collections.abc import Mapping, Sequence

from arith_jax.comparison.settings import Setting, by_name, grouped, labelled, telling, varied_keys
from arith_jax.config.schema import default_config, flatten, short_key
from arith_jax.errors import InputError, unknown

_FEW, _MANY = 7, 20
"""The most settings in a panel before it splits by architecture, and then by format and data."""


@dataclasses.dataclass(frozen=True)
class Panel:
    """Holds the settings that share a figure and a table, by their names."""

    title: str
    lines: Mapping[str, Setting]
    looks: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """Each name's colour and marker, as a number. All panels of a report have the same."""


def chosen_panels(
    settings: Sequence[Setting], curve: Sequence[str] = (), panel: Sequence[str] = ()
) -> list[Panel]:
    """Returns the panels, given the keys that make a curve and a panel. Others are inferred."""
    panels = _by_keys(settings, curve, panel) if curve or panel else _by_task(settings)
    names = dict.fromkeys(name for one in panels for name in one.lines)
    looks = {name: index for index, name in enumerate(names)}
    return [dataclasses.replace(one, looks=looks) for one in panels]


def _by_task(settings: Sequence[Setting]) -> list[Panel]:
    data_keys = [x for x in varied_keys(settings) if x.startswith(("format.", "data."))]
    wider = ["task", "model.architecture"]
    for keys, limit in ((["task"], _FEW), (wider, _MANY)):
        panels = _split(settings, keys)
        if all(len(panel.lines) <= limit for panel in panels):
            return panels
    return _split(settings, [*wider, *data_keys])


def _by_keys(
    settings: Sequence[Setting], curve: Sequence[str], panel: Sequence[str]
) -> list[Panel]:
    curve, panel = ([_full_key(name, settings) for name in names] for names in (curve, panel))
    if not panel:
        panel = [key for key in telling(settings, varied_keys(settings), curve) if key not in curve]
    panels = _split(settings, panel)
    return [_with_curves(one, curve) for one in panels] if curve else panels


def _split(settings: Sequence[Setting], keys: Sequence[str]) -> list[Panel]:
    """Returns a panel for each value of the keys. A line is named by what varies in any panel."""
    groups, shown = grouped(settings, lambda setting: setting.label(keys)), telling(settings, keys)
    needed = {key for group in groups for key in telling(group, varied_keys(group))}
    naming = [key for key in varied_keys(settings) if key in needed]
    panels = []
    for group in groups:
        task = ["task"] if "task" not in varied_keys(group) else []
        title = group[0].name(dict.fromkeys([*task, *shown]))
        panels.append(Panel(title, labelled(group, naming)))
    return panels


def _with_curves(panel: Panel, keys: Sequence[str]) -> Panel:
    """Names the lines by these keys. Raises `InputError` if two settings would share a curve."""
    groups = grouped(panel.lines.values(), lambda setting: setting.label(keys))
    for group in groups:
        if len(group) > 1:
            raise InputError(
                f"The curve {group[0].label(keys)!r} would hold settings that differ in "
                f"{', '.join(varied_keys(group))}. Add one of those to --curve or --panel."
            )
    return Panel(panel.title, by_name([one for (one,) in groups], keys))


def _full_key(name: str, settings: Sequence[Setting]) -> str:
    """Returns a config key, given itself or the short name that labels give it."""
    varied = varied_keys(settings)
    if name in (known := {*flatten(default_config()), *varied}):
        return name
    if len(meant := [key for key in varied if short_key(key) == name]) == 1:
        return meant[0]
    raise unknown("config key", name, known)
