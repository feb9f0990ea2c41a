"""What a window or sample of the lattice costs an endpoint."""

from typing import Any

from arith_jax.errors import InputError
from arith_jax.evals.lattice.numbers import lattice_task, problems_of
from arith_jax.evals.lattice.window import Window, check_sample
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.served.endpoint import served_model

MAX_SERVED_PAIRS = 100_000


def count_requests(
    loaded: LoadedModel, a: range, b: range, sample: int | None, seed: int
) -> dict[str, Any]:
    served, text_format = served_model(loaded.experiment, loaded.run), loaded.experiment.format
    window = Window.checked(a, b, text_format)
    if sample is not None:
        check_sample(sample, seed)
    if (pairs := sample or window.pairs) > MAX_SERVED_PAIRS:
        raise InputError(
            f"{pairs:,} pairs take too many requests for an endpoint: the limit is "
            f"{MAX_SERVED_PAIRS:,}. Narrow --a and --b, or use --sample. --dry_run counts first."
        )
    a_N, b_N = next(window.samples(seed, sample, sample)) if sample else window.operands()
    return served.count(problems_of(lattice_task(text_format), a_N, b_N))
