"""A reader's own problem: compiled, on a cluster, and through Gymnasium."""

import os
import signal
import threading

import numba
import numpy as np
import pytest

from pacrl_core import continuous
from pacrl_core.continuous import AdaMB, AdaQL, Ambulance, Oil, Problem, run


def oil_in_kilometres(h, x, a, rng):
    """Laplace oil on [-4, 4], paid in [-1, 1]. Powers of 2 keep the rescaling nearly exact."""
    return 2 * max(np.exp(-10 * abs(x - 2) / 8) - abs(x - a) / 8, 0) - 1, a


def battery(h, state, sale, rng):
    charge, price = state
    sold = min(max(sale, charge - 2), charge)
    return sold * price, (charge - sold, rng.uniform(1, 3))


def battery_problem():
    return Problem(battery, 4, [(0, 2), (1, 3)], (-1, 1), reward_range=(-3, 3), start=(0, 2))


def test_a_rescaled_copy_of_oil_runs_like_oil():
    own = Problem(oil_in_kilometres, 5, (-4, 4), (-4, 4), (-1, 1), start=0)
    ours, theirs = (run(problem, AdaMB(), 300, seeds=3) for problem in (Oil(), own))
    np.testing.assert_allclose(theirs.returns, 2 * ours.returns - 5, atol=1e-9)
    np.testing.assert_allclose(theirs.regret, 2 * ours.regret, atol=0.01)


@pytest.mark.parametrize(
    "agent",
    [
        AdaMB(update="full"),
        AdaQL(),
        continuous.NetQL(),
        continuous.NetMB(),
        continuous.KernelUCBVI(),
        continuous.AnalysedAdaMB(0.001, lipschitz=(1, 1, 1)),
    ],
    ids=lambda agent: agent.name,
)
def test_every_agent_learns_to_trade(agent):
    summary = continuous.compare(battery_problem(), agent, [0.01, 0.1], 5000, 5).summary()
    untrained = run(battery_problem(), AdaQL(), episodes=1, seeds=300)
    assert summary.late_return_low[0] > untrained.returns.mean() + 0.5


@pytest.mark.parametrize(
    "step",
    [
        lambda h, x, a, rng: (1, (0, 0.5)),
        lambda h, x, a, rng: (True, [0.0, 0.5]),
        numba.njit(lambda h, x, a, rng: (1.0, np.array([0, 0.5]) + 0 * x * a)),
    ],
)
def test_a_next_state_as_people_write_it(step):
    problem = Problem(step, 2, [(0, 1)] * 2, [(0, 1)] * 2)
    steps = continuous.learner_for(problem, AdaQL()).play(problem, 2)
    assert steps[["reward", "next_state_0", "next_state_1"]].values.tolist() == [[1, 0, 0.5]] * 4


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda h, x, a, rng: (np.nan, x), "the reward nan"),
        (
            lambda h, x, a, rng: (h, x),
            r"the reward 2.0, outside reward_range=\(0.0, 1.0\), at step 2",
        ),
        (lambda h, x, a, rng: (0, x + 2), "next state .* outside state_bounds"),
        (lambda h, x, a, rng: (0, np.nan), r"next state \[nan\]"),
        (lambda h, x, a, rng: (0, (x, x)), "2 numbers"),
    ],
)
def test_a_step_that_misbehaves(step, message):
    with pytest.raises(ValueError, match=message):
        run(Problem(step), AdaQL(), 10, seeds=2)


@pytest.mark.parametrize(
    "step",
    [lambda h, x, a, rng: (os.getpid(), x), lambda x, a: (0, x), lambda h, x, a, rng: x],
)
def test_a_step_that_cannot_be_compiled(step):
    with pytest.raises(TypeError, match=r"as (in )?step\(h, state, action, rng\)"):
        Problem(step)


def test_an_error_inside_a_step_reaches_the_reader():
    with pytest.raises(IndexError):
        run(Problem(lambda h, x, a, rng: (x[7], x), state_bounds=[(0, 1)]), AdaQL(), 1)


def test_a_sweep_follows_an_edit_to_the_step():
    def paying(reward):
        return Problem(lambda h, x, a, rng: (reward, x))

    paid = [
        continuous.sweep(paying(r), AdaQL(), episodes=3, seeds=1)[0].returns for r in (0.5, 1.0)
    ]
    assert [returns[0, 0] for returns in paid] == [2.5, 5]


def test_dask_gives_the_same_bits_though_a_worker_is_killed(dask_cluster, tmp_path, monkeypatch):
    from distributed import Client

    problems, agents = [battery_problem(), Ambulance()], [AdaMB(lambda n, level: 1 / n), AdaQL()]
    local = continuous.sweep(problems, agents, episodes=50_000, seeds=24)
    monkeypatch.setenv("PACRL_CACHE", str(tmp_path))
    with Client(dask_cluster, set_as_default=False) as client:
        victim, done, killed = next(iter(client.run(os.getpid).values())), threading.Event(), []

        def kill_after_the_first_result():
            while not killed and not done.wait(0.01):
                if stored := list(tmp_path.glob("*/continuous-*/*")):
                    os.kill(victim, signal.SIGKILL)
                    killed.append(len(stored))

        threading.Thread(target=kill_after_the_first_result).start()
        try:
            executor = client.get_executor()
            remote = continuous.sweep(
                problems, agents, episodes=50_000, seeds=24, executor=executor
            )
        finally:
            done.set()
        client.wait_for_workers(2, timeout=60)
    assert 0 < killed[0] < len(list(tmp_path.glob("*/continuous-*/*")))
    assert remote.to_frame().equals(local.to_frame())


def played(problem, episodes=1):
    return continuous.learner_for(problem, continuous.NetQL()).play(problem, episodes)


def test_nothing_is_earned_after_done_and_the_last_state_may_leave_the_box():
    problem = Problem(lambda h, x, a, rng: (1, x + 0.4, x + 0.4 > 1), start=0)
    assert problem.ends_early and not battery_problem().ends_early
    assert run(problem, AdaQL(), 3).returns.tolist() == [[3, 3, 3]]


@pytest.mark.parametrize("actions", [[2, 0, 1], range(3), np.arange(3, dtype=np.uint8), {0, 1, 2}])
def test_listed_integers_can_index(actions):
    problem = Problem(lambda h, x, a, rng: ((0.1, 0.9, 0.4)[a], x), 1, actions=actions, start=0)
    assert set(run(problem, continuous.KernelUCBVI(), 50).returns[0]) == {0.1, 0.9, 0.4}


def test_listed_tuples_come_as_arrays():
    problem = Problem(lambda h, x, a, rng: (a.sum(), x), 1, actions=[(0, 0.25), (0.5, 0.5)])
    assert set(run(problem, continuous.KernelUCBVI(), 50).returns[0]) == {0.25, 1}


def priced(h, x, a, rng, price, times=1, *, table=((0.0, 0.0), (0.0, 0.0))):
    return sum([price for _ in range(times)]) + table[1][0], x


def test_parameters_are_swept_without_compiling():
    problem = Problem(priced, 1, name="shop", parameters={"price": 0.1, "times": 2})
    others = [problem.replace(price=price) for price in (0.2, 0.3)]
    assert [played(each).reward[0] for each in others] == [0.4, 0.6]
    assert {each.dynamics().address for each in others} == {problem.dynamics().address}
    assert played(problem.replace(table=np.array([[0, 1], [0.5, 1]]))).reward[0] == 0.7
    assert len({problem, *others, problem.replace(price=0.1)}) == 3


def test_a_name_follows_the_step_unless_it_was_given():
    assert battery_problem().replace(step=lambda h, x, a, rng: (0, x)).name == "<lambda>"
    assert battery_problem().replace(name="market").replace(step=battery).name == "market"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prize": 1}, "prize is not a parameter of priced.*price, times, table"),
        ({"price": "dear"}, "only numbers"),
        ({"actions": ["buy", "sell"]}, "only numbers"),
        ({"actions": [0, 1, 1]}, "each action once"),
        ({"actions": 3}, r"as in \[0, 1, 2\]"),
        ({"actions": [0, 1], "action_bounds": (0, 1)}, "not both"),
    ],
)
def test_bad_actions_and_parameters(changes, message):
    with pytest.raises(ValueError, match=message):
        Problem(priced, parameters={"price": 0.1}).replace(**changes)


def test_a_step_that_changes_when_compiled_is_refused():
    with pytest.raises(ValueError, match="in Python, but"):
        Problem(lambda h, x, a, rng: (1.0 * (10 ** (h + 19) > 10**19 - 1.0), x))


def test_a_parameter_without_a_default_is_asked_for():
    with pytest.raises(ValueError, match="priced needs price"):
        Problem(priced)


def test_single_precision_may_round_past_an_end_but_a_wide_range_hides_nothing():
    tenth = Problem(lambda h, x, a, rng: (np.float32(0.1), np.float32(0.1)), 1, (0, 0.1), (0, 1))
    steps = played(tenth.replace(reward_range=(0, 0.1)))
    assert steps.reward[0] == steps.next_state[0] == 0.1
    with pytest.raises(ValueError, match=r"the reward 1\.5"):
        played(Problem(lambda h, x, a, rng: (1.5, x), reward_range=(-1e9, 1)))


@pytest.mark.parametrize("high", [49, 103, 187])
def test_a_whole_number_reaches_the_step_whole(high):
    counting = Problem(lambda h, x, a, rng: (int(x) == h, x + 1), high, (0, high), start=0)
    assert played(counting).reward.all()
