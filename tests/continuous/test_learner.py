"""The step-by-step learner, for every agent."""

import copy
import gc
import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from pacrl_core import memories
from pacrl_core.continuous import AdaQL, Oil, Policy, learner_for
from pacrl_core.continuous.gym import ProblemEnv
from tests.continuous.everyone import AGENTS, LINE, name
from tests.continuous.test_policies import DRIFT, LISTED_SHOP, SHOP, up_to


@pytest.mark.parametrize("agent", AGENTS, ids=name)
def test_judging_changes_nothing(agent):
    learner = learner_for(LINE, agent)
    learner.play(LINE, 10)
    before = [array.tobytes() for array in memories.arrays(learner.memory)]
    assert len(learner.play(LINE.replace(alpha=1.0), 50, learn=False)) == 250
    assert [array.tobytes() for array in memories.arrays(learner.memory)] == before


@pytest.mark.parametrize("agent", AGENTS, ids=name)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_goes_on_alike_and_apart(agent, clone):
    learner = learner_for(LINE, agent)
    learner.play(LINE, 20)
    learner.act(0, 0.5)
    twin = clone(learner)
    assert twin.act(1, 0.3) == learner.act(1, 0.3)
    pd.testing.assert_frame_equal(twin.play(LINE, 20), learner.play(LINE, 20))


@pytest.mark.parametrize("problem", [SHOP, LISTED_SHOP, DRIFT], ids=["floats", "listed", "arrays"])
def test_a_learner_for_a_problem_observes_in_its_units(problem):
    playing, watching = learner_for(problem, AdaQL()), learner_for(problem, AdaQL())
    steps = playing.play(problem, 100)
    points = (steps.filter(regex=f"^{name}").to_numpy() for name in ("state", "action", "next"))
    for step, reward, state, action, reached in zip(steps.step, steps.reward, *points, strict=True):
        watching.observe(step, state, action, reward, reached)
    pd.testing.assert_frame_equal(watching.leaves(), playing.leaves())


def test_a_learner_for_a_problem_acts_in_its_units():
    assert learner_for(SHOP, Policy(up_to)).act(0, 1.5) == 2.5
    assert repr(learner_for(LISTED_SHOP, Policy(up_to)).act(0, 1)) == "3"
    assert 5 <= learner_for(DRIFT, AdaQL()).act(0, (-0.5, 7))[1] <= 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda it: it.act(0, 21), r"state=21: it must be a number in \[0, 20\]"),
        (lambda it: it.act(0, np.ma.array([1.0], mask=True)), "state=masked"),
        (lambda it: it.observe(0, 1, 2, 0, 1), r"action=2: it must be one of \[0, 3, 4, 8\]"),
        (lambda it: it.observe(0, 1, 3, 13, 1), "reward=13"),
        (lambda it: it.observe(0, 1, 3, 0, 1, done=True), "never ends early"),
        (lambda it: it.play(LISTED_SHOP.replace(state_bounds=(0, 30))), r"\[0, 30\]"),
        (lambda it: it.play(LISTED_SHOP.replace(reward_range=(-20, 20))), "reward_range"),
        (lambda it: it.play(SHOP), "listed actions"),
    ],
)
def test_a_learner_refuses_other_units(call, message):
    with pytest.raises(ValueError, match=message):
        call(learner_for(LISTED_SHOP, AdaQL()))


def test_a_distant_end_of_a_range_hides_no_fault_at_the_other():
    wide = LINE.replace(state_bounds=(0, 1e9), action_bounds=(0, 1e9), reward_range=(-1e9, 1))
    learner, env = learner_for(wide, AdaQL()), ProblemEnv(wide)
    env.reset()
    for call, message in [
        (lambda: learner.observe(0, 1, 1, 1.5, 1), "reward=1.5"),
        (lambda: learner.observe(0, 1, -0.5, 1, 1), "action=-0.5"),
        (lambda: learner.act(0, -0.5), "state=-0.5"),
        (lambda: env.step(-0.5), "action=-0.5"),
        (lambda: learner_for(wide, Policy(lambda h, x: -0.5)).act(0, 1), "returned -0.5"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_stepping_leaks_nothing():
    learner, env = AdaQL().learner(), ProblemEnv(Oil("noise"))

    def play(episodes):
        for _ in range(episodes):
            env.reset()
            for step in range(5):
                env.step(learner.act(step, 0.5))
        # Python's free lists and its cache of attribute names are bounded, but fill at any pace.
        gc.collect()
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        # Other tests leave a Dask cluster running, whose threads allocate too.
        ours = tracemalloc.Filter(True, __file__, all_frames=True)
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([ours]).traces)

    env.reset()
    env.step(learner.act(0, 0.5))  # to compile
    tracemalloc.start(20)
    before, after = play(1500), play(1000)
    tracemalloc.stop()
    assert after - before < 20_000  # 4 bytes a step


def test_points_as_people_hold_them():
    learner = Policy(lambda h, x: x / 2).learner()
    held = [1, np.float32(1), [1.0], np.ones(1), np.ones(()), pd.Series([1.0], index=["x"])]
    assert [learner.act(np.int64(0), state) for state in held] == [0.5] * len(held)
