"""Plain rules, trained policies, and their file."""

import functools
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacrl_core import continuous
from pacrl_core.continuous import (
    AdaMB,
    AdaQL,
    Ambulance,
    NetQL,
    Oil,
    Policy,
    Problem,
    learner_for,
    load_policy,
    run,
    train,
)
from tests.continuous.everyone import AGENTS, LEARNERS, LINE, name

SAMPLE = Path(__file__).with_name("reference") / "policy-version-1.npz"


def shop(h, stock, order, rng):
    sold = min(stock + order, 4.0)
    return 3 * sold - order, min(stock + order - sold, 20.0)


def drift(h, state, push, rng):
    return -abs(state[0] - push[0]), (rng.uniform(-1, 1), 10 * rng.random())


SHOP = Problem(shop, 3, (0, 20), (0, 10), (-10, 12), start=1)
LISTED_SHOP = SHOP.replace(actions=[0, 3, 4, 8])
DRIFT = Problem(drift, 2, [(-1, 1), (0, 10)], [(-1, 1), (5, 6)], (-2, 0))
CHANCE = Policy(lambda h, x, rng: rng.random())


def up_to(h, stock, level=4):
    return max(level - stock, 0)


@pytest.mark.parametrize("problem", [SHOP, LISTED_SHOP])
def test_a_rule_speaks_in_the_problems_units(problem):
    steps = learner_for(problem, Policy(up_to)).play(problem)
    assert steps[["state", "action", "reward"]].values.tolist() == [[1, 3, 9], [0, 4, 8], [0, 4, 8]]


def test_rules_are_compared_beside_the_learners():
    rules = [Policy(up_to), Policy(functools.partial(up_to, level=2), "lean")]
    summary = continuous.compare(SHOP, [*rules, AdaQL()], [0.1, 1], 20, seeds=2).summary()
    assert summary.agent.tolist() == ["up_to", "lean", "AdaQL"]
    assert summary.mean_return[:2].tolist() == [25, 13]


def test_a_rule_is_the_built_in_one_that_it_copies():
    problem = Ambulance(fleet=2)
    own, built_in = (
        run(problem, a, 20, 2) for a in (Policy(lambda h, x: x), continuous.NeverMove())
    )
    np.testing.assert_allclose(own.regret, built_in.regret, atol=1e-12)


def test_a_random_rule_draws_from_the_seed():
    rule = Policy(lambda h, x, rng: (rng.uniform(-1, 1), 5))
    assert run(DRIFT, rule, 20_000).returns.mean() == pytest.approx(-4 / 3, abs=0.02)
    with pytest.raises(ValueError, match="is random"):
        train(DRIFT, rule)


@pytest.mark.parametrize(
    ("problem", "rule", "message"),
    [
        (SHOP, lambda h, x: 6.0 * h, r"returned 12.0 at step 2 .* in \[0, 10\]"),
        (SHOP, lambda h, x: np.nan, "returned nan"),
        (SHOP, lambda h, x: (1, 2), "returned 2 numbers"),
        (LISTED_SHOP, lambda h, x: 1, r"one of \[0, 3, 4, 8\]"),
        (SHOP, lambda x: 1, "must take 2 arguments"),
        (SHOP, lambda h, x: (h + 2) ** 70 / 4.0**70, "in Python, but"),
        (SHOP, lambda h, x: np.random.rand(), "no seed"),  # noqa: NPY002
    ],
)
def test_a_rule_that_misbehaves(problem, rule, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(problem, Policy(rule), 2)


@pytest.mark.parametrize("rule", [lambda h, x: 1 if x < 4 else None, lambda h, x: "order"])
def test_a_rule_must_always_return_numbers(rule):
    with pytest.raises(TypeError, match="must return an action"):
        run(SHOP, Policy(rule))


@pytest.mark.parametrize("agent", AGENTS[:-1], ids=name)
def test_every_agent_can_be_trained_saved_and_loaded(agent, tmp_path):
    problem, states = LINE.replace(horizon=2), np.linspace(0, 1, 101)
    policy = train(problem, agent, 200, seed=3)
    policy.save(tmp_path / "policy.npz")
    loaded = load_policy(tmp_path / "policy.npz")
    assert (
        loaded == policy == train(problem, agent, 200, seed=3) == pickle.loads(pickle.dumps(policy))
    )
    assert loaded(1, states).tolist() == [policy(1, state) for state in states]
    steps = learner_for(problem, loaded).play(problem, 20)
    np.testing.assert_allclose(steps.action, list(map(policy, steps.step, steps.state)))


@pytest.mark.parametrize("agent", LEARNERS, ids=name)
def test_every_trained_policy_is_far_better_than_chance(agent):
    problem = LINE.replace(alpha=0.0, horizon=2)
    chance = run(problem, CHANCE, 2000).regret.mean()
    policy = train(problem, agent.candidates([0.5])[0], 5000)
    assert run(problem, policy, 2000).regret.mean() < chance / 4


@pytest.mark.parametrize("agent", [AdaQL(), AdaMB(update="full")], ids=name)
def test_a_trained_partition_takes_the_centre_of_its_best_leaf(agent):
    learner, policy = learner_for(DRIFT, agent, 700, seed=1), train(DRIFT, agent, 700, seed=1)
    learner.play(DRIFT, 700)
    learner.begin_episode()
    leaves = learner.leaves().query("step == 1")
    centres, half_sides = leaves.filter(like="state").to_numpy(), 0.5 ** (leaves.level + 1)
    for point in np.random.default_rng(0).random((200, 2)):
        above = leaves[abs(centres - point).max(axis=1) < half_sides]
        best = above[above.q == above.q.max()].filter(like="action").to_numpy() * [2, 1] + [-1, 5]
        assert policy(1, point * [2, 10] + [-1, 0]).tolist() in best.tolist()


@settings(max_examples=25)
@given(st.sampled_from([0.1, 0.05, 1 / 3]) | st.floats(0.02, 1))
def test_a_trained_net_agrees_with_its_learner_even_on_the_borders(width):
    problem = Problem(scatter, 1, (0, 20))
    learner, policy = learner_for(problem, NetQL(0, width)), train(problem, NetQL(0, width), 6000)
    learner.play(problem, 6000)
    for state in np.arange(0, 20.5, 0.5):
        assert policy(0, state) == learner.act(0, state)


def scatter(h, x, a, rng):
    return rng.random(), x


def test_an_agent_with_no_grid_is_read_finely():
    rule = Policy(lambda h, x: (np.sin(x[0] + x[1] / 10), 5 + h))
    policy = train(DRIFT, rule, 1)
    states = np.random.default_rng(0).uniform((-1, 0), (1, 10), (500, 2))
    np.testing.assert_allclose(policy(1, states), [rule(1, x) for x in states], atol=0.025)
    assert run(SHOP, train(SHOP, Policy(up_to), 1), 1).returns == 25


def test_an_action_comes_as_the_step_takes_it():
    assert type(train(LISTED_SHOP, AdaQL(), 10)(0, 1)) is int
    assert type(train(SHOP, AdaQL(), 10)(0, 1)) is float
    assert train(SHOP, AdaQL(), 10)(0, np.ones((4, 3))).shape == (4, 3)
    assert train(DRIFT, AdaQL(), 10)(0, np.ones((4, 3, 2))).shape == (4, 3, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda policy: policy(3, 1), "steps run from 0 to 2"),
        (lambda policy: policy(0, [1, 21]), r"state=21.0: it must be a number in \[0, 20\]"),
        (lambda policy: policy(0, np.nan), "state=nan"),
        (lambda policy: policy(0, "full"), "numbers"),
        (lambda policy: run(Oil(), policy), "is for 3 steps"),
        (lambda policy: run(LISTED_SHOP, policy), "must be one of"),
    ],
)
def test_a_trained_policy_refuses_what_it_is_not_for(call, message):
    with pytest.raises(ValueError, match=message):
        call(train(SHOP, AdaQL(), 10))


def test_the_first_version_of_the_file_still_opens():
    """The sample is never to be rewritten: files that readers have kept are like it."""
    policy = load_policy(SAMPLE)
    assert (policy.name, policy.horizon) == ("AdaQL, trained", 2)
    assert policy.state_box.tolist() == [[-1, 1], [0, 10]]
    assert policy(0, [(-0.9, 1), (0.1, 9), (0.8, 5)]).tolist() == [
        [-0.875, 5.5625],
        [0.75, 5.625],
        [0.75, 5.875],
    ]
    assert policy(1, (0.4, 2.5)).tolist() == [0.125, 5.5625]


def rewritten(folder, **changes):
    with np.load(SAMPLE, allow_pickle=False) as archive:
        np.savez(folder / "policy.npz", **dict(archive) | changes)
    return folder / "policy.npz"


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with pytest.raises(ValueError, match=r"version 2, from a newer pacrl.*upgrade"):
        load_policy(rewritten(tmp_path, version=2, axes="something new"))


@pytest.mark.parametrize(
    "changes",
    [
        {"format": "other"},
        {"horizon": 3},
        {"actions": [[0.0, 5.0]]},
        {"actions": np.array([print], object)},
        {"state_bounds": [0.0, 1.0]},
        {"horizon": 1, "axes": [-1, 0, -1], "thresholds": [0.5], "actions": [0, 1]},
    ],
    ids=str,
)
def test_arrays_that_make_no_policy_are_refused(tmp_path, changes):
    with pytest.raises(ValueError, match="damaged, or is not a saved policy"):
        load_policy(rewritten(tmp_path, **changes))


def test_no_damage_to_a_file_gives_another_policy(tmp_path):
    content, policy, file = SAMPLE.read_bytes(), load_policy(SAMPLE), tmp_path / "policy.npz"
    refused = 0
    for place in range(0, len(content), 11):
        flipped = content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :]
        for damaged in content[:place], flipped:
            file.write_bytes(damaged)
            try:
                assert load_policy(file) == policy
            except ValueError as error:
                refused += "damaged" in str(error)
    assert refused > len(content) / 11


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"PK")
        raise OSError("No space left on device")

    policy, file = load_policy(SAMPLE), tmp_path / "kept"
    policy.save(file)
    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        train(SHOP, AdaQL(), 10).save(file)
    assert list(tmp_path.iterdir()) == [file]
    assert load_policy(file) == policy
