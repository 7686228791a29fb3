"""Time one job on a peer library. This runs in the peers' own environment, without pacrl.

The job arrives as JSON on standard input, and the last line printed is the answer.
"""

import bisect
import json
import math
import random
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

HORIZON, ACTIONS = 5, 10


def least_seconds(make: Callable[[], Callable[[], Any]], repeats: int) -> tuple[float, Any]:
    """The least time of the calls that `make` prepares, after one to warm up; and an outcome."""
    times = []
    for _ in range(repeats + 1):
        call, began = make(), time.process_time()
        outcome = call()
        times.append(time.process_time() - began)
    return min(times[1:]), outcome


def rlberry_agent(agent: str, problem: str, bonus: float, episodes: int) -> dict:
    from rlberry import agents, spaces
    from rlberry.envs.interface import Model

    on_net = agent in {"OptQLAgent", "UCBVIAgent"}

    class Line(Model):
        """The problem as cheaply as Python allows, so that the time is the agent's."""

        def __init__(self) -> None:
            super().__init__()
            self.observation_space = (
                spaces.Discrete(10) if on_net else spaces.Box(0, 1, (1,), float)
            )
            self.action_space, self.reward_range = spaces.Discrete(ACTIONS), (0, 1)
            self.rewards: list[float] = []
            self.random = random.Random(0)

        def seen(self) -> Any:
            return min(int(self.x * 10 + 0.5), 9) if on_net else np.array([self.x])

        def reset(self, seed: Any = None, options: Any = None) -> tuple:
            self.x = 0.5
            return self.seen(), {}

        def step(self, action: int) -> tuple:
            x, a = self.x, int(action) / (ACTIONS if on_net else ACTIONS - 1)
            if problem == "oil":
                self.x, reward = a, max(math.exp(-10 * abs(x - 0.75)) - abs(x - a), 0)
            else:
                self.x = self.random.betavariate(5, 2)
                reward = 1 - 0.25 * abs(x - a) - 0.75 * abs(a - self.x)
            self.rewards.append(reward)
            return self.seen(), reward, False, False, {}

    options = {
        "UCBVIAgent": {"stage_dependent": True},
        "RSKernelUCBVIAgent": {"min_dist": 0.05, "max_repr": None},
    }.get(agent, {})

    def make() -> Callable[[], list[float]]:
        learner = getattr(agents, agent)(
            Line(), gamma=1.0, horizon=HORIZON, bonus_scale_factor=bonus, seeder=0, **options
        )
        learner.set_writer(None)
        return lambda: learner.fit(episodes) or learner.env.rewards

    seconds, rewards = least_seconds(make, 3)
    late = HORIZON * np.mean(rewards[-len(rewards) // 20 :])
    return {"seconds": seconds, "steps": len(rewards), "reward": late}


def simple_rl_agent(agent: str, mdp: dict, steps: int, options: dict) -> dict:
    from simple_rl import agents
    from simple_rl.mdp import State

    states, (cumulative, pays) = [State(s) for s in range(len(mdp["rewards"]))], sampler(mdp)

    def play() -> float:
        random.seed(0)
        learner = getattr(agents, agent)([0, 1], gamma=mdp["gamma"], **options)
        s, reward, total = 1, 0.0, 0.0
        for _ in range(steps):
            a = learner.act(states[s], reward)
            reached = bisect.bisect(cumulative[s][a], random.random())
            s, reward = reached, pays[s][a][reached]
            total += reward
        return total

    seconds, total = least_seconds(lambda: play, 2)
    return {"seconds": seconds, "steps": steps, "reward": total / steps}


def plain_rmax(mdp: dict, steps: int, m: int) -> dict:
    """R-max in a tight loop, with nothing in it but sampling and counting."""
    (cumulative, pays), gamma = sampler(mdp), mdp["gamma"]

    def plan(counts: np.ndarray) -> list[int]:
        known, v = counts.sum(axis=2) >= m, np.zeros(len(counts))
        for _ in range(300):
            q = np.where(known, (counts * (pays + gamma * v)).sum(axis=2) / m, 1 / (1 - gamma))
            v = q.max(axis=1)
        return q.argmax(axis=1).tolist()

    def play() -> float:
        counts, draw, place = np.zeros(np.shape(pays)), random.Random(0).random, bisect.bisect
        visits, policy, s, total = [[0, 0] for _ in pays], [0] * len(pays), 1, 0.0
        for _ in range(steps):
            a = policy[s]
            reached = place(cumulative[s][a], draw())
            total += pays[s][a][reached]
            if visits[s][a] < m:
                visits[s][a] += 1
                counts[s, a, reached] += 1
                if visits[s][a] == m:
                    policy = plan(counts)
            s = reached
        return total

    seconds, total = least_seconds(lambda: play, 2)
    return {"seconds": seconds, "steps": steps, "reward": total / steps}


def sampler(mdp: dict) -> tuple[list, list]:
    return np.cumsum(mdp["transitions"], axis=2)[:, :, :-1].tolist(), mdp["rewards"]


def solvers(successors: list, chances: list, rewards: list, gamma: float, error: float) -> dict:
    """The seconds and values of each method of QuantEcon and mdpsolver, on a built model."""
    import mdpsolver
    import quantecon
    from scipy import sparse

    n_states, n_actions, width = np.shape(successors)
    rows = np.arange(0, np.size(successors) + 1, width)
    matrix = sparse.csr_matrix((np.ravel(chances), np.ravel(successors), rows))
    pairs = np.indices((n_states, n_actions)).reshape(2, -1)
    model = quantecon.markov.DiscreteDP(np.ravel(rewards), matrix, gamma, *pairs)

    def by_quantecon(k: int) -> Callable[[], Any]:
        return lambda: model.solve("mpi", epsilon=error, k=k).v

    def by_mdpsolver(method: str, sweeps: int) -> Callable[[], Any]:
        fresh = mdpsolver.model()  # a used one would start from its answer
        fresh.mdp(gamma, rewards, tranMatProbs=chances, tranMatColumns=successors)
        options = {"parIterLim": sweeps, "makeFinalCheck": False, "parallel": False}
        return lambda: fresh.solve(method, error, **options) or fresh.getValueVector()

    methods = {f"QuantEcon mpi, k = {k}": lambda k=k: by_quantecon(k) for k in (5, 20)}
    for method, k in (("mpi", 5), ("mpi", 100), ("pi", 100), ("vi", 100)):
        name = f"mdpsolver {method}" + f", k = {k}" * (method == "mpi")
        methods[name] = lambda method=method, k=k: by_mdpsolver(method, k)
    timed = {name: least_seconds(make, 20) for name, make in methods.items()}
    return {name: {"seconds": seconds, "v": list(v)} for name, (seconds, v) in timed.items()}


if __name__ == "__main__":
    job = json.load(sys.stdin)
    print("\n" + json.dumps(globals()[job.pop("function")](**job)))
