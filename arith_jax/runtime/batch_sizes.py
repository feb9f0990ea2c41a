"""How many problems one worker should decode side by side."""

from arith_jax.runtime import backend, tuning
from arith_jax.runtime.devices import worker_count


def decoding() -> tuning.Decoding:
    """The sizes for this platform."""
    return tuning.DECODING[backend.platform()]


def batch_size(problems: int, tokens: int, cache_bytes: int) -> int:
    """The platform's batch, or less if each problem has a large cache or the problems are few."""
    tuned, workers, cache_bytes = decoding(), worker_count(), max(cache_bytes, 1)
    if backend.on_cpu():
        sizes = [tuned.batch, *tuned.smaller_batches]
        sizes = [n for n in sizes if n * cache_bytes <= tuning.CPU_CACHE_BYTES]
        fitting = tuning.CPU_UNCACHED_BYTES // cache_bytes
        sizes.append(max(1, min(tuning.CPU_UNCACHED_BATCH, fitting)))
    else:
        most = max(1, min(tuned.batch, tuned.most_bytes // cache_bytes, 2**27 // tokens))
        sizes = [most, *(n for n in tuned.smaller_batches if n < most)]
    if problems <= tuning.SMALLEST_BATCH:
        return min(sizes[0], tuning.SMALLEST_BATCH)
    if tokens < tuning.LONG_TEXT:
        return sizes[0]
    if backend.on_cpu() and sizes[0] == tuned.batch < problems:
        choices = tuned.batch, tuning.CPU_SECOND_BATCH
        return min(choices, key=lambda n: -(-problems // (n * workers)) * n)
    return min((n for n in sizes if n * workers >= problems), default=sizes[0])


def pretrained_batch_size(problems: int, cache_bytes: int) -> int:
    """As large as memory allows, and then evened out between the workers."""
    tuned, workers, least = decoding(), worker_count(), tuning.SMALLEST_BATCH
    most = max(1, min(tuned.pretrained_batch, tuned.most_bytes // max(cache_bytes, 1)))
    rounds = -(-problems // (most * workers))
    even = -(-problems // (rounds * workers))
    return even if even < least else even + -even % least
