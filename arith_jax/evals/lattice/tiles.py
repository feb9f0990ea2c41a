"""Cuts a window into rectangles called tiles, and stores the answers one tile at a time."""

import dataclasses
import json
import math
import zipfile
import zlib
from collections.abc import Iterator

import numpy as np

from arith_jax.data.rules import Rule
from arith_jax.evals.lattice.decoders.walking import RUN
from arith_jax.evals.lattice.tally import TileCounts
from arith_jax.evals.lattice.window import Window
from arith_jax.runtime import backend, hosts, tuning
from arith_jax.storage import files
from arith_jax.storage.paths import Path


def tiles_of(window: Window) -> Iterator[Window]:
    """Cuts a window into tiles, each of as many pairs as one dispatch to a device can decode.

    A small window gets smaller tiles, so that no worker is left idle.
    """
    batch = backend.wants().batch
    runs = math.ceil(window.pairs / (batch * tuning.TILES_IN_A_SMALL_WINDOW * RUN))
    rounds = min(max(runs * RUN, tuning.MIN_ROUNDS), backend.wants().max_rounds)
    rows = min(len(window.a), batch)
    return window.split(rows, rounds * (batch // rows))


@dataclasses.dataclass(frozen=True)
class TileStore:
    """Stores and loads the answers of a window's tiles, in one file for each tile.

    A tile that mostly follows the rule is stored as that rule and its exceptions. The caller must
    name `directory` after the model's weights, so that other weights never reuse these tiles.
    """

    directory: Path
    rule: Rule

    def path(self, tile: Window) -> Path:
        return self.directory / f"{tile.name}.npz"

    def load(self, tile: Window) -> np.ndarray | None:
        """Returns a tile's stored answers, with a row for each a and a column for each b.

        Returns None if the tile's file is missing or damaged, as when it fails its checksum.
        """
        try:
            stored = files.read_arrays(self.path(tile))
            if "rule" in stored:
                rule = Rule.from_dict(self.rule.task, json.loads(stored["rule"].item()))
                stored["answers"] = rule.apply_to_grid(*tile.sides())
                stored["answers"].flat[stored["places"]] = stored["exceptions"]
            answers = stored["answers"]
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            return None
        return answers.astype(np.int64) if answers.shape == tile.shape else None

    def store(self, counted: TileCounts) -> None:
        places, answers = counted.places_N, counted.answers
        if answers is not None and len(places) > tuning.DENSE_TILE * answers.size:
            narrowest = np.min_scalar_type(min(int(answers.min()), -int(answers.max()) - 2))
            arrays = {"answers": answers.astype(narrowest, copy=False)}
        else:
            rule = np.array(json.dumps(self.rule.to_dict()))
            exceptions = places if answers is None else answers.flat[places]
            arrays = {"rule": rule, "places": places, "exceptions": exceptions}
        with hosts.alone():  # Each host stores its own.
            compress = backend.wants().compresses_tiles
            files.write_arrays(self.path(counted.tile), arrays, compress)


def write_array(path: Path, window: Window, tiles: Iterator[tuple[Window, np.ndarray]]) -> None:
    """Writes the window's answers to one int64 `.npy` file, with one tile in memory at a time."""
    with files.replacing(path) as file:
        header = {"descr": "<i8", "fortran_order": False, "shape": window.shape}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        for tile, answers in tiles:
            for a, row in zip(tile.a, answers.astype("<i8"), strict=True):
                index = (a - window.a.start) * len(window.b) + tile.b.start - window.b.start
                file.seek(start + index * row.itemsize)
                file.write(row.tobytes())
