import numpy as np
import pytest
from hypothesis import given
from scipy import optimize, sparse

from pacrl_core import tabular
from tests.tabular import oracles
from tests.tabular.strategies import mdps


@given(mdps())
def test_it_finds_the_best_of_all_policies(mdp):
    solution, best = tabular.solve(mdp), oracles.optimal_value(mdp)
    close = {"atol": 1e-9 * max(map(abs, mdp.value_range)), "rtol": 0}
    assert np.allclose(solution.v, best, **close)
    assert np.allclose(solution.q, mdp.rewards + mdp.gamma * mdp.transitions @ best, **close)
    assert np.allclose(oracles.policy_value(mdp, solution.policy), best, **close)
    lazy = [0] * mdp.n_states
    assert np.allclose(tabular.policy_value(mdp, lazy), oracles.policy_value(mdp, lazy), **close)


def grid(side, gamma):
    """A slippery walk to the middle. By symmetry, many actions are tied."""
    moves, rows = [(1, 0), (0, 1), (-1, 0), (0, -1)], []
    for x, y, action in np.ndindex(side, side, 4):
        for turn, chance in (0, 0.8), (1, 0.1), (3, 0.1):
            to = np.clip(np.add((x, y), moves[(action + turn) % 4]), 0, side - 1)
            rows.append((x * side + y, action, chance, to @ (side, 1), x == y == side // 2))
    return tabular.MDP.from_outcomes((side**2, 4), rows, gamma)


def two_rooms(gamma):
    """Each half mixes fast, but they never meet."""
    halves = [tabular.random_mdp(150, 2, seed=seed) for seed in (0, 1)]
    law = sparse.block_diag(
        [sparse.csr_array(half.transitions.reshape(300, 150)) for half in halves]
    )
    rewards = np.r_[halves[0].rewards, -halves[1].rewards]
    return tabular.MDP(law, rewards, gamma, reward_range=(-1, 1))


LARGE = {
    "fast mixing": lambda: tabular.random_mdp(300, 3, gamma=0.999),
    "middling": lambda: tabular.random_mdp(100, 3, gamma=0.99),
    "deterministic": lambda: tabular.random_mdp(300, 3, successors=1, gamma=0.999),
    "river": lambda: tabular.river_swim(400, gamma=0.999).normalized(),
    "short river": lambda: tabular.river_swim(100, gamma=0.999).normalized(),
    "lock": lambda: tabular.combination_lock(400, gamma=0.999),
    "grid": lambda: grid(19, 0.999),
    "two rooms": lambda: two_rooms(0.999),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_models_match_a_linear_programme(name):
    mdp = LARGE[name]()
    own_state = np.eye(mdp.n_states).repeat(mdp.n_actions, axis=0)
    system = sparse.csr_array(mdp.gamma * mdp.transitions.reshape(own_state.shape) - own_state)
    best = optimize.linprog(
        np.ones(mdp.n_states), system, -mdp.rewards.ravel(), bounds=(None, None)
    )
    solution = tabular.solve(mdp)
    assert np.allclose(solution.v, best.x, rtol=0, atol=1e-4)
    assert np.allclose(solution.v, oracles.policy_value(mdp, solution.policy), rtol=0, atol=1e-8)
    for tolerance in 1e-6, 0.1:
        rough = tabular.solve(mdp, tolerance=tolerance)
        assert np.abs(rough.q - solution.q).max() <= tolerance


@pytest.mark.parametrize("n_states", [3, 300])
def test_ties_go_to_the_lowest_action_and_no_reward_is_worth_nothing(n_states):
    base = tabular.random_mdp(n_states, 1, gamma=0.999)
    law, rewards = base.transitions.repeat(3, axis=1), base.rewards * [0.5, 1, 1]
    assert (tabular.solve(tabular.MDP(law, rewards, 0.999)).policy == 1).all()
    assert not tabular.solve(tabular.MDP(law, 0 * rewards, 0.999)).q.any()


def test_the_frame_and_bad_arguments():
    mdp = tabular.river_swim()
    frame = tabular.solve(mdp).to_frame()
    assert len(frame) == 12 and frame[frame.chosen].action.tolist() == [1] * 6
    with pytest.raises(ValueError, match="tolerance=-1"):
        tabular.solve(mdp, tolerance=-1)
    with pytest.raises(ValueError, match="policy needs 6 actions"):
        tabular.policy_value(mdp, [2] * 6)
