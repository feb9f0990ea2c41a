"""Names settings by the fewest keys that tell them apart, in the user's words if there are any."""

from collections.abc import Iterable, Mapping, Sequence

from arith_jax.comparison.settings import MODELS, SCORES, STEP, TUNED, Setting
from arith_jax.config.schema import default_config, flatten, short_key
from arith_jax.errors import InputError, quoted, unknown
from arith_jax.runtime.progress import say

Names = Mapping[str, str]
"""What the user wants shown in place of a setting's name, or of a word of one."""
ALL_KEYS = tuple(flatten(default_config()))
ALWAYS_NAMED = STEP, SCORES
"""The keys that a setting's name always ends with, if the setting has them: the step of an earlier
checkpoint, and the mark of published scores."""
_SELF_EVIDENT = (
    "task",
    "format.name",
    *MODELS,
    "model.position",
    "model.mixer",
    "model.architecture",
    "model.size",
    SCORES,
)
"""A value of one of these keys is shown without the key's name."""


def words(setting: Setting, keys: Iterable[str]) -> list[str]:
    """Returns a word for each key. Of a scheme and a mixer, it names the one at work."""
    shown = [key for key in keys if setting[key] not in (None, "")]
    if {"model.position", "model.mixer"} <= set(shown):
        if setting["model.mixer"] == "attention":
            shown.remove("model.mixer")
        elif setting["model.position"] == "none":
            shown.remove("model.position")
    return [
        str(value) if key in _SELF_EVIDENT and value != TUNED else f"{short_key(key)}={value}"
        for key in shown
        for value in [setting[key]]
    ]


def label(setting: Setting, keys: Iterable[str]) -> str:
    """Names a setting by these keys."""
    return ", ".join(words(setting, keys))


def shown_name(setting: Setting, keys: Iterable[str], names: Names) -> str:
    """Returns the label as it is shown: with the user's name for it, or for its words."""
    own = words(setting, keys)
    return names.get(", ".join(own)) or ", ".join(names.get(x, x) for x in own)


def varied_keys(settings: Sequence[Setting]) -> list[str]:
    """Returns the keys in which the settings differ."""
    changed = dict.fromkeys(key for setting in settings for key in setting.keys)
    ordered = dict.fromkeys(["task", "format.name", *ALL_KEYS, *changed])
    return [key for key in ordered if len({setting[key] for setting in settings}) > 1]


def telling(
    settings: Sequence[Setting], keys: Sequence[str], given: Sequence[str] = ()
) -> list[str]:
    """Leaves out each key whose value follows from the others, and from those that are given."""
    kept = list(given)
    for key in sorted(keys, key=lambda key: (key not in _SELF_EVIDENT, key != STEP)):
        with_it, without = ({label(x, y) for x in settings} for y in ([*kept, key], kept))
        if len(with_it) > len(without):
            kept.append(key)
    return [key for key in keys if key in kept]


def labelled(
    settings: Sequence[Setting], keys: Sequence[str] = (), names: Names | None = None
) -> dict[str, Setting]:
    """Returns the settings named by these keys, or else by the fewest that tell them apart."""
    keys = [x for x in keys or telling(settings, varied_keys(settings)) if x not in ALWAYS_NAMED]
    # Other people's models go by their names.
    return by_name(
        settings, [*(keys or ["model.position"]), *MODELS, "weights", "server"], names or {}
    )


def by_name(settings: Sequence[Setting], keys: Sequence[str], names: Names) -> dict[str, Setting]:
    """Returns the settings under their names. Raises `InputError` if the user's names merge two.

    A name always shows the step of a checkpoint that is not the last, and marks published scores.
    """
    keys, named = list(dict.fromkeys([*keys, *ALWAYS_NAMED])), dict[str, Setting]()
    for setting in settings:
        name = shown_name(setting, keys, names) or "default"
        if named.setdefault(name, setting) is not setting:
            raise InputError(f"With these names, two settings would be shown as {quoted(name)}.")
    return named


def warn_of_unused(names: Names, settings: Sequence[Setting], shown: Iterable[str]) -> None:
    """Warns of each name that the user has given to something which no label says."""
    every = [*ALL_KEYS, *(key for setting in settings for key in setting.keys)]
    known = {word for setting in settings for key in set(every) for word in words(setting, [key])}
    in_use = set(shown)
    for old, new in names.items():
        if old not in known and new not in in_use:
            say(f"warning: {unknown('name', old, known)} It is not used.")


def full_key(name: str, known: Iterable[str], varied: Iterable[str]) -> str:
    """Returns a key, given itself or the short name that labels give it, as `position`."""
    if name in (every := {*ALL_KEYS, *known}):
        return name
    for among in (varied, every):
        if len(meant := {key for key in among if short_key(key) == name}) == 1:
            return meant.pop()
    raise unknown("config key", name, every)
