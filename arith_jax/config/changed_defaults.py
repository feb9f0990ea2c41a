"""Keys whose default was wrong and has changed, while stored runs keep what they began with.

Such a key's default is None. It is resolved once, when a run is made, and the run stores the value.
A stored config that lacks the value was made before the change, and so has the old one.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from ml_collections import ConfigDict

from arith_jax.config.schema import make_config

_Keys: TypeAlias = ConfigDict | Mapping[str, Any]


class Change(NamedTuple):
    """Describes one changed default."""

    old: Any
    new: Any
    applies: Callable[[ConfigDict], Any]
    """Tells whether the key has any effect on a config. Where it has none, it stays None."""


CHANGES = {
    "rounds.held_back": Change("crc32", "sha256", lambda x: x.rounds.every),
    "model.stick_breaking": Change(
        "with_self", "remainder", lambda x: x.model.position == "stick_breaking"
    ),
    "model.test_offset_share": Change(
        0.0, 0.1, lambda x: x.model.position in ("abacus", "coupled")
    ),
}


def settled(config: ConfigDict, earlier: Iterable[_Keys] = ()) -> ConfigDict:
    """Resolves each such key that is None: as the `earlier` configs have it, or else as today.

    `earlier` has the stored config of the run that is being resumed, or those of a stored sweep.
    """
    if not (keys := _open_keys(config)):
        return config
    stored = list(map(make_config, earlier))
    values = {
        key: next((x[key] for x in stored if x[key] is not None), CHANGES[key].new) for key in keys
    }
    return make_config(config, values)


def stored_config(keys: _Keys) -> ConfigDict:
    """Reads a config that a run, sweep or export has stored, perhaps before a default changed."""
    config = make_config(keys)
    return make_config(config, old_defaults(config))


def old_defaults(config: ConfigDict) -> dict[str, Any]:
    """Returns the old value of each changed default that a stored config needs and lacks."""
    return {key: CHANGES[key].old for key in _open_keys(config)}


def _open_keys(config: ConfigDict) -> list[str]:
    return [
        key for key, change in CHANGES.items() if config[key] is None and change.applies(config)
    ]
