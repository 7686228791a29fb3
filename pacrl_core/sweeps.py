"""Many results side by side, in either setting, and the labels that tell them apart."""

import collections
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field

if TYPE_CHECKING:
    import pandas as pd

Item = TypeVar("Item")
AnyResult = TypeVar("AnyResult", bound=Any)

Several = Annotated[
    list[Item],
    Field(min_length=1),
    BeforeValidator(lambda given: given if np.iterable(given) else [given]),
]
"""A list, for which a single item may be given."""


class Sweep(Sequence[AnyResult], Generic[AnyResult]):
    """The results of several runs, in order. In a finite MDP, the "agent" is the learner.

    Attributes
    ----------
    labels
        For each result, what tables and plots call its problem and its agent. Different problems
        have different labels, and so do different agents on one problem.
    """

    def __init__(
        self, results: Iterable[AnyResult], labels: Sequence[tuple[str, str]] | None = None
    ) -> None:
        self._results = list(results)
        self.labels = list(labels or _pair_labels(self._results))

    def __getitem__(self, index: Any) -> Any:
        return self._results[index]

    def __iter__(self) -> Iterator[AnyResult]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return f"Sweep({len(self)} results)"

    def select(self, problem: Any = None, agent: Any = None) -> "Sweep[AnyResult]":
        """The results on a `problem`, of an `agent`, or both.

        Give each as itself, by the label that `summary` prints, or by its name, which stands for
        all of that name.
        """
        chosen = list(zip(self, self.labels, strict=True))
        for place, (role, wanted) in enumerate({"problem": problem, "agent": agent}.items()):
            if wanted is not None:
                exact = [(r, ls) for r, ls in chosen if wanted in (ls[place], getattr(r, role))]
                chosen = exact or [(r, ls) for r, ls in chosen if wanted == _name(getattr(r, role))]
        if not chosen:
            problems, agents = (list(dict.fromkeys(ls)) for ls in zip(*self.labels, strict=True))
            raise ValueError(
                f"problem={problem!r}, agent={agent!r}: there are the problems {problems} and the"
                f" agents {agents}"
            )
        return Sweep([result for result, _ in chosen], [pair for _, pair in chosen])

    def to_frame(self) -> "pd.DataFrame":
        """Every result's frame, under its `problem` and `agent`, with any `bonus` that is tuned."""
        import pandas as pd

        frames = [r.to_frame().assign(**row) for r, row in zip(self, self._rows(), strict=True)]
        return pd.concat(frames, ignore_index=True).drop(columns="learner", errors="ignore")

    def summary(self) -> "pd.DataFrame":
        """A row for each result, with the mean over seeds of each of its `totals()`.

        A total named x has its 95% interval in the columns `x_low` and `x_high`.
        """
        import pandas as pd

        from pacrl_core import intervals

        rows = self._rows()
        for result, row in zip(self, rows, strict=True):
            totals = result.totals()
            means = zip(*intervals.mean(np.column_stack(list(totals.values()))), strict=True)
            for name, mean in zip(totals, means, strict=True):
                row |= intervals.Interval(*mean).columns(name)
        return pd.DataFrame(rows)

    def _rows(self) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [{"problem": p, "agent": a} for p, a in self.labels]
        for result, row in zip(self, rows, strict=True):
            if hasattr(result.agent, "tuned_field"):
                row["bonus"] = getattr(result.agent, result.agent.tuned_field or "", np.nan)
        return rows


def labels(things: Sequence[Any], tuned: bool = True) -> list[str]:
    """A label for each problem, agent or learner, which no different one of them shares.

    It is the name, then the settings in which things of that name differ, and last a number if
    they still look alike. With `tuned=False`, the setting that tuning chooses is overlooked.
    """
    seen = collections.defaultdict(set)  # by name and field, how each value is shown
    settings = [_settings(thing, tuned) for thing in things]
    for thing, own in zip(things, settings, strict=True):
        for field, value in own.items():
            seen[_name(thing), field].add(reprlib.repr(value))
    alike: dict[str, list[Any]] = collections.defaultdict(list)
    numbered = []
    for thing, own in zip(things, settings, strict=True):
        name = _name(thing)
        telling = (field for field in own if len(seen[name, field]) > 1 and own[field] is not ...)
        text = ", ".join([name, *(f"{field} = {reprlib.repr(own[field])}" for field in telling)])
        content = (type(thing), own) if any(value is ... for value in own.values()) else thing
        if content not in alike[text]:
            alike[text].append(content)
        numbered.append((text, alike[text].index(content) + 1))
    return [f"{text} ({number})" if len(alike[text]) > 1 else text for text, number in numbered]


def _pair_labels(results: Sequence[Any]) -> list[tuple[str, str]]:
    """An agent tuned to each problem keeps one label, but its versions on one problem do not."""
    problems, agents = labels([r.problem for r in results]), [r.agent for r in results]
    families, versions = labels(agents, tuned=False), labels(agents)
    counts = collections.Counter(t[:2] for t in set(zip(problems, families, versions, strict=True)))
    swept = {family for (_, family), count in counts.items() if count > 1}
    names = [v if f in swept else f for f, v in zip(families, versions, strict=True)]
    return list(zip(problems, names, strict=True))


def _name(thing: Any) -> str:
    return thing.name or type(thing).__name__


def _settings(thing: Any, tuned: bool) -> dict[str, Any]:
    """A thing's settings, with `...` for one that is overlooked."""
    overlooked = None if tuned else getattr(thing, "tuned_field", None)
    return thing.settings() | ({overlooked: ...} if overlooked else {})
