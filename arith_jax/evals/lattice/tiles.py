"""A window's answers, decoded and stored one tile at a time."""

import dataclasses
import math
import zipfile
import zlib
from collections.abc import Iterator

import jax
import numpy as np

from arith_jax.evals.lattice.numbers import answer_pairs, fixed_width
from arith_jax.evals.lattice.window import Window
from arith_jax.evals.subject import Subject
from arith_jax.runtime import backend, batch_sizes, devices, hosts, tuning
from arith_jax.storage import files
from arith_jax.storage.paths import Path

_RUN = 10  # Consecutive values of b, whose prompts differ in the last digit alone.


def tiles_of(window: Window) -> Iterator[Window]:
    """Tiles that each fill one dispatch, but smaller where too few would leave workers idle."""
    batch = batch_sizes.decoding().batch
    runs = math.ceil(window.pairs / (batch * tuning.TILES_IN_A_SMALL_WINDOW * _RUN))
    rounds = min(max(runs * _RUN, tuning.FEWEST_ROUNDS), batch_sizes.decoding().most_rounds)
    rows = min(len(window.a), batch)
    return window.split(rows, rounds * (batch // rows))


@dataclasses.dataclass(frozen=True)
class TileDecoder:
    subject: Subject

    def compile(self, like: Window) -> None:
        """Compiles for every device, so that a timing can leave that out."""
        corner = Window(like.a[-_RUN:], like.b[-_RUN:])
        list(devices.spread(self.decode, [corner] * len(backend.local_devices())))

    def decode(self, tile: Window, device: jax.Device) -> np.ndarray:
        """The model's answers, rows by columns.

        Rows are cut into runs of ten, and each place in the batch takes consecutive runs. So the
        whole batch changes its tens digit in one round, and keeps its prefix in the other nine.
        """
        text_format = fixed_width(self.subject)
        if text_format is None:  # Only prompts of one length can share a cache.
            with hosts.alone():
                return answer_pairs(self.subject, *tile.operands()).reshape(tile.shape)
        (rows, columns), batch = tile.shape, batch_sizes.decoding().batch
        run = min(_RUN, columns)
        padded_columns = math.ceil(columns / run) * run
        rounds = math.ceil(rows * padded_columns / (batch * run)) * run

        # Places past the tile's edge are decoded and dropped.
        row, column = np.divmod(np.arange(batch * rounds, dtype=np.int64), padded_columns)
        prompts_NxP = text_format.render_numbers(tile.a.start + row, tile.b.start + column)
        outputs_BxRxT = self.subject.predictor.outputs_in_rounds(
            prompts_NxP.reshape(batch, rounds, -1),
            text_format.answer_digits,
            device,
        )
        answers = text_format.parse_numbers(outputs_BxRxT.reshape(batch * rounds, -1))
        return answers[: rows * padded_columns].reshape(rows, -1)[:, :columns]


@dataclasses.dataclass(frozen=True)
class TileStore:
    """The caller names the directory after the weights, so other weights never see these tiles."""

    directory: Path

    def path(self, tile: Window) -> Path:
        return self.directory / f"{tile.name}.npz"

    def load(self, tile: Window) -> np.ndarray | None:
        """None if the tile is missing or fails its checksum."""
        try:
            answers = files.read_arrays(self.path(tile))["answers"]
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            return None
        return answers.astype(np.int64) if answers.shape == tile.shape else None

    def store(self, tile: Window, answers: np.ndarray) -> None:
        narrowest = np.min_scalar_type(-int(answers.max()) - 2)  # Signed, with room for -1.
        with hosts.alone():  # Each host stores its own.
            files.write_arrays(self.path(tile), {"answers": answers.astype(narrowest)})


def write_array(path: Path, window: Window, tiles: Iterator[tuple[Window, np.ndarray]]) -> None:
    """Writes one int64 `.npy` file of the window, holding only a tile at a time."""
    with files.replacing(path) as file:
        header = {"descr": "<i8", "fortran_order": False, "shape": window.shape}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        for tile, answers in tiles:
            for a, row in zip(tile.a, answers.astype("<i8"), strict=True):
                index = (a - window.a.start) * len(window.b) + tile.b.start - window.b.start
                file.seek(start + index * row.itemsize)
                file.write(row.tobytes())
