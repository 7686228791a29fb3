"""The run loop, the learner and sweeps."""

import copy
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacrl_core import continuous
from pacrl_core.continuous import AdaMB, AdaQL, Ambulance, NetQL, Oil, run
from pacrl_core.continuous.gym import ProblemEnv
from pacrl_core.continuous.playing.loop import MEASURES, REGRETS
from pacrl_core.continuous.running import sweeps
from pacrl_core.continuous.running.tuning import least_regret
from tests.continuous.everyone import AGENTS, LINE, fleet


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_a_seed_fixes_its_run(agent):
    together, apart = (run(LINE, agent, 300, [7, 2, 5], n, regret=True) for n in (1, 3))
    pd.testing.assert_frame_equal(together.to_frame(), apart.to_frame(), check_exact=True)
    together, apart = (run(fleet(2), agent, 300, [7, 2, 5], n) for n in (1, 3))
    for name in MEASURES:
        assert np.array_equal(getattr(together, name), getattr(apart, name))


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_stepping_by_hand_repeats_run(agent):
    learner, env = continuous.learner_for(LINE, agent, 200, seed=4), ProblemEnv(LINE)
    env.np_random = learner.rng
    returns, cells = np.zeros(200), []
    for episode in range(200):
        learner.begin_episode()
        state, _ = env.reset()
        for step in range(5):
            action = learner.act(step, state)
            reached, reward, *_ = env.step(action)
            learner.observe(step, state, action, reward, reached)
            state, returns[episode] = reached, returns[episode] + reward
        cells.append(learner.cells)
    result = run(LINE, agent, 200, seeds=[4])
    assert returns.tolist() == result.returns[0].tolist()
    assert cells == result.cells[0].tolist()


def test_cells_count_the_leaves_as_the_tables_grow():
    learner = continuous.learner_for(fleet(2), AdaMB())
    learner.play(fleet(2), 3000)
    leaves = learner.leaves()
    assert learner.cells == len(leaves) > 1024
    volumes = (0.5 ** (4 * leaves.level)).groupby(leaves.step).sum()
    assert volumes.tolist() == [1] * 5


def test_stored_bytes_and_work_of_a_net():
    result = run(Oil(), NetQL(), 2000)
    assert result.stored_bytes[0, -1] == 8 * (2 * 500 + 50)
    assert np.all(np.diff(result.work[0]) >= 5)


def test_thinning_keeps_every_nth_episode_and_the_last():
    whole, thin = (run(Oil(), AdaMB(), 105, seeds=3, record_every=n) for n in (1, 20))
    assert thin.episodes.tolist() == [20, 40, 60, 80, 100, 105]
    for name in ("returns", "cells", "regret", "cumulative_regret"):
        assert np.array_equal(getattr(thin, name), getattr(whole, name)[:, thin.episodes - 1])
    np.testing.assert_allclose(whole.cumulative_regret, whole.regret.cumsum(axis=1))
    np.testing.assert_allclose(thin.totals()["late_return"], whole.returns[:, 100:].mean(axis=1))


def test_regret_is_absent_where_v_is_unknown():
    result = run(Ambulance(fleet=4), AdaQL(), 5)
    with pytest.warns(UserWarning, match="4 coordinates, and solve takes up to 3"):
        assert result.regret is None
    assert "regret" not in result.to_frame()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copied_learner_goes_on_alike(clone):
    learner = continuous.learner_for(Oil(), AdaMB(lambda visits, level: 1 / visits))
    learner.play(Oil(), 50)
    twin = clone(learner)
    pd.testing.assert_frame_equal(twin.play(Oil(), 50), learner.play(Oil(), 50))


def test_a_learner_with_its_own_bonus_goes_on_alike_in_another_process():
    learner = continuous.learner_for(Oil(), AdaMB(lambda visits, level: 1 / visits))
    learner.observe(0, 0.5, learner.act(0, 0.5), 0.3, 0.5)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        remote = pool.submit(learner.play, Oil(), 50).result()
    pd.testing.assert_frame_equal(remote, learner.play(Oil(), 50))


def test_a_process_pool_gives_the_same_results():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        remote = run(Oil(), AdaQL(), 50, seeds=3, executor=pool)
    assert np.array_equal(remote.returns, run(Oil(), AdaQL(), 50, seeds=3).returns)


def test_compare_tunes_on_other_seeds():
    bonuses, tuning = (0.01, 0.5, 5), range(100, 104)
    results = continuous.compare(
        [Oil(), Ambulance()], [AdaQL(), continuous.Median()], bonuses, 300, 5, tuning
    )
    for result in results.select(agent="AdaQL"):
        regrets = [run(result.problem, AdaQL(c), 300, tuning).regret.sum() for c in bonuses]
        assert result.agent == AdaQL(bonuses[np.argmin(regrets)])
        direct = run(result.problem, result.agent, 300, 5)
        assert np.array_equal(result.returns, direct.returns[:, result.episodes - 1])
    row = results.summary().iloc[0]
    regrets = results[0].cumulative_regret[:, -1]
    assert row.regret_high == pytest.approx(
        regrets.mean() + 2.7764 * regrets.std(ddof=1) / 5**0.5, 1e-4
    )


@given(st.lists(st.lists(st.integers(0, 9), min_size=4, max_size=4), min_size=1, max_size=8))
def test_dropping_versions_early_never_changes_the_winner(table):
    totals = list(map(sum, table))
    found = least_regret(lambda row, seeds: (row[seed] for seed in seeds), table, range(4))
    assert found == (min(totals), np.argmin(totals))


def test_a_long_tuning_is_shared_out_with_the_same_winner(monkeypatch):
    usual = continuous.tune(Ambulance(), [AdaQL(), NetQL()], episodes=100)
    monkeypatch.setattr(sweeps, "_STEPS_IN_A_HEAT", 30_000)
    assert continuous.tune(Ambulance(), [AdaQL(), NetQL()], episodes=100) == usual


def test_a_summary_tells_apart_what_shares_a_name():
    problems, agents = [Oil(peak=0.2), Oil(peak=0.4), Oil(lam=1)], [NetQL(), NetQL(width=0.5)]
    summary = continuous.sweep(problems, agents, [0.1, 1], episodes=5, seeds=2).summary()
    assert not summary.duplicated(["problem", "agent", "bonus"]).any()
    assert set(summary["problem"]) == {
        "laplace, λ = 10, peak = 0.2",
        "laplace, λ = 10, peak = 0.4",
        "laplace, λ = 1",
    }


def test_a_sweep_cut_into_jobs_equals_run():
    (result,) = continuous.sweep(Oil(), NetQL(), episodes=50_000, seeds=20)
    assert np.array_equal(
        result.returns, run(Oil(), NetQL(), 50_000, 20, record_every=1250).returns
    )


UNIT = st.sampled_from([0, 1]) | st.floats(0, 1)
COMMON = {"start": UNIT | st.just("random"), "horizon": st.integers(1, 7)}
PROBLEMS = (
    st.builds(Oil, st.sampled_from(["laplace", "quadratic"]), st.floats(0, 1e6), UNIT, **COMMON)
    | st.builds(Oil, st.sampled_from(["noise", "sparse"]), st.floats(0, 1e6), **COMMON)
    | st.builds(Ambulance, st.sampled_from(["beta", "shifting"]), UNIT, st.integers(1, 3), **COMMON)
)


def assert_finite_and_in_range(result, names):
    assert all(np.isfinite(getattr(result, name)).all() for name in names)
    assert np.all((result.returns >= 0) & (result.returns <= result.problem.horizon))
    assert np.all(np.diff(result.cells) >= 0)


@settings(max_examples=25)
@given(PROBLEMS, st.integers(1, 60), st.integers(1, 99))
def test_a_run_on_any_problem_is_finite_and_in_range(problem, episodes, every):
    result = run(problem, AdaQL(), episodes, seeds=2, record_every=every)
    assert_finite_and_in_range(result, MEASURES + REGRETS)


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
@settings(max_examples=6)
@given(st.builds(fleet, st.integers(1, 3), **COMMON), st.floats(0, 1e50), st.integers(1, 60))
def test_a_run_of_any_agent_is_finite_and_in_range(agent, problem, bonus, episodes):
    result = run(problem, agent.candidates([bonus])[0], episodes, seeds=2)
    assert_finite_and_in_range(result, MEASURES)
