"""Feeds, which supply the batch of each training step.

A batch depends only on the seed, the step's number and, in self-training, the rounds' labels.
"""

import collections
import functools
import math
from collections.abc import Callable, Iterable
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.data.curriculum import sparse_odds
from arith_jax.data.encoding import Examples, joined, widened
from arith_jax.data.fresh import Source, fresh_source
from arith_jax.data.space import Rng
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.formats.blind import BlindOutlines
from arith_jax.tasks.base import Problem
from arith_jax.types import NO_TOKEN

# Which batches a seed gives depends on these three.
_EXAMPLES_IN_A_BLOCK, _MIN_STEPS_IN_A_BLOCK = 8_192, 8
_BUCKETS = 4
_SIZE_RATIO = 1.4
"""The ratio between successive problem lengths for which a `RoundFeed` has a batch shape."""
_NEED_A_STREAM = "fresh", "curriculum", "sparse_steps", "priming_share", "bucket_lengths"

_Draw = Callable[[Rng, int], Examples]
"""A function that takes a random generator and a count, and draws that many examples."""


class Feed(Protocol):
    """Supplies training examples, one block at a time.

    A block holds the examples for `block_steps` consecutive steps, and stays on the devices during
    those steps.
    """

    block_steps: int
    shapes: list[tuple[int, int]]
    """The buckets: each is a prompt length and a target length to which a batch may be cut.

    The last entry stands for the full width of a block's examples, so its batches are not cut.
    """

    def block(self, index: int) -> Examples: ...

    def buckets(self, index: int) -> np.ndarray:
        """Returns, for each step of block `index`, the index of the first shape to hold its batch.

        A feed may return a single index, which then applies to every step.
        """

    def rows(self, key: jax.Array, step: jax.Array, count: jax.Array) -> jax.Array:
        """Returns the indices of a step's batch among the block's `count` examples.

        This method runs on the device, inside the compiled step.
        """


def feed_of(experiment: Experiment, held_out: Iterable[Problem] = ()) -> Feed:
    """Returns the feed that the config calls for.

    Fresh data avoids the test, OOD and validation problems, and also the problems in `held_out`.
    """
    options, data = experiment.config.data, experiment.data
    if data.rounds.count:
        return RoundFeed(experiment, held_out)
    if any(options[key] for key in _NEED_A_STREAM):
        return Stream(experiment, held_out)
    examples = experiment.codec.encode([*data.splits.train, *data.priming])
    return FixedSet(examples, experiment.config.batch_size)


class FixedSet:
    """A feed that has one block for the whole run. The device draws batches with replacement."""

    block_steps = 2**31 - 1

    def __init__(self, examples: Examples, batch_size: int) -> None:
        self._examples, self._batch_size = examples, batch_size
        self.shapes = [(examples.prompts_NxP.shape[1], examples.targets_NxT.shape[1])]

    def block(self, index: int) -> Examples:
        return self._examples

    def buckets(self, index: int) -> np.ndarray:
        return np.zeros(1, np.int32)

    def rows(self, key: jax.Array, step: jax.Array, count: jax.Array) -> jax.Array:
        return jax.random.randint(key, (self._batch_size,), 0, count)


class Stream:
    """A feed whose batches the host draws, a block at a time. The device takes them in order."""

    def __init__(self, experiment: Experiment, held_out: Iterable[Problem]) -> None:
        self._config, data, codec = experiment.config, experiment.data, experiment.codec
        options, train = self._config.data, data.splits.train
        self._batch_size, self._curriculum = self._config.batch_size, data.curriculum
        self.block_steps = max(_EXAMPLES_IN_A_BLOCK // self._batch_size, _MIN_STEPS_IN_A_BLOCK)
        self._priming = codec.encode(data.priming) if data.priming else None
        self._share = options.priming_share or len(data.priming) / len([*train, *data.priming])
        self._source: Source
        if options.fresh:
            self._source = fresh_source(data.space, codec, data.held_out.union(held_out))
        else:
            # With data.b_digits, the last stage has problems that are longer than data.digits.
            lengths_N = np.minimum([problem.length for problem in train], options.digits)
            from_set = functools.partial(_from_set, codec.encode(train), lengths_N)
            self._source = functools.partial(from_set, None)
            if options.sparse_steps:
                self._sparse = functools.partial(from_set, sparse_odds(train))
        # A stage without problems is refused now. The sample also shows how long texts can be.
        trials = [
            self._source(Rng(0), _EXAMPLES_IN_A_BLOCK // 8, n) for n in self._curriculum.lengths
        ]
        rng, longest = Rng(0), max(data.space.widths)
        sample = codec.encode([data.space.of_length(rng, longest) for _ in range(64)])
        sizes = np.stack(_sizes(joined([*trials, sample, *filter(None, [self._priming])])))
        count = _BUCKETS if options.bucket_lengths else 1
        edges = np.ceil(np.linspace(sizes.min(axis=1), sizes.max(axis=1), count + 1)[1:])
        self.shapes = list(dict.fromkeys((int(prompt), int(target)) for prompt, target in edges))
        self._cached = functools.lru_cache(2)(self._block)

    def block(self, index: int) -> Examples:
        return self._cached(index, 0)

    def buckets(self, index: int) -> np.ndarray:
        sizes = np.reshape(_sizes(self.block(index)), (2, self.block_steps, -1)).max(axis=2)
        too_small = (np.array(self.shapes)[:-1, :, None] < sizes).any(axis=1)
        return too_small.sum(axis=0, dtype=np.int32)

    def rows(self, key: jax.Array, step: jax.Array, count: jax.Array) -> jax.Array:
        return step % self.block_steps * self._batch_size + jnp.arange(self._batch_size)

    def _block(self, index: int, rounds: int) -> Examples:
        rng = Rng((self._config.seed, 5, index))
        steps = index * self.block_steps + np.arange(self.block_steps)
        lengths, sparse = self._curriculum.lengths_at(steps), steps < self._config.data.sparse_steps
        stages = collections.Counter(zip(lengths.tolist(), sparse.tolist(), strict=True))
        parts = [self._stage(rng, count, *stage, rounds) for stage, count in stages.items()]
        return widened(joined(parts), *self.shapes[-1])

    def _stage(self, rng: Rng, steps: int, longest: int, sparse: bool, rounds: int) -> Examples:
        source = functools.partial(self._primed, longest, sparse)
        examples = self._mixed(source, rounds)(rng, steps * self._batch_size)
        if not self._config.data.bucket_lengths:
            return examples
        rows = np.argsort(np.add(*_sizes(examples)), kind="stable")  # A batch has about one length.
        return _rows(examples, rng.permutation(rows.reshape(steps, -1)).ravel())

    def _primed(self, longest: int, sparse: bool, rng: Rng, count: int) -> Examples:
        """Draws `count` examples from the config's data, and swaps a share for priming examples.

        The model has labelled none of these examples.
        """
        examples = (self._sparse if sparse else self._source)(rng, count, longest)
        if not self._priming:
            return examples
        primed = count + rng.randint(len(self._priming.prompts_NxP), size=count)
        rows = np.where(rng.random_sample(count) < self._share, primed, np.arange(count))
        return _rows(joined([examples, self._priming]), rows)

    def _mixed(self, source: _Draw, rounds: int) -> _Draw:
        """Returns `source` with the examples of the first `rounds` self-training rounds mixed in.

        A plain stream has no rounds, so it returns `source` unchanged. `RoundFeed` overrides this.
        """
        return source


class RoundFeed(Stream):
    """A stream that mixes in the examples that each round of self-training has labelled.

    No block spans two rounds.
    """

    def __init__(self, experiment: Experiment, held_out: Iterable[Problem]) -> None:
        super().__init__(experiment, held_out)
        self._rounds, options = experiment.data.rounds, experiment.config.rounds
        self.lessons: list[Examples] = []
        """The examples of each round so far, starting with round 1. `Teacher` appends them."""
        whole = math.gcd(options.first_step, options.every)
        self.block_steps = max(n for n in range(1, self.block_steps + 1) if whole % n == 0)

        # The sizes do not depend on the number of rounds, so a longer run has the same ones.
        lengths = [self._rounds.labelled_length]
        while lengths[-1] < self._rounds.frontier(self._rounds.count):
            lengths.append(math.ceil(_SIZE_RATIO * lengths[-1]))
        sizes = map(BlindOutlines(experiment.format, lengths[0]).sizes, lengths)
        later = [(prompt, experiment.format.budget(target)) for prompt, target in sizes]
        rising = np.maximum.accumulate([*self.shapes[::-2][::-1], *later])
        self.shapes = list(dict.fromkeys((int(prompt), int(target)) for prompt, target in rising))

    def block(self, index: int) -> Examples:
        # A round's first block is also asked for ahead of its labels, and then made again.
        rounds = min(self._rounds.of_step(index * self.block_steps), len(self.lessons))
        return self._cached(index, rounds)

    def _mixed(self, source: _Draw, rounds: int) -> _Draw:
        if not rounds:
            return source
        new_share = self._config.rounds.new_share
        earlier = np.array([self._rounds.labelled_length, *[1] * (rounds - 1)])
        shares = [*(1 - new_share) * earlier / earlier.sum(), new_share]

        def draw(rng: Rng, count: int) -> Examples:
            true, *counts = rng.multinomial(count, shares).tolist()
            parts = [source(rng, true)] if true else []
            for lesson, size in zip(self.lessons[:rounds], counts, strict=True):
                parts.append(_rows(lesson, rng.randint(len(lesson.prompts_NxP), size=size)))
            return _rows(joined(parts), rng.permutation(count))

        return draw


def _rows(examples: Examples, rows: np.ndarray) -> Examples:
    return Examples(*(array[rows] for array in examples))


def _from_set(
    examples: Examples,
    lengths_N: np.ndarray,
    odds_N: np.ndarray | None,
    rng: Rng,
    count: int,
    longest: int,
) -> Examples:
    (short,) = np.nonzero(lengths_N <= longest)
    if not len(short):
        raise InputError(
            f"The train split has no problem up to length {longest} for data.curriculum. Set "
            "data.sampling to lengths, or data.fresh."
        )
    shares = None if odds_N is None else odds_N[short] / odds_N[short].sum()
    return _rows(examples, rng.choice(short, count, p=shares))


def _sizes(examples: Examples) -> list[np.ndarray]:
    """Returns the number of tokens in each prompt and in each target, without padding."""
    return [(array != NO_TOKEN).sum(axis=1) for array in examples[:2]]
