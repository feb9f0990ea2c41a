"""Every number that was chosen for speed. None changes a result by more than rounding."""

from typing import NamedTuple


class Decoding(NamedTuple):
    """Sets how much one worker, which is a core or an accelerator, decodes at once."""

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


DECODING = {
    # 13 vectors of 16 stay near the processor's cache, where a power of two makes rows collide.
    "cpu": Decoding(208, (80, 48), 500, 128, 2**30, 1, True),
    # Accelerators get the least multiple of their vector width that holds a lattice column.
    "gpu": Decoding(313 * 32, (4_096, 1_024, 256, 64, 16), 100, 1_024, 2**32, 16, False),
    "tpu": Decoding(79 * 128, (4_096, 1_024, 256, 64, 16), 100, 1_024, 2**32, 1, False),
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
MAX_STAGES = 4
"""The sizes of a filling cache for which a step of decoding is compiled."""
SHORTEST_STAGE = 16
"""An accelerator's cache grows by a multiple of this many slots."""

# Vocabularies
MAX_ONE_HOT = 128
"""Up to this many entries, a matrix product looks embeddings up faster than a gather."""
LARGE_VOCABULARY = 4_096
"""From this size, two reductions find the likeliest token faster than `argmax`."""
MAX_LOGITS = 2**26
"""In one batch of a teacher-forced pass."""

# Training
FIRST_DISPATCH, MAX_STEPS_PER_DISPATCH = 5, 100
SECONDS_PER_DISPATCH = 2
"""A pre-empted machine has about 30 seconds in which to save."""
SECONDS_PER_PRETRAINED_DISPATCH = 12
"""Each of these allocates gigabytes afresh."""
MAX_PACKED_WEIGHTS = 2**21
"""Joining more weights into one vector, and cutting it again, costs more than it saves."""
MICROBATCH_TOKENS = 768
"""On a CPU, the activations of this many tokens stay in the cache until their gradient is taken."""
MIN_MICROBATCH_IN_LANES = 32
"""Attention across the batch needs this many examples to fill the vector registers."""
MAX_RUNS_ON_A_DEVICE = 32
GROUP_ACTIVATIONS = 2**25
"""Numbers in the residual streams of one device's runs. Their activations then take about 4 GB."""

# The lattice
MIN_ROUNDS = 50
TILES_IN_A_SMALL_WINDOW = 32
SAMPLED_AT_ONCE = 250_000
PAIRS_AT_ONCE = 100_000
"""An accelerator decodes about this many pairs side by side, if they fit in its `max_bytes`."""
MAX_SIBLINGS = 16
"""The most consecutive values of b that share one prefix there. More would overhang a tile."""
MAX_UNROLLED_BLOCKS = 64
"""Up to this many applications of a block, each token of an answer is compiled by itself."""
ROUNDS_OF_A_SAMPLE = 32
"""The most sampled pairs that share one reading of their first operand."""
DENSE_TILE = 1 / 16
"""If a larger share of a tile breaks the rule, storing all its answers takes less room."""
BATCHES_IN_FLIGHT = 3
"""On each accelerator, so that it decodes one batch or tile while the host handles another."""

# Proofs
VIEWS_AT_ONCE, BOUNDS_AT_ONCE = 512, 32
MAX_VIEWS_RUN = 1_000_000
"""A model with no more views is run on all, which gives its least margin exactly."""
MIN_VIEWS_BOUNDED, VIEWS_IN_A_PRODUCT = 2_000, 2_000_000
VIEWS_IN_A_JOB = 32_768
NUMBERS_IN_A_TABLE = 2**23
MAX_SUMS_RUN = 1_000
"""A fixed-width proof runs a set of at most this many sums one by one, as a bound costs as much."""
NUMBERS_IN_SETS = 2**18
