import numpy as np
import pytest
from scipy.sparse import csgraph

from pacrl_core import tabular
from pacrl_core.tabular import planning, solving
from tests.tabular import oracles

POLICY = np.zeros(300, int)


@pytest.mark.parametrize("guess", [-500.0, 500.0])
@pytest.mark.parametrize("tolerance", [1e-2, 1e-10])
def test_sweeps_stop_within_their_tolerance_and_soon(guess, tolerance):
    mdp = tabular.random_mdp(300, 1, gamma=0.99)
    model = planning.model_of(mdp, mdp.rewards)._replace(v=np.full(300, guess), tolerance=tolerance)
    assert solving.converge(model) < 150 * 1800  # without extrapolation it would take 2,000 sweeps
    assert np.abs(model.v - oracles.policy_value(mdp, POLICY)).max() <= 100 * tolerance


def test_reachability_matches_a_graph_library():
    mdp = tabular.random_mdp(300, 1, successors=1, seed=1)
    targets = np.arange(300) < 4
    paths = csgraph.shortest_path(mdp.transitions[:, 0])
    chain = oracles.chain_of(mdp, POLICY)
    found = chain.reaches(targets)
    assert 4 < found.sum() < 300
    assert np.array_equal(found, np.isfinite(paths[:, targets]).any(axis=1))
    for start in range(20):
        assert np.array_equal(chain.reachable(start), np.flatnonzero(np.isfinite(paths[start])))
