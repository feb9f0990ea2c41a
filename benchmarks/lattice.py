"""The lattice: our whole command's rate against PyTorch's decoding alone."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

import arith_jax
from benchmarks.timing import rate, take_turns
from benchmarks.torch_peer import Peer

# Five bands of full-size tiles, across the edge of the training range.
A, B = range(480, 1520), range(500, 1500)
PEER_PAIRS = 16_384
BATCH_SIZES = (128, 256, 512, 1024, 2048, 4096)
MOST_NEAR_TIES = 1e-3

# Linear layers of the nano model, for one token.
FLOPS_PER_TOKEN = 2 * 3 * 12 * 48**2
TOKENS_PER_PAIR = {"ours": 6, "cached": 15, "uncached": sum(range(10, 16))}


def measure(checkpoint: Path, scratch: Path, peak: float, repeats: int) -> dict[str, Any]:
    run = arith_jax.import_mingpt(checkpoint, scratch / checkpoint.stem)
    peer = Peer.load_nano(checkpoint)
    rng = np.random.default_rng(0)
    rows, columns = (rng.integers(len(side), size=PEER_PAIRS) for side in (A, B))
    a, b = torch.from_numpy(rows + A.start), torch.from_numpy(columns + B.start)
    answers: dict[str, np.ndarray] = {}

    def ours() -> float:
        result = run.score_lattice(A, B, save=scratch / "answers.npy")
        shutil.rmtree(result.directory)  # Or the next turn would reuse the tiles.
        answers["ours"] = np.load(scratch / "answers.npy")[rows, columns]
        assert result.pairs_per_second is not None
        return result.pairs_per_second

    def theirs(name: str, batch: int, pairs: int = PEER_PAIRS) -> float:
        def work() -> int:
            batches = zip(a[:pairs].split(batch), b[:pairs].split(batch), strict=True)
            decoded = [peer.answer(*operands, cached=name == "cached") for operands in batches]
            answers[name] = torch.cat(decoded).numpy()
            return pairs

        return rate(work)

    def best_batch(name: str) -> int:
        return max(BATCH_SIZES, key=lambda n: max(theirs(name, n, 4096) for _ in range(3)))

    batch = {name: best_batch(name) for name in ("cached", "uncached")}
    rates = take_turns(
        {
            "ours": ours,
            "cached": lambda: theirs("cached", batch["cached"]),
            "uncached": lambda: theirs("uncached", batch["uncached"]),
        },
        repeats,
    )
    differing = {name: int((answers[name] != answers["ours"]).sum()) for name in batch}
    if max(differing.values()) > MOST_NEAR_TIES * PEER_PAIRS:
        raise SystemExit(f"Answers differ from PyTorch's on {checkpoint}: {differing}")
    return {
        "pairs_per_second": rates,
        "peer_batch": batch,
        "compared": PEER_PAIRS,
        "differing": differing,
        "share_of_peak": {
            name: rates[name]["median"] * tokens * FLOPS_PER_TOKEN / peak
            for name, tokens in TOKENS_PER_PAIR.items()
        },
    }
