"""Against the figures measured on the authors' code."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pacrl_core import continuous

REFERENCE = Path(__file__).parent / "reference"
AGENTS = {
    "adamb": continuous.AdaMB(),
    "adamb-full": continuous.AdaMB(update="full"),
    "adaql": continuous.AdaQL(),
    "netql": continuous.NetQL(),
    "netmb": continuous.NetMB(),
}


@pytest.mark.parametrize("agent", ["adamb", "adamb-full", "adaql"])
@pytest.mark.parametrize(("problem", "bonus"), [("ambulance", 0.25), ("oil", 0.5)])
def test_a_trace_replays_to_the_same_leaves(agent, problem, bonus):
    folder = REFERENCE / "traces" / f"{agent}-{problem}"
    learner = AGENTS[agent].replace(bonus=bonus).learner(horizon=5)
    for row in pd.read_csv(folder / "steps.csv").itertuples():
        if row.step == 0:
            learner.begin_episode()
        # The authors' greedy leaf is ours too, ties included.
        assert int(learner.act(row.step, row.state) * 2**row.level) == int(
            row.action * 2**row.level
        )
        learner.observe(row.step, row.state, row.action, row.reward, row.next_state)
    order = ["step", "state_centre", "action_centre"]
    expected = pd.read_csv(folder / "leaves.csv").sort_values(order, ignore_index=True)
    pd.testing.assert_frame_equal(learner.leaves(), expected, rtol=0, atol=1e-9)


MEANS = list(pd.read_csv(REFERENCE / "authors_means.csv").itertuples())


@pytest.mark.parametrize("row", MEANS, ids=lambda row: f"{row.kind}-{row.parameter}-{row.agent}")
def test_run_agrees_with_the_authors_means(row):
    make = continuous.Oil if row.problem == "oil" else continuous.Ambulance
    agent = AGENTS[row.agent].replace(bonus=row.bonus)
    result = continuous.run(make(row.kind, row.parameter, start=0.37), agent, 2000, seeds=100)
    ours = {
        "mean_return": result.returns.mean(axis=1),
        "last100": result.returns[:, -100:].mean(axis=1),
        "cells": result.cells[:, -1],
    }
    for name, values in ours.items():
        theirs = getattr(row, name)
        error = np.hypot(getattr(row, f"{name}_se"), values.std() / np.sqrt(len(values)))
        assert abs(values.mean() - theirs) <= 4 * error + 0.01 * theirs, name
