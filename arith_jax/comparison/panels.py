"""Decides which settings share a table and a pair of axes, and what their rows are called."""

import dataclasses
from collections.abc import Mapping, Sequence

from arith_jax.comparison.names import (
    ALWAYS_NAMED,
    Names,
    by_name,
    full_key,
    label,
    labelled,
    shown_name,
    telling,
    varied_keys,
)
from arith_jax.comparison.settings import Setting, grouped
from arith_jax.errors import InputError

_FEW, _MANY = 7, 24
"""The most settings in a panel before it splits by architecture, and then by format and data."""


@dataclasses.dataclass(frozen=True)
class Panel:
    """Holds the settings that share a figure and a table, by their names."""

    title: str
    lines: Mapping[str, Setting]
    looks: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """Each name's colour and marker, as a number. All panels of a report have the same."""


def chosen_panels(
    settings: Sequence[Setting],
    curve: Sequence[str] = (),
    panel: Sequence[str] = (),
    names: Names | None = None,
) -> list[Panel]:
    """Returns the panels, given the keys that make a curve and a panel. Others are inferred."""
    names = names or {}
    panels = (
        _by_keys(settings, curve, panel, names) if curve or panel else _by_task(settings, names)
    )
    shown = dict.fromkeys(name for one in panels for name in one.lines)
    looks = {name: index for index, name in enumerate(shown)}
    return [dataclasses.replace(one, looks=looks) for one in panels]


def _by_task(settings: Sequence[Setting], names: Names) -> list[Panel]:
    data_keys = [x for x in varied_keys(settings) if x.startswith(("format.", "data."))]
    wider = ["task", "model.architecture"]
    for keys, limit in ((["task"], _FEW), (wider, _MANY)):
        panels = _split(settings, keys, names)
        if all(len(panel.lines) <= limit for panel in panels):
            return panels
    return _split(settings, [*wider, *data_keys], names)


def _by_keys(
    settings: Sequence[Setting], curve: Sequence[str], panel: Sequence[str], names: Names
) -> list[Panel]:
    varied = varied_keys(settings)
    curve, panel = ([full_key(x, varied, varied) for x in given] for given in (curve, panel))
    if not panel:
        naming = [*curve, *ALWAYS_NAMED]
        panel = [x for x in telling(settings, varied, naming) if x not in naming]
    panels = _split(settings, panel, names)
    return [_with_curves(one, curve, names) for one in panels] if curve else panels


def _split(settings: Sequence[Setting], keys: Sequence[str], names: Names) -> list[Panel]:
    """Returns a panel for each value of the keys. A line is named by what varies in any panel."""
    groups, shown = grouped(settings, lambda x: label(x, keys)), telling(settings, keys)
    needed = {key for group in groups for key in telling(group, varied_keys(group))}
    naming = [key for key in varied_keys(settings) if key in needed]
    panels = []
    for group in groups:
        task = ["task"] if "task" not in varied_keys(group) else []
        title = shown_name(group[0], dict.fromkeys([*task, *shown]), names)
        panels.append(Panel(title, labelled(group, naming, names)))
    return panels


def _with_curves(panel: Panel, keys: Sequence[str], names: Names) -> Panel:
    """Names the lines by these keys. Raises `InputError` if two settings would share a curve."""
    groups = grouped(panel.lines.values(), lambda x: label(x, [*keys, *ALWAYS_NAMED]))
    for group in groups:
        if len(group) > 1:
            raise InputError(
                f"The curve {label(group[0], keys)!r} would hold settings that differ in "
                f"{', '.join(varied_keys(group))}. Add one of those to --curve or --panel."
            )
    return Panel(panel.title, by_name([one for (one,) in groups], keys, names))
