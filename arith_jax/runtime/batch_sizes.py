"""How many problems one worker should decode side by side."""

from arith_jax.runtime import backend, tuning
from arith_jax.runtime.devices import worker_count


def batch_size(problems: int, tokens: int, bytes_each: int) -> int:
    """Returns the platform's batch, or less if the problems are large or few."""
    tuned, workers = backend.wants(), worker_count()
    if not backend.wants().works_in_cache:
        fitting = max(1, min(tuned.max_bytes // max(bytes_each, 1), 2**27 // tokens))
        enough = (n for n in tuned.smaller_batches if n * workers >= problems)
        return min(tuned.batch, fitting, *enough)
    sizes = [tuned.batch, *tuned.smaller_batches]
    sizes = [n for n in sizes if n * bytes_each <= tuning.CPU_CACHE_BYTES]
    uncached = tuning.CPU_UNCACHED_BYTES // max(bytes_each, 1)
    sizes.append(max(1, min(tuning.CPU_UNCACHED_BATCH, uncached)))
    if problems <= tuning.SMALLEST_BATCH:
        return min(sizes[0], tuning.SMALLEST_BATCH)
    if tokens < tuning.LONG_TEXT:
        return sizes[0]
    if sizes[0] == tuned.batch < problems:
        choices = tuned.batch, tuning.CPU_SECOND_BATCH
        return min(choices, key=lambda n: -(-problems // (n * workers)) * n)
    return min((n for n in sizes if n * workers >= problems), default=sizes[0])


def prefix_count(siblings: int, bytes_each: int) -> int:
    """Returns how many sets of siblings an accelerator decodes side by side on the lattice."""
    tuned = backend.wants()
    wanted = tuned.batch * max(1, round(tuned.pairs_at_once / (tuned.batch * siblings)))
    fitting = tuned.max_bytes // (bytes_each * siblings)
    return max(1, min(wanted, fitting - fitting % 128 or fitting))


def pretrained_batch_size(problems: int, bytes_each: int) -> int:
    """Returns the largest batch that memory allows, evened out between the workers."""
    tuned, workers, least = backend.wants(), worker_count(), tuning.SMALLEST_BATCH
    most = max(1, min(tuned.pretrained_batch, tuned.max_bytes // max(bytes_each, 1)))
    rounds = -(-problems // (most * workers))
    even = -(-problems // (rounds * workers))
    return even if even < least else even + -even % least
