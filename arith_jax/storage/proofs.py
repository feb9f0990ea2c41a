"""Tells stored proofs that today's checker made from those of an earlier one."""

from arith_jax.runtime.progress import say
from arith_jax.storage import files, paths
from arith_jax.storage.paths import Path

CHECKER = 4
"""The version of `certify`'s checks, which each verdict records. The first recorded none.

Raise it with any change to the bounds or to the order of the views. No proof then resumes from
earlier progress, and earlier verdicts count as stale.
"""


def warn_of_stale_proofs(folder: Path) -> None:
    """Warns of each `proved` in this run that an earlier checker gave.

    A refutation stands whoever found it, since free generation confirmed it.
    """
    for path in paths.children(folder / "certify"):
        stored = files.read_if_whole(path) if path.suffix == ".json" else None
        if stored and stored.get("verdict") == "proved" and stored.get("checker", 0) < CHECKER:
            say(
                f"warning: The proof in {path} is stale and does not stand. An earlier checker "
                "made it, which could call a wrong model proved. Run `certify` again."
            )
