import pickle

import numpy as np
import pytest
from scipy import sparse

from pacrl_core import tabular

P = np.array([[[0.5, 0.5], [1, 0]], [[0, 1], [0.25, 0.75]]])
R = np.array([[0.1, 0.2], [0.3, 0.4]])


def test_dense_sparse_and_listed_input_give_one_mdp():
    dense = tabular.MDP(P, R, gamma=0.9)
    by_successor = R[:, :, None].repeat(2, axis=2)
    assert dense == tabular.MDP(P.tolist(), by_successor, gamma=0.9, start=[1, 0])
    for kind in sparse.csr_array, sparse.coo_matrix, sparse.csc_matrix:
        assert dense == tabular.MDP(kind(P.reshape(4, 2)), R, gamma=0.9)
        assert dense == tabular.MDP(kind(P.reshape(4, 2)), kind(by_successor.reshape(4, 2)), 0.9)
    assert np.array_equal(dense.transitions, P) and np.allclose(dense.rewards, R)
    assert len(dense.outcomes.successor) == 6


def test_every_part_of_the_content_is_in_the_fingerprint():
    mdp = tabular.MDP(P, R)
    changes = {"gamma": 0.5}, {"start": 1}, {"reward_range": (0, 2)}
    others = [tabular.MDP(P, R / 2), tabular.MDP(P[::-1], R), *(mdp.replace(**c) for c in changes)]
    assert len({mdp, *others}) == 6
    assert pickle.loads(pickle.dumps(mdp)) == mdp


def test_it_is_immutable_and_keeps_no_hold_on_its_input():
    rewards = R.copy()
    mdp = pickle.loads(pickle.dumps(tabular.MDP(P, rewards)))
    rewards[:] = 0
    assert np.allclose(mdp.rewards, R)
    with pytest.raises(AttributeError, match="immutable"):
        mdp.gamma = 0.1
    with pytest.raises(ValueError, match="read-only"):
        mdp.outcomes.successor[0] = 7


def test_float32_rounding_is_accepted_and_repaired():
    law = np.random.default_rng(0).dirichlet(np.ones(50), (50, 3)).astype(np.float32)
    mdp = tabular.MDP(law, np.full((50, 3), 0.1, np.float32), reward_range=(0, 0.1))
    assert np.allclose(mdp.transitions.sum(axis=2), 1, rtol=0, atol=1e-14)
    assert mdp.outcomes.reward.max() == 0.1


def test_bernoulli_rewards_are_the_ends_of_the_range_with_the_given_mean():
    mdp = tabular.MDP([[[1]]], [[0]], reward_range=(-1, 3), bernoulli=True)
    rewards = tabular.trace(mdp, tabular.RMax(1), 2000).reward
    assert set(rewards) == {-1, 3} and mdp.rewards[0, 0] == 0
    assert abs(rewards.mean()) < 4 * np.sqrt(3 / 2000)


def test_normalizing_rescales_the_values():
    mdp = tabular.MDP(P, R * 10 - 3, 0.9, start=1, reward_range=(-5, 5))
    unit = mdp.normalized()
    assert unit.reward_range == (0, 1) and unit.start.tolist() == [0, 1]
    assert np.allclose(tabular.solve(unit).v, (tabular.solve(mdp).v + 50) / 10)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": P * 0.999}, r"transitions\[0, 0\] sums to 0.999"),
        ({"transitions": P * np.nan}, "transitions holds NaN"),
        ({"transitions": P * [3, -1]}, "cannot be negative"),
        ({"transitions": P[:, :, :1]}, "transitions has shape"),
        ({"transitions": P[0]}, "transitions has shape"),
        ({"transitions": np.zeros((0, 1, 0))}, "transitions has shape"),
        ({"transitions": sparse.csr_array((3, 2))}, "transitions has shape"),
        ({"transitions": sparse.csr_array((4, 2))}, "sums to 0"),
        ({"transitions": [[[1], [1, 0]]]}, "rectangular"),
        ({"rewards": R.ravel()}, "rewards has shape"),
        ({"rewards": R + np.inf}, "rewards holds NaN or infinity"),
        ({"rewards": R * 1j}, "real numbers"),
        ({"rewards": R + 1}, "outside reward_range"),
        ({"rewards": -R}, "outside reward_range"),
        ({"reward_range": (1, 0)}, "reward_range"),
        ({"gamma": 1.1}, "gamma=1.1"),
        ({"gamma": 1 - 1e-12}, "at most"),
        ({"gamma": float("nan")}, "gamma=nan"),
        ({"start": 2}, "start names 2, not one of 0, 1"),
        ({"start": -1}, "start names -1"),
        ({"start": [0.5, 0.4]}, "start sums to 0.9"),
        ({"start": [1, 0, 0]}, "start has shape"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tabular.MDP(**{"transitions": P, "rewards": R} | changes)


@pytest.mark.parametrize("row", [(0, 0, 1, 1, 0), (0, 0.5, 1, 0, 0), (-1, 0, 1, 0, 0), (0, 0, 1)])
def test_bad_outcomes_are_refused(row):
    with pytest.raises(ValueError, match="outcomes"):
        tabular.MDP.from_outcomes((1, 1), [row])
