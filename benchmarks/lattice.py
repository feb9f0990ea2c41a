"""The lattice: our whole command's rate against PyTorch's decoding alone."""

import functools
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import arith_jax
from arith_jax.evals.subject import Subject
from benchmarks.timing import flops_per_token, rate, take_turns
from benchmarks.torch_peer import Peer
from benchmarks.weights import peer_of

MOST_NEAR_TIES = 1e-3


class _Load(NamedTuple):
    a: range
    b: range
    peer_pairs: int
    batch_sizes: tuple[int, ...]
    peers: tuple[str, ...]


# Whole bands of tiles, across the edge of the training range.
_NANO = _Load(
    range(480, 1520),
    range(500, 1500),
    16_384,
    (128, 256, 512, 1024, 2048, 4096),
    ("cached", "uncached"),
)
_MINI = _Load(range(800, 1216), range(980, 1020), 2_048, (128, 256, 512, 1024), ("cached",))


def measure_nano(checkpoint: Path, scratch: Path, peak: float, repeats: int) -> dict[str, Any]:
    run = arith_jax.import_mingpt(checkpoint, scratch / checkpoint.stem)
    return _measure(Subject.load(run.workdir), Peer.load_nano(checkpoint), _NANO, peak, repeats)


def measure_mini(scratch: Path, peak: float, repeats: int) -> dict[str, Any]:
    """The paper's model for multiplication, untrained: neither side's cost depends on that."""
    untrained = {"steps": 0, "data.train_size": 10, "data.test_size": 10}
    arith_jax.train_run("equivalence_mul", scratch / "mini", untrained)
    subject = Subject.load(scratch / "mini")
    return _measure(subject, peer_of(subject), _MINI, peak, repeats)


def _measure(
    subject: Subject, peer: Peer, load: _Load, peak: float, repeats: int
) -> dict[str, Any]:
    run, rng = arith_jax.Run(subject), np.random.default_rng(0)
    rows, columns = (rng.integers(len(side), size=load.peer_pairs) for side in (load.a, load.b))
    a, b = torch.as_tensor(rows + load.a.start), torch.as_tensor(columns + load.b.start)
    answers: dict[str, np.ndarray] = {}

    def ours() -> float:
        result = run.score_lattice(load.a, load.b, save=run.workdir / "answers.npy")
        shutil.rmtree(result.directory)  # Or the next turn would reuse the tiles.
        answers["ours"] = np.load(run.workdir / "answers.npy")[rows, columns]
        assert result.pairs_per_second is not None
        return result.pairs_per_second

    def theirs(name: str, batch: int, pairs: int = load.peer_pairs) -> float:
        def work() -> int:
            batches = zip(a[:pairs].split(batch), b[:pairs].split(batch), strict=True)
            decoded = [peer.answer(*operands, cached=name == "cached") for operands in batches]
            answers[name] = torch.cat(decoded).cpu().numpy()
            return pairs

        return rate(work)

    def best_batch(name: str) -> int:
        sizes = load.batch_sizes
        return max(sizes, key=lambda n: max(theirs(name, n, sizes[-1]) for _ in range(2)))

    batch = {name: best_batch(name) for name in load.peers}
    sides = {name: functools.partial(theirs, name, size) for name, size in batch.items()}
    rates = take_turns({"ours": ours, **sides}, repeats)
    differing = {name: int((answers[name] != answers["ours"]).sum()) for name in batch}
    if max(differing.values()) > MOST_NEAR_TIES * load.peer_pairs:
        raise SystemExit(f"Answers differ from PyTorch's on {run.workdir.name}: {differing}")
    read = range(10, peer.context + 1)
    tokens = {"ours": len(read), "cached": peer.context, "uncached": sum(read)}
    flops = flops_per_token(subject.experiment.shape)
    return {
        "pairs_per_second": rates,
        "peer_batch": batch,
        "compared": load.peer_pairs,
        "differing": differing,
        "share_of_peak": {x: rates[x]["median"] * tokens[x] * flops / peak for x in rates},
    }
