"""Every number that was chosen for speed. None changes a result by more than rounding."""

from typing import NamedTuple


class Platform(NamedTuple):
    """Says what one kind of device wants. Other code asks this, and not what the device is.

    A worker is one core of a CPU, or one accelerator.
    """

    batch: int
    """Short problems that are decoded side by side."""
    smaller_batches: tuple[int, ...]
    """For long or few problems. Each size is compiled anew, so there are only a few."""
    max_rounds: int
    """Batches in one dispatch. It bounds the size of a lattice tile."""
    pretrained_batch: int
    """Each step reads all of a pretrained model's weights, so a large batch should share that."""
    max_bytes: int
    """For the key-value cache and attention scores of one batch."""
    check_every: int
    """Tokens between two looks at whether a batch has ended. It must divide `SHORTEST_STAGE`."""
    compresses_tiles: bool
    """Compressing noisy answers would take the host longer than an accelerator takes for them."""
    pairs_at_once: int
    """About this many pairs of the lattice are decoded side by side, if they fit in `max_bytes`."""
    batches_in_flight: int
    """How many batches or tiles each worker has under way at once. With several, the device decodes
    one while the host handles another."""
    devices_are_cores: bool
    """Whether the devices are a processor's cores, and so share the host's memory."""
    works_in_cache: bool
    """Whether work goes fastest in parts that stay in a processor's cache, such as microbatches."""
    arranges_programs: bool
    """Whether XLA needs barriers, arranged gradients and rounded sizes to vectorise the model."""
    loops_on_device: bool
    """Whether a loop of unknown length is cheap. A GPU's host must wait on each trip of one."""
    grows_cache: bool
    """Whether the key-value cache grows by segments, which several examples may share. If not, it
    is one array, whose empty slots the kernel skips, and the lattice rewinds it."""
    steps_in_a_trip: int
    """Tokens in one trip of a mixer's scan, in training. Each trip costs a GPU several launches."""


def _accelerator(batch: int, check_every: int) -> Platform:
    return Platform(
        batch=batch,
        smaller_batches=(4_096, 1_024, 256, 64, 16),
        max_rounds=100,
        pretrained_batch=1_024,
        max_bytes=2**32,
        check_every=check_every,
        compresses_tiles=False,
        pairs_at_once=100_000,
        batches_in_flight=3,
        devices_are_cores=False,
        works_in_cache=False,
        arranges_programs=False,
        loops_on_device=False,
        grows_cache=True,
        steps_in_a_trip=8,
    )


PLATFORMS = {
    "cpu": Platform(
        batch=208,  # 13 vectors of 16 stay near the cache, where a power of two makes rows collide.
        smaller_batches=(80, 48),
        max_rounds=500,
        pretrained_batch=128,
        max_bytes=2**30,
        check_every=1,
        compresses_tiles=True,
        pairs_at_once=208,
        batches_in_flight=1,
        devices_are_cores=True,
        works_in_cache=True,
        arranges_programs=True,
        loops_on_device=True,
        grows_cache=False,
        steps_in_a_trip=1,
    ),
    # Accelerators get the least multiple of their vector width that holds a lattice column.
    "gpu": _accelerator(batch=313 * 32, check_every=16),
    "tpu": _accelerator(batch=79 * 128, check_every=1),
}
SMALLEST_BATCH = 8
LONG_TEXT = 256
"""From this many tokens, unused places in a batch cost more than compiling for another size."""
CPU_CACHE_BYTES = 2**23
"""A batch whose key-value cache is no larger stays in the processor's own cache."""
CPU_UNCACHED_BATCH, CPU_UNCACHED_BYTES = 16, 2**28
"""The limits of a batch that does not."""
CPU_SECOND_BATCH = 176
"""Replaces the usual batch where it divides long problems more evenly between the cores."""
APPLIED_AT_ONCE = 128
"""On a CPU, `Run.apply` takes this many problems at a time."""
MAX_CPU_DEVICES = 4
"""A training batch of 64 then still fills each device's vector registers."""

# Attention
LONGEST_TRAINED_IN_LANES = 32
"""A CPU trains on longer texts with matrix products."""
QUERIES_IN_A_BAND, MAX_BANDS = 64, 4
"""More bands would skip more hidden scores, but each is compiled by itself."""
LONGEST_IN_TPU_LANES = 32
MAX_QUERIES = 128
"""More queries than this attend a chunk at a time, so that memory stays linear in the length."""
MAX_QUERIES_IN_LANES = 48
MAX_FUSED_KEYS = 16
"""Up to this many keys, a GPU multiplies and sums in place of matrix products."""
QUERIES_OF_ONE_EXAMPLE = 512
"""The chunk when a CPU takes one example at a time."""
SUM_BLOCK = 16
"""On a CPU, XLA vectorises a sum only if it is short, so longer ones go in blocks of this size."""
WIDE_HEAD = 64
"""Heads this wide outgrow a CPU's cache, and half blocks then read memory better."""
MAX_KEYS_SUMMED_BY_PRODUCT = 512
"""Up to this many keys, CoPE's running sums are fastest as a product with a triangle of ones."""
MAX_STAGES = 4
"""The sizes of a filling cache for which a step of decoding is compiled."""
SHORTEST_STAGE = 16
"""An accelerator's cache grows by a multiple of this many slots."""

# Recurrences
CHUNK, CHUNK_WITH_DECAYING_ROWS = 32, 16
"""The tokens that `chunked_recurrence` takes at once. Each must be a power of two."""
MAX_UNROLLED_CHUNKS = 4

# Vocabularies
MAX_ONE_HOT = 128
"""Up to this many entries, a matrix product looks embeddings up faster than a gather."""
LARGE_VOCABULARY = 4_096
"""From this size, two reductions find the likeliest token faster than `argmax`."""
MAX_LOGITS = 2**26
"""In one batch of a teacher-forced pass."""
LIGHT_WORK = 2**29
"""Up to this many weights times tokens, a CPU computes the test loss without LLVM's optimizer."""

# Training
FIRST_DISPATCH, MAX_STEPS_PER_DISPATCH = 5, 100
SECONDS_PER_DISPATCH = 2
"""A pre-empted machine has about 30 seconds in which to save."""
SECONDS_PER_PRETRAINED_DISPATCH = 12
"""Each of these allocates gigabytes afresh."""
MAX_PACKED_WEIGHTS = 2**21
"""Joining more weights into bundles, and cutting them again, costs more than it saves."""
MICROBATCH_TOKENS = 768
"""On a CPU, the activations of this many tokens stay in the cache until their gradient is taken."""
MIN_MICROBATCH_IN_LANES = 32
"""Attention across the batch needs this many examples to fill the vector registers."""
MIN_MICROBATCH_OF_A_SCAN = 8
"""A scan reads its weights once for each token, and this many examples share that cost."""
MAX_RUNS_ON_A_DEVICE = 32
GROUP_ACTIVATIONS = 2**25
"""Numbers in the residual streams of one device's runs. Their activations then take about 4 GB."""

# The lattice
MIN_ROUNDS = 50
TILES_IN_A_SMALL_WINDOW = 32
SAMPLED_AT_ONCE = 250_000
MAX_SIBLINGS = 16
"""The most consecutive values of b that share one prefix there. More would overhang a tile."""
MAX_UNROLLED_BLOCKS = 64
"""Up to this many applications of a block, each token of an answer is compiled by itself."""
ROUNDS_OF_A_SAMPLE = 32
"""The most sampled pairs that share one reading of their first operand."""
DENSE_TILE = 1 / 16
"""If a larger share of a tile breaks the rule, storing all its answers takes less room."""

# Proofs
VIEWS_AT_ONCE, BOUNDS_AT_ONCE = 512, 32
SUMS_AT_ONCE, SETS_AT_ONCE = 64, 32
SETS_IN_A_STEP = 256
"""The sets that each worker takes at a time. With fewer, the host's own work would dominate."""
MAX_VIEWS_RUN = 50_000
"""A model with no more views is run on all, which gives its least margin exactly."""
MIN_VIEWS_BOUNDED, VIEWS_IN_A_PRODUCT = 30, 2_000_000
VIEWS_IN_A_JOB = 32_768
NUMBERS_IN_A_TABLE = 2**23
MAX_SUMS_RUN = 1_000
"""A fixed-width proof runs a set of at most this many sums one by one, as a bound costs as much."""
NUMBERS_IN_SETS = 2**18
