"""The lattice: our whole command's rate against PyTorch's decoding alone."""

import functools
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import arith_jax
from arith_jax.evals.loaded_model import LoadedModel
from benchmarks.compiled_peer import CompiledDecoder
from benchmarks.timing import flops_per_token, rate, take_turns
from benchmarks.torch_peer import Peer
from benchmarks.weights import peer_of

MAX_NEAR_TIES = 1e-3


class Load(NamedTuple):
    """What each side does in a turn."""

    a: range
    b: range
    peer_pairs: int
    batch_sizes: dict[str, tuple[int, ...]]
    """Those that each peer may choose from."""
    sample: int = 0
    """Pairs of the whole lattice, which we score too."""


# Whole bands of tiles, across the edge of the training range.
NANO = Load(
    range(480, 1520),
    range(500, 1500),
    16_384,
    {"compiled": (256, 1024), "torch": (512, 1024, 2048)},
    200_000,
)
_MINI = Load(
    range(800, 1216), range(980, 1020), 2_048, {"compiled": (256,), "torch": (128, 256, 512)}
)


def measure_nano(checkpoint: Path, scratch: Path, peak: float, repeats: int) -> dict[str, Any]:
    run = arith_jax.import_model(checkpoint, scratch / checkpoint.stem)
    return measure(LoadedModel.load(run.workdir), Peer.load_nano(checkpoint), NANO, peak, repeats)


def measure_mini(scratch: Path, peak: float, repeats: int) -> dict[str, Any]:
    """The paper's model for multiplication, untrained: neither side's cost depends on that."""
    untrained = {"steps": 0, "data.train_size": 10, "data.test_size": 10}
    arith_jax.train_run("equivalence_mul", scratch / "mini", untrained)
    loaded = LoadedModel.load(scratch / "mini")
    return measure(loaded, peer_of(loaded), _MINI, peak, repeats)


def measure(
    loaded: LoadedModel, peer: Peer, load: Load, peak: float, repeats: int
) -> dict[str, Any]:
    """Returns each side's pairs a second. It fails if the sides' answers differ."""
    run, rng = arith_jax.Run(loaded), np.random.default_rng(0)
    rows, columns = (rng.integers(len(side), size=load.peer_pairs) for side in (load.a, load.b))
    a, b = torch.as_tensor(rows + load.a.start), torch.as_tensor(columns + load.b.start)
    answers: dict[str, np.ndarray] = {}

    def ours() -> float:
        save = None if "ours" in answers or not load.batch_sizes else run.workdir / "answers.npy"
        result = run.score_lattice(load.a, load.b, save=save)
        shutil.rmtree(result.directory)  # Or the next turn would reuse the tiles.
        if save:
            answers["ours"] = np.load(save, mmap_mode="r")[rows, columns]
        return result.pairs_per_second or 0

    def theirs(name: str, batch: int, pairs: int = load.peer_pairs) -> float:
        eager = functools.partial(peer.answer, cached=True)
        answer = CompiledDecoder(peer, batch).answer if name == "compiled" else eager

        def work() -> int:
            batches = zip(a[:pairs].split(batch), b[:pairs].split(batch), strict=True)
            answers[name] = torch.cat([answer(*operands) for operands in batches]).cpu().numpy()
            return pairs

        return rate(work)

    def best_batch(name: str, sizes: tuple[int, ...]) -> int:
        return max(
            sizes, key=lambda n: max(theirs(name, n, min(2 * sizes[-1], len(a))) for _ in range(3))
        )

    batch = {name: best_batch(name, sizes) for name, sizes in load.batch_sizes.items()}
    sides: dict[str, Any] = {x: functools.partial(theirs, x, size) for x, size in batch.items()}
    if load.sample:
        sides["sample"] = lambda: run.score_lattice(sample=load.sample).pairs_per_second
    rates = take_turns({"ours": ours, **sides}, repeats)
    differing = {name: int((answers[name] != answers["ours"]).sum()) for name in batch}
    if max(differing.values(), default=0) > MAX_NEAR_TIES * load.peer_pairs:
        raise SystemExit(f"Answers differ from PyTorch's on {run.workdir.name}: {differing}")
    # Each pair reads its answer's tokens but the last, and the prompt's last one.
    flops = (peer.context - 9) * flops_per_token(loaded.experiment.shape)
    return {
        "pairs_per_second": rates,
        "peer_batch": batch,
        "compared": load.peer_pairs,
        "differing": differing,
        "share_of_peak": rates["ours"]["median"] * flops / peak,
    }
