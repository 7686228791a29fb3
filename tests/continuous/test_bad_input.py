import random

import numpy as np
import pandas as pd
import pytest

from pacrl_core import continuous
from pacrl_core.continuous import AdaMB, AdaQL, Ambulance, Arrivals, NetMB, NetQL, Oil, run

BAD = [
    (lambda: Oil("lapalce"), "survey='lapalce'.*laplace"),
    (lambda: Oil(lam=np.nan), "lam=nan"),
    (lambda: Oil(lam=-1), "lam=-1"),
    (lambda: Oil(lam="0,5"), "lam='0,5'"),
    (lambda: Oil("noise", peak=0.2), "peak=0.2"),
    (lambda: Oil(start=1.5), r"start=1.5.*\[0, 1\]"),
    (lambda: Oil(start="anywhere"), "start='anywhere'"),
    (lambda: Oil(horizon=0), "horizon=0"),
    (lambda: Oil(reward_range=(0, 0.5)), "reward_range"),
    (lambda: Ambulance("poisson"), "arrivals='poisson'.*beta"),
    (lambda: Ambulance(alpha=2), "alpha=2"),
    (lambda: Ambulance(fleet=1.5), "fleet=1.5"),
    (lambda: Ambulance(fleet=2, start=(0.1, 0.2, 0.3)), "2 coordinates"),
    (lambda: Ambulance(Arrivals.from_samples([[0.1], [0.2]])), "horizon=5.*2 steps"),
    (lambda: Arrivals.from_samples([0.1, 47.6]), "47.6.*span"),
    (lambda: Arrivals.from_samples([[0.1], []]), "step 1"),
    (lambda: Arrivals.from_samples([0.1, np.nan]), "NaN"),
    (lambda: Arrivals.from_samples("calls.csv"), "list of numbers"),
    (lambda: Arrivals.from_samples(pd.DataFrame(np.eye(5))), "samples is a table of 5 columns"),
    (lambda: Arrivals.from_histogram([0, 0]), "counts of step 0"),
    (lambda: Arrivals.from_histogram([1, 2], edges=[0, 1]), "3 increasing edges"),
    (lambda: NetQL(width=1e10), "width="),
    (lambda: continuous.Problem(lambda h, x, a, rng: (0, x), reward_range=(0, 5e-324)), "low end"),
    (lambda: continuous.Problem(lambda h, x, a, rng: (np.random.rand(), x)), "no seed"),  # noqa: NPY002
    (lambda: AdaMB(lambda visits, level: random.random()), "no seed"),
    (lambda: AdaMB(-1), "bonus=-1"),
    (lambda: AdaMB(update="half"), "update='half'"),
    (lambda: AdaMB(update="full", monotone=False), "monotone"),
    (lambda: AdaMB(split=lambda level: np.nan), "split="),
    (lambda: run(Oil(), AdaMB(), episodes=0), "episodes=0"),
    (lambda: run(Oil(), AdaMB(), seeds=0), "seeds=0"),
    (lambda: run(Oil(), AdaMB(), seeds=[-1]), "seeds="),
    (lambda: run(Oil(), AdaMB(), workers=0), "workers=0"),
    (lambda: run(Oil(), AdaMB), "agent="),
    (lambda: run(AdaMB(), Oil()), "problem="),
    (lambda: run(Oil(), AdaMB(), 10**9, 100), "record_every=1.*GiB"),
    (lambda: run(Ambulance(fleet=12), AdaMB()), r"2\^24 leaves.*GiB"),
    (lambda: run(Ambulance(fleet=100), AdaQL()), "GiB"),
    (lambda: run(Oil(), NetMB(width=1e-5)), "width 1e-05.*GiB"),
    (lambda: run(Ambulance(fleet=6), continuous.KernelUCBVI()), "GiB"),
    (lambda: run(Oil(), AdaMB(lambda visits, level: np.nan)), "bonus function returned NaN"),
    (lambda: continuous.solve(Ambulance(fleet=4)), "not known"),
    (lambda: continuous.solve(Oil()).v(5, 0.5), "step=5"),
    (lambda: continuous.solve(Oil()).q(0, 0.5, [0.1, 2]), "actions=2.0: it must be"),
    (lambda: continuous.compare(Oil(), AdaMB(), tuning_seeds=20), "share 0"),
    (lambda: NetQL().learner(), "episodes=None"),
    (lambda: continuous.AnalysedAdaMB().learner(episodes=10), "lipschitz=None"),
    (lambda: continuous.Median().learner(state_dim=2), "action_dim=1"),
    (lambda: AdaMB().learner().act(5, 0.5), "step=5"),
    (lambda: AdaMB().learner().act(-1, 0.5), "step=-1"),
    (lambda: AdaMB().learner().act(0, 1.01), "state=1.01"),
    (lambda: AdaMB().learner().act(0, [0.1, 0.2]), "state=.*a number"),
    (lambda: AdaMB().learner().act(0, None), "state=None"),
    (lambda: AdaMB().learner().observe(0, 0.5, -0.1, 0.5, 0.5), "action=-0.1"),
    (lambda: AdaMB().learner().observe(0, 0.5, 0.5, 2, 0.5), "reward=2"),
    (lambda: AdaMB().learner().observe(0, 0.5, 0.5, 0.5, np.nan), "next_state=nan"),
    (lambda: AdaMB().learner().play(Ambulance(fleet=2)), r"\(5, 2, 2\)"),
]


@pytest.mark.parametrize(("call", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_input_as_people_type_it():
    assert Oil(" Laplace", "10", np.float32(0.75), horizon=5.0) == Oil()
    assert AdaMB(np.float64(0.25), "One_Step") == AdaMB()
    assert Ambulance(fleet=2, start=np.array([0, 1])) == Ambulance(fleet=2, start=(0.0, 1.0))
    assert run(Oil(), AdaMB(), 1e1, np.arange(2)).returns.shape == (2, 10)


def test_specifications_are_immutable():
    with pytest.raises(AttributeError):
        Oil().lam = 3


@pytest.mark.parametrize("make", [Arrivals.from_samples, Arrivals.from_histogram])
def test_a_table_of_one_column_is_one_law_for_all_steps(make):
    column = [0.1, 0.2, 0.2, 0.7, 0.9]
    assert make(pd.DataFrame({"calls": column})) == make(pd.Series(column)) == make(column)


def test_a_table_of_counts_has_a_row_for_each_step():
    counts = [[1, 2, 3], [4, 0, 6]]
    assert Arrivals.from_histogram(pd.DataFrame(counts)) == Arrivals.from_histogram(counts)
