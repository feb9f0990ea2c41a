"""Keeps an unfinished proof, so that it can go on."""

from arith_jax.evals.certify.search import Findings
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.storage import files

_MAY_BE_INFINITE = "least_margin", "least_bound"
"""JSON has no infinity, so these are stored as text."""


class Progress:
    """Stores how many jobs are done, for the same weights and the same list of jobs."""

    def __init__(self, loaded: LoadedModel, plan: tuple[int, ...]) -> None:
        self._path = loaded.result_path("certify/progress", loaded.identity, plan)

    def read(self) -> tuple[int, Findings]:
        if not (stored := files.read_if_whole(self._path)):
            return 0, Findings()
        found = stored["findings"]
        found |= {key: float(found[key]) for key in _MAY_BE_INFINITE}
        found["doubts"] = tuple(map(tuple, found["doubts"]))
        return stored["jobs"], Findings(**found)

    def write(self, jobs: int, found: Findings) -> None:
        least = {key: repr(getattr(found, key)) for key in _MAY_BE_INFINITE}
        files.write_json(self._path, {"jobs": jobs, "findings": found._asdict() | least})
