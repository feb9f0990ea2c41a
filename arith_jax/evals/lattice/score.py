"""Scores a window of the operand lattice: every pair, or a uniform sample."""

import dataclasses
import hashlib
import json
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from arith_jax.config.schema import changed_keys
from arith_jax.data.rules import Rule
from arith_jax.errors import InputError
from arith_jax.evals.counts import wilson_interval
from arith_jax.evals.lattice.counting import TileCounter
from arith_jax.evals.lattice.decoders import pair_decoder
from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.lattice.result import RESULT_FILE, LatticeResult, write_result
from arith_jax.evals.lattice.tally import EXCEPTION_COLUMNS, Tally, TileCounts
from arith_jax.evals.lattice.tiles import TileStore, tiles_of, write_array
from arith_jax.evals.lattice.window import Window, check_sample
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.inference.batching import Batcher
from arith_jax.runtime import backend, devices, hosts, tuning
from arith_jax.runtime.progress import progress_bar
from arith_jax.storage import files, locks, paths
from arith_jax.storage.identity import answering, own_code
from arith_jax.storage.paths import Path
from arith_jax.types import PathLike

MAX_PAIRS = 10**10
SAMPLE_OF_A_VAST_WINDOW = 200_000
_CELLS_PER_SIDE = 200
_SAMPLES_PER_CELL = 20

Timing = tuple[float | None, float | None]
"""The seconds that scoring took and the pairs scored per second. Each is None if it is unknown."""


@dataclasses.dataclass(frozen=True)
class Lattice:
    """Scores the lattice with one checkpoint."""

    loaded: LoadedModel
    found: Rule | None = None
    """A rule to score against, such as one that `eval rule` found.

    If it is None, the rule is the one that the training data implies.
    """

    def score(
        self, a: range, b: range, save: PathLike | None = None, seed: int = 0
    ) -> LatticeResult:
        window = self._window(a, b)
        if window.pairs > MAX_PAIRS:
            if save is None:
                return self.score_sample(window.a, window.b, SAMPLE_OF_A_VAST_WINDOW, seed)
            raise InputError(
                f"The window has {window.pairs:.1e} pairs, and the limit for saving its answers is "
                f"{MAX_PAIRS:.0e}. Without --save, a sample of it is scored."
            )
        array_path = None if save is None else files.writable(save, ".npy")
        directory = self._directory(window.name)
        store = TileStore(directory / "tiles", self._rule)
        tally = Tally(window, self._rule, _CELLS_PER_SIDE)
        batcher = self.loaded.predictor.batcher if self.loaded.has_weights else Batcher()
        counter = TileCounter(tally, next(tiles_of(window)), batcher)
        trained = self._training_pairs(window)
        seen = None if trained is None else trained.shape[1]
        with locks.writing(directory):
            missing = _tally_stored_tiles(hosts.own(list(tiles_of(window))), store, counter, tally)
            reused = sum(hosts.gather(tally.totals()["pairs"]))
            taken = self._decode_tiles(missing, store, counter, tally) if missing else 0
            seconds = max(hosts.gather(taken))
            tally.merge(hosts.gather_arrays(tally.arrays()))
            decoded = window.pairs - reused
            timing = (seconds, decoded / seconds) if decoded else _earlier_timing(directory)
            if array_path is not None:
                hosts.on_lead(lambda: write_array(array_path, window, _stored_tiles(window, store)))
            return self._finish(directory, tally, timing, seen, reused=reused)

    def score_sample(self, a: range, b: range, size: int, seed: int) -> LatticeResult:
        """Scores a sample of the window.

        Pairs are drawn independently and uniformly, so the shares are unbiased.
        """
        window = self._window(a, b)
        a, b = window.a, window.b
        check_sample(size, seed)
        directory = self._directory(f"{window.name}_sample{size}_seed{seed}")
        cells = min(max(math.isqrt(size // _SAMPLES_PER_CELL), 1), _CELLS_PER_SIDE)
        tally = Tally(window, self._rule, cells)
        answer = pair_decoder(self.loaded, window, size).answer_sample
        trained, seen = self._training_pairs(window), 0

        if self.loaded.has_weights:  # Compiles for every device, so the timing leaves that out.
            batch = backend.wants().pairs_at_once
            rows = np.arange(min(size, batch * len(devices.decoding_devices())))
            answer(a[-1] - rows % len(a), np.full_like(rows, b[-1]))
        started = time.perf_counter()
        with progress_bar("lattice sample", size, "pairs") as bar:
            for a_N, b_N in window.samples(seed, size, tuning.SAMPLED_AT_ONCE):
                tally.add(a_N, b_N, answer(a_N, b_N))
                seen += 0 if trained is None else _count_among(a_N, b_N, *trained)
                bar.update(len(a_N))
        seconds = time.perf_counter() - started
        timing, known = (seconds, size / seconds), None if trained is None else seen
        return self._finish(directory, tally, timing, known, sample_seed=seed)

    def _decode_tiles(
        self, tiles: list[Window], store: TileStore, counter: TileCounter, tally: Tally
    ) -> float:
        """Decodes, counts and stores the tiles, and returns the seconds taken after compilation."""
        decoder, done = pair_decoder(self.loaded, tally.window), tally.totals()["pairs"]

        def count(tile: Window, device: jax.Device) -> TileCounts:
            return counter.count(tile, *decoder.answer_tile(tile, device), device)

        def count_and_store(tile: Window, device: jax.Device) -> TileCounts:
            counted = count(tile, device)
            store.store(counted)
            return counted

        if self.loaded.has_weights:
            # An accelerator's programs depend on the tile's size. A CPU's need only a corner.
            corner = next(
                tiles[0].split(*((1, 1) if backend.wants().loops_on_device else tiles[0].shape))
            )
            list(devices.spread(count, [corner] * len(devices.decoding_devices())))
        started = time.perf_counter()
        with progress_bar("lattice", done + sum(x.pairs for x in tiles), "pairs", done) as bar:
            for counted in devices.spread(count_and_store, tiles):
                tally.add_tile(counted)
                bar.update(counted.tile.pairs)
        return time.perf_counter() - started

    def _window(self, a: range, b: range) -> Window:
        return Window.checked(a, b, self.loaded.experiment.format)

    @property
    def _rule(self) -> Rule:
        return self.found or self.loaded.experiment.data.rule(self.loaded.step)

    def _results(self, directory: Path) -> Path:
        """Returns the folder for the result files, given the `directory` that holds the tiles.

        A `found` rule gets a subfolder of its own, so all rules share the same stored tiles.
        """
        if self.found is None:
            return directory
        return directory / f"rule_{hashlib.sha256(str(self.found).encode()).hexdigest()[:8]}"

    def _directory(self, name: str) -> Path:
        """Returns the directory for a window's tiles and results.

        Its name is `name` with a hash of what decides an answer: the config's task, options, format
        and model, the user's code, the platform and the weights.
        """
        # Defaults are left out, so that a later release's new keys do not orphan stored tiles.
        settings = {
            key: value
            for key, value in changed_keys(self.loaded.run.config).items()
            if key.startswith(("task", "options.", "format.", "model."))
        }
        code = answering(own_code(self.loaded.run.config))
        settings |= {f"code of {key}": value for key, value in code.items()}
        digest = hashlib.sha256(json.dumps([settings, backend.platform()], sort_keys=True).encode())
        for weights in jax.tree.leaves(self.loaded.params if self.loaded.has_weights else {}):
            digest.update(np.asarray(weights).tobytes())
        return self.loaded.folder / "lattice" / f"{name}_{digest.hexdigest()[:16]}"

    def _training_pairs(self, window: Window) -> np.ndarray | None:
        """Returns the window's pairs that were trained on, as a row of a and a row of b.

        Returns None if the training set is not fully known.
        """
        if self.loaded.seen.unrecorded:
            return None
        value = self._rule.task.value
        pairs = {tuple(map(value, x.operands)) for x in self.loaded.seen.problems}
        inside = [(a, b) for a, b in pairs if a in window.a and b in window.b]
        return np.array(inside, np.int64).reshape(-1, 2).T

    def _finish(
        self,
        directory: Path,
        tally: Tally,
        timing: Timing,
        training_pairs: int | None,
        reused: int = 0,
        sample_seed: int | None = None,
    ) -> LatticeResult:
        totals, window, directory = tally.totals(), tally.window, self._results(directory)
        intervals = None
        if sample_seed is not None:
            shares = "correct", "rule_matches", "neither"
            intervals = {
                x: wilson_interval(totals[x], totals["pairs"], window.pairs) for x in shares
            }
        described: dict[str, Any] = self.loaded.provenance() | totals
        result = LatticeResult(
            a=(window.a.start, window.a.stop),
            b=(window.b.start, window.b.stop),
            step=self.loaded.step,
            rule=str(tally.rule),
            sample_seed=sample_seed,
            **described,
            training_pairs=training_pairs,
            regions=tally.regions(),
            intervals=intervals,
            exceptions=[
                dict(zip(EXCEPTION_COLUMNS, row, strict=True)) for row in tally.exceptions.tolist()
            ],
            reused_pairs=reused,
            seconds=timing[0],
            pairs_per_second=timing[1],
            directory=str(directory),
            figure=str(directory / "lattice.png"),
        )
        write_result(result, tally)
        return result


def _count_among(a_N: np.ndarray, b_N: np.ndarray, a_M: np.ndarray, b_M: np.ndarray) -> int:
    """Counts how many of the pairs `(a_N, b_N)` occur among the pairs `(a_M, b_M)`."""
    a_values, b_values = np.unique(a_M), np.unique(b_M)

    def keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:  # Ranks cannot overflow.
        return np.searchsorted(a_values, a) * len(b_values) + np.searchsorted(b_values, b)

    possible_N = np.isin(a_N, a_values) & np.isin(b_N, b_values)
    return int(np.isin(keys(a_N[possible_N], b_N[possible_N]), keys(a_M, b_M)).sum())


def _earlier_timing(directory: Path) -> Timing:
    earlier = files.read_if_whole(directory / RESULT_FILE) or {}
    return earlier.get("seconds"), earlier.get("pairs_per_second")


def _tally_stored_tiles(
    tiles: Sequence[Window], store: TileStore, counter: TileCounter, tally: Tally
) -> list[Window]:
    """Adds the intact stored tiles to `tally`, and returns the tiles that remain to be decoded."""

    def count(tile: Window, device: jax.Device) -> TileCounts | None:
        answers = store.load(tile)
        if answers is None:
            return None
        return counter.count(tile, Int64.of(answers.ravel()), len(tile.b), device)

    present, whole = set(paths.children(store.directory)), set()
    if stored := [tile for tile in tiles if store.path(tile) in present]:
        with progress_bar("reading stored tiles", len(stored), "tiles") as bar:
            for counted in devices.spread(count, stored):
                if counted is not None:
                    tally.add_tile(counted)
                    whole.add(counted.tile)
                bar.update()
    return [tile for tile in tiles if tile not in whole]


def _stored_tiles(window: Window, store: TileStore) -> Iterator[tuple[Window, np.ndarray]]:
    for tile in tiles_of(window):
        answers = store.load(tile)
        if answers is None:
            raise InputError(f"{store.path(tile)} changed during scoring. Run the command again.")
        yield tile, answers
