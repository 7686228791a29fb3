import numpy as np
import pytest

from pacrl_core import tabular

gymnasium = pytest.importorskip("gymnasium")
TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))


def test_cliff_walking_is_solved_by_its_shortest_path():
    mdp = tabular.from_gymnasium("CliffWalking-v1", gamma=0.9)
    assert mdp.reward_range == (-100, 0)
    # Thirteen steps to the goal, and a free one to start again.
    assert tabular.solve(mdp).v[36] == pytest.approx(-(1 - 0.9**13) / 0.1 / (1 - 0.9**14))
    report = tabular.audit(mdp, tabular.RMax(1), epsilon=0.01)
    assert report.status == "settled" and 0 < report.mistakes[0] == report.mistakes[1]
    restless = tabular.from_gymnasium("CliffWalking-v1", gamma=0.9, restart="same-step")
    assert tabular.solve(restless).v[36] == pytest.approx(-10)


@pytest.mark.parametrize("restart", ["next-step", "same-step"])
@pytest.mark.parametrize("name", ["FrozenLake-v1", TAXI])
def test_the_optimal_value_is_what_the_real_environment_pays(name, restart):
    env = gymnasium.make(name).unwrapped
    mdp = tabular.from_gymnasium(env, 0.95, restart)
    solution, returns = tabular.solve(mdp), np.zeros(150)
    for seed in range(150):
        (state, _), t = env.reset(seed=seed), 0
        while t < 130:
            state, reward, ended, *_ = env.step(solution.policy[state])
            returns[seed] += 0.95**t * reward
            t += 1 + (ended and restart == "next-step")
            state = env.reset()[0] if ended else state
    assert abs(returns.mean() - mdp.start @ solution.v) < 3.5 * returns.std() / np.sqrt(150)


@pytest.mark.parametrize(("name", "m", "epsilon"), [("FrozenLake-v1", 2000, 0.02), (TAXI, 1, 2)])
def test_an_imported_task_can_be_audited(name, m, epsilon):
    report = tabular.audit(tabular.from_gymnasium(name), tabular.RMax(m), epsilon, effort=0.02)
    assert report.status == "settled"
    assert 0 < report.wrong_actions <= report.mistakes[0] <= report.mistakes[1] < report.bound


def test_an_environment_without_a_table_is_refused():
    with pytest.raises(TypeError, match="must list its transitions"):
        tabular.from_gymnasium(gymnasium.make("Blackjack-v1"))
