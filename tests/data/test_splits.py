import collections

import numpy as np
import pytest
from scipy import stats

from arith_jax import InputError
from arith_jax.config.schema import make_config
from arith_jax.data.splits import draw_splits
from arith_jax.tasks.add import Add
from arith_jax.tasks.multiply import Multiply


def drawn(seed=0, **options):
    splits = draw_splits(Add(), make_config({"data": options}).data, seed)
    return [[tuple(int("".join(x)) for x in p.operands) for p in split] for split in splits]


def test_the_papers_splits_are_disjoint_in_range_and_uniform():
    train, test, ood = drawn()
    assert len(train) == len(test) == len(ood) == 10_000
    assert len({*train, *test, *ood}) == 30_000
    assert max(map(max, train + test)) == 999
    assert (min(map(min, ood)), max(map(max, ood))) == (1_000, 9_999)
    for split, cell in ((train, 100), (test, 100), (ood, 1_000)):
        counts = collections.Counter((a // cell, b // cell) for a, b in split)
        assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_a_seed_fixes_the_splits_and_d2_ignores_the_training_size():
    small = {"train_size": 50, "test_size": 50}
    assert drawn(1, **small) == drawn(1, **small) != drawn(2, **small)
    assert drawn(1, **small)[1:] == drawn(1, train_size=70, test_size=50)[1:]


def test_a_space_too_large_to_list():
    train, _, ood = drawn(digits=100, ood_digits=101, train_size=50, test_size=50)
    assert 10**99 < max(map(max, train)) < 10**100 <= min(map(min, ood))


def test_a_space_can_be_used_up_but_not_overdrawn():
    train, test, _ = drawn(digits=1, train_size=90, test_size=10)
    assert sorted(train + test) == [(a, b) for a in range(10) for b in range(10)]
    with pytest.raises(InputError, match="only 100"):
        drawn(digits=1, train_size=91, test_size=10)


def test_sampling_by_length_is_disjoint_and_shows_short_problems_and_long_carries():
    options = {"sampling": "lengths", "digits": 6, "ood_digits": 8, "test_size": 1_000}
    train, test, ood = drawn(**options)
    assert len({*train, *test, *ood}) == 12_000
    for split in (train, test):
        lengths = collections.Counter(len(str(a)) for a, _ in split)
        assert min(lengths[n] for n in range(1, 7)) > len(split) / 10
    assert {len(str(x)) for pair in ood for x in pair} == {8}

    def long_carries(split):
        return sum("0000" in str(a + b) for a, b in split)

    assert long_carries(drawn(carry_share=0.5, **options)[0]) > 20 * long_carries(train) + 20


def test_products_with_great_carries_have_three_times_the_eights_and_nines():
    task, rng = Multiply(), np.random.RandomState(0)
    digits = [
        x for _ in range(200) for operand in task.carry_chain(rng, 20).operands for x in operand
    ]
    assert sum(x in "89" for x in digits) / len(digits) == pytest.approx(0.6, abs=0.02)
