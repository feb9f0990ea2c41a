"""Progress bars and notices, on standard error."""

import sys

from absl import logging
from tqdm import tqdm


def progress_bar(title: str, total: int, unit: str, done: int = 0, leave: bool = True) -> tqdm:
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        leave=leave,
        unit=f" {unit}",
        unit_scale=total >= 100_000,
        smoothing=0.05,
        mininterval=0.2 if sys.stderr.isatty() else 10,  # Keeps a log file short.
        maxinterval=60,
        dynamic_ncols=True,
    )


def say(text: str) -> None:
    logging.info(text)
    tqdm.write(f"arith-jax: {text}", sys.stderr)
