import collections

import pytest
from scipy import stats

from arith_jax import InputError
from arith_jax.config.schema import make_config
from arith_jax.data.splits import draw_splits
from arith_jax.tasks.add import Add


def drawn(seed=0, **options):
    splits = draw_splits(Add(), make_config({"data": options}).data, seed)
    return [[tuple(int("".join(x)) for x in p.operands) for p in split] for split in splits]


def test_the_papers_splits_are_disjoint_in_range_and_uniform():
    d1, d2, d3 = drawn()
    assert len(d1) == len(d2) == len(d3) == 10_000
    assert len({*d1, *d2, *d3}) == 30_000
    assert max(map(max, d1 + d2)) == 999
    assert (min(map(min, d3)), max(map(max, d3))) == (1_000, 9_999)
    for split, cell in ((d1, 100), (d2, 100), (d3, 1_000)):
        counts = collections.Counter((a // cell, b // cell) for a, b in split)
        assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_a_seed_fixes_the_splits_and_d2_ignores_the_training_size():
    small = {"train_size": 50, "test_size": 50}
    assert drawn(1, **small) == drawn(1, **small) != drawn(2, **small)
    assert drawn(1, **small)[1:] == drawn(1, train_size=70, test_size=50)[1:]


def test_a_space_too_large_to_list():
    d1, _, d3 = drawn(digits=100, ood_digits=101, train_size=50, test_size=50)
    assert 10**99 < max(map(max, d1)) < 10**100 <= min(map(min, d3))


def test_a_space_can_be_used_up_but_not_overdrawn():
    d1, d2, _ = drawn(digits=1, train_size=90, test_size=10)
    assert sorted(d1 + d2) == [(a, b) for a in range(10) for b in range(10)]
    with pytest.raises(InputError, match="only 100"):
        drawn(digits=1, train_size=91, test_size=10)


def test_sampling_by_length_is_disjoint_and_shows_short_problems_and_long_carries():
    options = {"sampling": "lengths", "digits": 6, "ood_digits": 8, "test_size": 1_000}
    d1, d2, d3 = drawn(**options)
    assert len({*d1, *d2, *d3}) == 12_000
    for split in (d1, d2):
        lengths = collections.Counter(len(str(a)) for a, _ in split)
        assert min(lengths[n] for n in range(1, 7)) > len(split) / 10
    assert {len(str(x)) for pair in d3 for x in pair} == {8}

    def long_carries(split):
        return sum("0000" in str(a + b) for a, b in split)

    assert long_carries(drawn(carry_share=0.5, **options)[0]) > 20 * long_carries(d1) + 20
