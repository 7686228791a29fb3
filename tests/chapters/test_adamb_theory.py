import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pacrl_book import adamb_theory as theory
from pacrl_book import cells
from pacrl_core import continuous
from pacrl_core.continuous import AdaMB, AdaQL, Ambulance, AnalysedAdaMB, KernelUCBVI, Oil
from tests.continuous import oracles

chapter = cells.load("09", "plain-theory")
PROBLEM = Ambulance("uniform", 0.25, horizon=2, rewards="bernoulli")
SMALL = AnalysedAdaMB(scale=0.003)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def margins(run):
    return {name: found.min() for name, (found, _) in chapter.statements(run).items()}


def drawn(ax, label):
    [line] = [line for line in ax.lines if line.get_label() == label]
    return np.asarray(line.get_ydata(), float)


@pytest.mark.parametrize(
    "problem",
    [PROBLEM, Ambulance(rewards="bernoulli"), Oil("noise", 1, rewards="bernoulli")],
    ids=str,
)
def test_the_true_model_is_the_one_that_is_played(problem):
    steps = continuous.learner_for(problem, AdaQL(split=())).play(problem, 4000)
    x, a = steps["state"].to_numpy(), steps["action"].to_numpy()
    errors = [steps["reward"] - theory.mean_reward(problem, x, a)]
    errors += [
        (steps["next_state"] <= y) - theory.next_state_below(problem, x, a, y) for y in (0.2, 0.7)
    ]
    for error, weight in itertools.product(errors, (1, x, a)):
        assert abs(np.mean(error * weight)) < 4 * stats.sem(error * weight)


def test_a_box_includes_its_edges():
    table = np.arange(25).reshape(5, 5)
    assert theory.greatest(table, 0).tolist() == [[24]]
    assert theory.greatest(table, 1).tolist() == [[12, 14], [22, 24]]


@settings(max_examples=6, deadline=None)
@given(st.sampled_from([1, 0.05, 0.001]), st.integers(1, 250), st.integers(0, 99))
def test_a_runs_beliefs_are_the_plain_agents_after_every_play(scale, episodes, seed):
    problem = Oil("noise", 1, horizon=2, start="random", rewards="bernoulli")
    agent = AnalysedAdaMB(scale)
    run = theory.Run(problem, agent, episodes, seed)
    oracle = oracles.Analysed(2, 1, 1, episodes, problem.lipschitz, scale, agent.delta, 1)
    centres = (np.arange(run.v.shape[1]) + 0.5) / run.v.shape[1]
    for s in (
        continuous.learner_for(problem, agent, episodes, seed).play(problem, episodes).itertuples()
    ):
        leaf, partition = oracle.played(s.step, [s.state], [s.action]), oracle.agent.steps[s.step]
        before = leaf.q
        oracle.observe(s.step, [s.state], [s.action], s.reward, [s.next_state])
        assert run.fall[s.episode, s.step] == pytest.approx(before - leaf.q, abs=1e-9)
        assert run.diameter[s.episode, s.step] == leaf.states.side
        values = [partition.v[partition.cell([x])] for x in centres]
        np.testing.assert_allclose(run.v[1 - s.step, :, s.episode], values)


def test_the_gaps_add_up_to_the_regret():
    plain = continuous.run(PROBLEM, SMALL, 300, [3], regret=True)
    gaps = theory.Run(PROBLEM, SMALL, 300, seed=3).gap
    assert gaps.sum(axis=1).cumsum() == pytest.approx(plain.cumulative_regret[0])


def test_every_statement_holds_at_scale_one_and_fails_without_bonuses():
    agents = [AnalysedAdaMB(), AnalysedAdaMB(scale=1e-6)]
    rates = theory.violations(chapter.statements, [PROBLEM], agents, 200, 3)
    assert rates["failed"].tolist() == [0] * 5 + [1] * 5
    assert rates["vacuous"][:5].tolist() == [1] * 5
    assert rates["vacuous"][5:].max() < 0.5
    figure = theory.draw_violations(rates, dict.fromkeys(rates["statement"], 0.1), 3)
    assert [drawn(ax, PROBLEM.name).tolist() for ax in figure.axes] == [[0, 1]] * 5


def test_the_margins_after_one_episode_by_hand():
    problem = Oil("laplace", 0, horizon=2)  # it pays 1 - |x - a|, and moves to a
    found = margins(theory.Run(problem, AnalysedAdaMB(scale=0), 1, 0))
    # Each root has seen the reward 1 at (0.5, 0.5), where its corners pay 0 or lead to 0 and 1.
    assert found["reward"] == pytest.approx(-1)
    assert found["transition"] == pytest.approx(-0.5)
    assert found["Q̄ optimistic"] == pytest.approx(0)


def test_a_leaf_is_checked_at_its_birth():
    # The root splits at its only play. Its own RUCB, 0.1 (5.4 + 8), would cover any error.
    run = theory.Run(Oil("laplace", 0, horizon=1), AnalysedAdaMB(scale=0.1), 1, 0)
    least = chapter.statements(run)["reward"][0].min()
    assert least == pytest.approx(0.1 * (np.sqrt(8 * np.log(40)) + 4) - 1)


def test_the_terms_of_the_decomposition_by_hand():
    problem, agent = Oil("laplace", 0, horizon=2), AnalysedAdaMB(scale=1, lipschitz=(2, 1, 3))
    log = np.log(2 / 0.05)
    rucb, tucb = np.sqrt(8 * (log + np.log(2))) + 8, 3 * (11 + 4 * np.sqrt(log) + 1)
    terms = theory.running_totals(chapter.decomposition, problem, [agent], 1, 2)
    # Both roots start at the truth, and rise by just their bonuses.
    expected = [0, 4 * rucb, 2 * tucb, 6, -2 * rucb - tucb, 2 * rucb + tucb + 6]
    assert terms["total"].tolist() == pytest.approx(expected)
    [ax] = theory.draw_decomposition(terms, 2, 2).axes
    assert drawn(ax, "2 TUCB") == pytest.approx([2 * tucb])


@pytest.mark.parametrize("scale", [1, 0.3])
def test_an_optimistic_run_keeps_to_the_decomposition_in_every_episode(scale):
    # Moves are exact, so the lemma has no term of luck.
    run = theory.Run(Oil("laplace", 1, start="random"), AnalysedAdaMB(scale), 500, 0)
    assert min(margins(run).values()) > -1e-3
    terms = chapter.decomposition(run)
    assert np.all(terms["regret"].sum(axis=1) <= terms["sum"].sum(axis=1))


@pytest.mark.parametrize(("phi", "gamma"), [(1, 3), (5, 3), (7.3, 4)])
def test_old_samples_are_few(phi, gamma):
    for level, share in itertools.product(range(1, 8), (0, 1e-3, 0.05, 0.5, 1)):
        plays = np.floor(phi * 2.0 ** (gamma * np.arange(level + 1)))
        plays[-1] = np.floor(plays[-1] * share)
        assert plays @ 0.5 ** np.arange(level + 1) <= 3 * plays.sum() * 0.5**level
        assert np.sqrt(plays).sum() <= 2 * np.sqrt(plays.sum())


def test_the_practical_form_keeps_optimism_only_with_a_large_bonus():
    lost = theory.optimism_by_bonus([PROBLEM], [0.01, 50], 200, 3)
    assert lost["lost"].tolist() == [1, 0]
    leaves = theory.optimism(PROBLEM, AdaMB(), 50).query("step == 0")
    left, right, _ = theory.draw_optimism(leaves, "", lost, 3).axes
    assert left.collections[0].get_array().tolist() == leaves["margin"].tolist()
    assert drawn(right, PROBLEM.name).tolist() == [1, 0]


def test_partitions_keep_to_the_worst_case_and_inherited_counts_do_not():
    early = AnalysedAdaMB(split=lambda level: 4**level)
    sizes = theory.partition_sizes(PROBLEM, {"own": AnalysedAdaMB(), "early": early}, 300, 1, 12)
    assert (sizes["own"] <= sizes["true worst case"]).all()
    assert (sizes["early"] > sizes["true worst case"]).any()
    assert [theory.most_leaves_played(AdaQL(), plays) for plays in (252, 253)] == [64, 67]
    [ax] = theory.draw_sizes(sizes, 1).axes
    assert drawn(ax, "early").tolist() == sizes["early"].tolist()


@pytest.mark.parametrize(
    "problem", [Ambulance(fleet=2), Ambulance(reward_range=(0, 2)), Oil("sparse")], ids=str
)
def test_a_problem_whose_model_is_not_known_here_is_refused(problem):
    with pytest.raises(ValueError, match="oil or one ambulance"):
        theory.Run(problem, AnalysedAdaMB(), 10, 0)


def test_exponents_of_known_powers():
    runs = pd.DataFrame(
        itertools.product([100, 1000, 10**4, 10**5], range(3)), columns=["episodes", "seed"]
    )
    k, factor = runs["episodes"], 2.0 ** (runs["seed"] - 1)
    bent = np.maximum(k / 100, k**2 / 10**6)  # its slope goes from 1 to 2 in the last decade
    runs = runs.assign(regret=factor * k**0.7, stored_bytes=factor * k**0.9, work=bent)
    runs = runs.assign(problem="line", dimension=1, agent=theory.AS_PROVED)
    fits = theory.exponents(runs)
    assert fits["table"].tolist() == pytest.approx([0.8, 0.6, 1.2])
    assert fits["fitted"].tolist() == pytest.approx([0.7, 0.9, 1.5])
    assert fits.loc[2, ["earlier", "later"]].tolist() == pytest.approx([1, 2])
    axes = theory.draw_exponents(fits, 3).axes
    assert [ax.lines[1].get_xdata()[0] for ax in axes] == pytest.approx([-0.1, 0.3, 0.3])
    [ax] = theory.draw_growth(theory.curves(runs), fits, 3).axes
    assert np.diff(np.log10(drawn(ax, theory.AS_PROVED))) == pytest.approx([-0.3] * 3)
    assert np.diff(np.log10(drawn(ax, "the theorem's slope"))) == pytest.approx([-0.2] * 2)


def test_the_kernel_halves_its_widths_when_episodes_grow_32_times():
    assert theory.kernel_for(2000) == KernelUCBVI()
    finer = theory.kernel_for(64_000)
    assert (finer.bandwidth, finer.min_dist, finer.actions) == pytest.approx((0.025, 0.05, 20))


def test_each_k_has_a_run_of_its_own(monkeypatch):
    monkeypatch.setattr(theory, "_TUNING_EPISODES", 100)
    plan = dict.fromkeys([100, 1000, 10**4], continuous.NetQL())
    net = theory.by_length(Ambulance(horizon=1), plan, seeds=2).query("seed == 0")
    points = np.ceil(np.array(list(plan)) ** 0.25)  # on each axis, for the width K^(-1/4)
    assert net["stored_bytes"].tolist() == (8 * (2 * points**2 + points)).tolist()


def test_random_plays_regret_is_proportional_to_the_horizon():
    problems = [Ambulance("uniform", 0, horizon=horizon) for horizon in (1, 3, 9)]
    found = theory.by_horizon(continuous.sweep(problems, AdaQL(split=()), episodes=1200, seeds=4))
    assert found["regret"].tolist() == pytest.approx([100, 300, 900], rel=0.05)  # 1/3 - 1/4 a step
    assert found["exponent"][0] == pytest.approx(1, abs=0.03)
    [ax] = theory.draw_horizons(found, 4).axes
    assert drawn(ax, "at random").tolist() == found["regret"].tolist()


@pytest.mark.parametrize(("p", "z"), [(1, 1), (2, 1.5), (4, 1.75), (np.inf, 2)])
def test_the_zooming_dimension_of_a_ridge(p, z):
    centres = (np.arange(512) + 0.5) / 512
    gaps = abs(centres[:, None] - centres) ** p / p
    assert chapter.zooming_dimension([gaps, gaps]) == pytest.approx(z, abs=0.08)


def test_the_prediction_meets_the_worst_case_at_full_dimension():
    row = {"agent": "AdaQL", "z": 1.0} | {
        name + end: 0.4 for name in ("leaves", "regret") for end in ("", "_low", "_high")
    }
    leaves, regret = theory.draw_zooming(pd.DataFrame([row]), 2).axes
    assert drawn(leaves, "predicted by $z$")[[0, -1]] == pytest.approx([1 / 3, 1 / 2])
    assert drawn(regret, "predicted by $z$")[[0, -1]] == pytest.approx([2 / 3, 3 / 4])
    assert drawn(regret, "predicted by $d = 2$")[0] == 3 / 4


def test_a_perfect_ranking_has_correlation_one():
    problems = [Ambulance("uniform", alpha, horizon=1) for alpha in (0, 0.5, 1)]
    results = continuous.sweep(problems, AdaQL(), episodes=200, seeds=2)
    ranks = {result.problem.name: -result.totals()["regret"].mean() for result in results}
    assert theory.rank_correlations(ranks, results).loc["AdaQL", "regret"] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (lambda k: 1 + 4 * (k >= 5), "three leaves and not four"),
        (lambda k: 1 + 3 * (k >= 5) + 3 * (k >= 40), "none are inherited"),
    ],
)
def test_the_exercise_names_the_slip(answer, said, capsys):
    theory.check_most_leaves(answer)
    assert said in capsys.readouterr().out
