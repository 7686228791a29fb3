import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pacrl_core.continuous.bounds import PartitionBound, table_rates


def test_the_papers_setting():
    bound = PartitionBound.analysed()
    assert bound == PartitionBound(2, 5, 3)
    assert (bound.worst_case(2000), bound.lemma(2000)) == (31, 64)
    assert bound.corollary(2000) == pytest.approx(16 * 400**0.4)
    # By hand: x_2 / 16 + x_3 / 64 = 1 and 10 x_2 + 80 x_3 = 2000.
    x_3 = 1840 / 77.5
    assert bound.programme(2000).leaves == pytest.approx([0, 0, 16 - x_3 / 4, x_3, 0, 0])


@given(
    st.integers(1, 6), st.integers(1, 50), st.integers(1, 6), st.floats(0, 1), st.integers(1, 10**9)
)
def test_each_bound_lies_under_the_next(dimension, phi, gamma, share, plays):
    plays += phi  # the programme charges even the root for a parent
    counting = PartitionBound(dimension, phi, gamma)
    assert counting.worst_case(plays) <= counting.programme(plays).value * (1 + 1e-6)
    assert counting.lemma(plays) <= counting.corollary(plays) * (1 + 1e-9)
    bound = counting.replace(growth=2 ** (share * (gamma - 1)))
    programme, certificate = bound.programme(plays), bound.certificate(plays)
    assert programme.prices @ [1, plays] == pytest.approx(programme.value, rel=1e-6)
    assert certificate.cover.min() >= 1 - 1e-9
    assert programme.value * (1 - 1e-6) <= certificate.value <= bound.lemma(plays) * (1 + 1e-9)


def test_the_worst_case_against_a_search_of_all_trees():
    @functools.cache
    def most(level, plays):
        left = plays - 2 * 2**level
        if left < 0:
            return 1
        return max(most(level + 1, n) + most(level + 1, left - n) for n in range(left + 1))

    bound = PartitionBound(dimension=1, phi=2, gamma=1)
    assert [bound.worst_case(k) for k in range(1, 80)] == [most(0, k) for k in range(1, 80)]


def test_the_table():
    low, high = table_rates(1, 1), table_rates(3, 3)
    assert low["Ada-MB"] == pytest.approx((4 / 5, 6 / 5, 3 / 5))
    assert high["Ada-MB"] == pytest.approx((8 / 9, 4 / 3, 1))
    assert low["AdaQL"] == pytest.approx((3 / 4, 1, 1 / 2))
    assert high["Kernel-UCBVI"].regret == pytest.approx(12 / 13)
    assert high["Lower bound"].regret == high["Net QL"].regret == 7 / 8
    assert np.isnan(low["Lower bound"].time)


def test_bad_input():
    with pytest.raises(ValueError, match=r"growth=5\.0: the lemma needs 1 to 4"):
        PartitionBound(2, 5, 3, growth=5)
    with pytest.raises(ValueError, match="plays=0"):
        PartitionBound(2, 5, 3).programme(0)
