"""Ways to answer many pairs of operands, and the choice of the fastest."""

from arith_jax.evals.lattice.decoders.base import PairDecoder
from arith_jax.evals.lattice.decoders.broadcasting import Broadcasting
from arith_jax.evals.lattice.decoders.checked import Checked
from arith_jax.evals.lattice.decoders.walking import Walking
from arith_jax.evals.lattice.numbers import fixed_width
from arith_jax.evals.lattice.window import Window
from arith_jax.inference.answerer import Model
from arith_jax.runtime import backend, tuning


def pair_decoder(model: Model, window: Window, sample: int | None = None) -> PairDecoder:
    """Returns the fastest decoder for a whole window, or for a sample of this many of its pairs."""
    if fixed_width(model) is None or backend.runs_plainly():
        return PairDecoder(model)  # Only prompts of one length can share a cache.
    if backend.wants().grows_cache:
        return Checked(Broadcasting(model, len(window.b)))
    repeats_a = sample is None or min(sample, tuning.SAMPLED_AT_ONCE) >= 2 * len(window.a)
    return Checked(Walking(model)) if repeats_a else PairDecoder(model)
