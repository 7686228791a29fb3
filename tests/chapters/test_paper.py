import subprocess
import sys
import types

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from pacrl_book import ambulance, oil
from pacrl_book import paper_plots as figures
from pacrl_core import continuous
from pacrl_core.experiments import paper, partitions
from pacrl_core.plots import comparison, partition

PROBLEM = continuous.Oil("laplace", 1)


@pytest.fixture(scope="module")
def results():
    return continuous.sweep(PROBLEM, paper.PLOTTED, episodes=200, seeds=4)


def test_standings_by_hand():
    summary = pd.DataFrame(
        [("p", "a", 2, 10), ("p", "b", 8, 10), ("q", "a", 4, 10), ("q", "b", 4.5, 40)],
        columns=["problem", "agent", "regret", "cells"],
    ).eval("regret_low = regret - 1\nregret_high = regret + 1")
    standings = figures.standings(summary, against="a")
    assert standings.loc["a"].tolist() == [1, 1, 2, 1]
    assert standings.loc["b"].tolist() == pytest.approx([4.5**0.5, 2, 0, 0])


def test_snapshots_follow_the_run_with_that_seed():
    agent = continuous.AdaMB()
    steps = [partitions.snapshots(PROBLEM, agent, [50, 3, 200], h, seed=2) for h in range(5)]
    cells = continuous.run(PROBLEM, agent, 200, seeds=[2]).cells[0]
    assert pd.concat(steps).groupby("episode").size().tolist() == cells[[2, 49, 199]].tolist()


def test_q_is_drawn_with_actions_upwards():
    q = partitions.optimal_q(PROBLEM, step=0, pixels=10)
    assert set(q.argmax(axis=0)) == {7}  # from every state, go to 0.75


def test_a_reward_curve_averages_the_episodes_between_records(results):
    drawn = comparison.curves(plt.subplots()[1], results[:1])
    returns = continuous.run(PROBLEM, results[0].agent, 200, 4).returns
    np.testing.assert_allclose(drawn["estimate"], returns.reshape(4, 40, 5).mean(axis=(0, 2)))
    plt.close("all")


def test_the_panels_draw_leaves_that_tile_the_square(results):
    leaves = figures.partitions(results, step=1)
    figure, _ = figures.four_panels(results, 4.5, leaves, partitions.optimal_q(PROBLEM, 1, 8))
    boxes = [path.get_extents() for path in figure.axes[2].collections[0].get_paths()]
    assert sum(box.width * box.height for box in boxes) == 1
    with pytest.raises(ValueError, match="one step"):
        partition.outlines(figure.axes[2], continuous.AdaMB().learner().leaves())
    plt.close("all")


def test_the_study_covers_every_combination(tmp_path):
    command = [sys.executable, "-m", "pacrl_book.study", "--output", tmp_path / "s.csv"]
    subprocess.run([*command, "--seeds", "2", "--episodes", "1e1"], check=True)
    study = pd.read_csv(tmp_path / "s.csv")
    assert len(study.drop_duplicates(["problem", "agent", "bonus"])) == len(study) == 21 * 6 * 11
    refused = subprocess.run([*command, "--seeds", "0"], capture_output=True, text=True)
    assert "seeds=0" in refused.stderr


def test_the_overview_ranks_agents_by_their_geometric_mean_ratio():
    regrets = pd.DataFrame({"slow": [8, 40], "AdaQL": [4, 5], "rule": [0, 1]}, ["p", "q"])
    [ax] = figures.overview(regrets, against="AdaQL", scale="linear").axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["rule", "AdaQL", "slow"]
    dots, mean = ax.lines[4:6]
    assert (list(dots.get_xdata()), mean.get_xdata()[0]) == ([2, 8], pytest.approx(4))
    plt.close("all")


def test_winners_and_rules_are_counted():
    rows = {"Ada-MB full": [5, 5], "AdaQL": [4, 9], "Never move": [0, 6], "Median": [7, 8]}
    summary = pd.DataFrame(rows, pd.Index(["p", "q"], name="problem"))
    summary = summary.reset_index().melt("problem", var_name="agent", value_name="regret")
    assert figures.winners(summary).to_numpy().tolist() == [
        ["Never move", 0, 5],
        ["Ada-MB full", 5, 5],
    ]
    assert ambulance.with_better_rule(summary)[ambulance.BETTER_RULE].tolist() == [0, 6]
    said = ambulance.rules_against_learners(summary)
    assert "in 1 of these 2" in said
    assert said.endswith("every learner in 1.")


def greedy(move, points):
    x, total = 0.5, 0
    for _ in range(5):
        reward, x = max(move(x, a) for a in points)
        total += reward
    return total


@pytest.mark.parametrize(
    ("check", "answer", "said"),
    [
        (oil.check_best_on_net, greedy, "look ahead"),
        (oil.check_best_on_net, lambda move, points: 5 * move(*points[:1] * 2)[0], "start at 0.5"),
        (ambulance.check_best_place, lambda x, alpha, calls: calls.mean(), "squared"),
        (ambulance.check_best_place, lambda x, alpha, calls: np.median(calls), "cost of moving"),
    ],
)
def test_the_exercises_name_the_slip(check, answer, said, capsys):
    check(answer)
    assert said in capsys.readouterr().out


@pytest.mark.parametrize("actions", [{"action_bounds": (-4, 4)}, {"actions": [-3, -1, 1, 3]}])
def test_a_readers_problem_is_read_in_its_own_units(actions, monkeypatch):
    def step(h, x, a, rng):
        return x + a, x

    exact = types.SimpleNamespace(q=lambda h, x, a: x + a, v=lambda h, x: x + 4)
    monkeypatch.setattr(continuous, "solve", lambda problem: exact)
    problem = continuous.Problem(step, 1, (10, 18), reward_range=(0, 30), start=12, **actions)
    expected = np.add.outer([-3, -1, 1, 3], [11, 13, 15, 17])
    np.testing.assert_allclose(partitions.optimal_q(problem, 0, pixels=4), expected, atol=1e-6)
