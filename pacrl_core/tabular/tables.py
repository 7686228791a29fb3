"""Tables by name: a reader's as arrays, and ours for a reader. Files are pandas' job."""

import re
import reprlib
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence
from html import escape
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from pacrl_core.checks import check

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS, SHOWN_COLUMNS = 12, 6
"""The most states and actions that a notebook displays."""

SHOWN: dict[str, Any] = {"max_rows": SHOWN_ROWS, "index": False, "float_format": "{:.4g}".format}
"""How pandas is to write a table for display."""

_ENDINGS = "terminated", "terminal", "done"  # the first that a table has says where episodes end
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Table:
    """Some columns of a table, found by name in any order, spacing and letter case.

    Other columns and wholly empty rows are ignored. Messages name a row by its label in the index.

    Parameters
    ----------
    frame
        A pandas DataFrame, or what makes one: a dictionary of columns, or a list of dictionaries.
    title
        What messages call the table.
    columns
        The columns that it must have, with a value in every row.

    Attributes
    ----------
    ending
        The column that says whether a row ends its episode, or None.
    """

    def __init__(self, frame: Any, title: str, columns: Sequence[str]) -> None:
        import pandas as pd

        needs = f"the columns {', '.join(columns)}"
        try:
            frame = pd.DataFrame(frame)
        except (TypeError, ValueError):
            raise TypeError(
                f"{title} must be a DataFrame with {needs}: read a file with pandas.read_csv"
            ) from None
        if {*map(_plain, frame.index.names)} & ({*columns} - {*map(_plain, frame.columns)}):
            frame = frame.reset_index(allow_duplicates=True)
        headers = [_plain(each) for each in frame.columns]
        self.title, self.ending = title, next((each for each in _ENDINGS if each in headers), None)
        columns = [*columns, self.ending] if self.ending else columns
        for column in columns:
            if (count := headers.count(column)) != 1:
                unread = "" if {*columns} & {*headers} else ". Check read_csv's sep and skiprows"
                raise ValueError(
                    f"{title} has {count or 'no'} column{'s' * (count > 1)} named {column!r}: it"
                    f" needs {needs}, and has {abridged(frame.columns)}{unread}"
                )
        self.frame = frame.set_axis(headers, axis=1)[columns].dropna(how="all")
        if self.frame.empty:
            raise ValueError(f"{title} has no rows")

    def numbers(self, column: str, low: float = -np.inf, high: float = np.inf) -> np.ndarray:
        """The column as floats from `low` to `high`, which may be infinite."""
        import pandas as pd

        cells = self.frame[column]
        self.refuse(column, cells.isna().to_numpy(), "fill it in, or drop the row")
        if cells.dtype.kind not in "biuf":
            cells = pd.to_numeric(
                cells.astype(str).str.strip().str.replace("\N{MINUS SIGN}", "-"), errors="coerce"
            )
        values = cells.to_numpy(float, na_value=np.nan)
        advice = "it must be a plain number, such as 0.25 (see read_csv's decimal and thousands)"
        self.refuse(column, np.isnan(values), advice)
        self.refuse(column, outside(values, low, high), f"it must be from {low:g} to {high:g}")
        return values.clip(low, high)

    def names(self, *columns: str) -> tuple[tuple[Hashable, ...], list[np.ndarray]]:
        """The sorted names that these columns hold, and for each column its cells' places."""
        factors = [_hashable(self.frame[column]).factorize() for column in columns]
        found = spelt(self.title, [name for _, distinct in factors for name in distinct])
        names = ordered(set(found) - {""})
        place, places = {name: index for index, name in enumerate(names)}, []
        advice = "fill it in, or drop the row. To keep a name such as NA, use keep_default_na=False"
        for column, (codes, distinct) in zip(columns, factors, strict=True):
            own, found = found[: len(distinct)], found[len(distinct) :]
            # pandas gives a missing cell the code -1, which picks the -1 at the end.
            places.append(np.array([*(place.get(name, -1) for name in own), -1])[codes])
            self.refuse(column, places[-1] < 0, advice)
        for one, other in _twins(names):
            for column, codes in zip(columns, places, strict=True):
                advice = f"{one!r} is there too. Spell them alike, or further apart if they differ"
                self.refuse(column, codes == place[other], advice)
        return names, places

    def endings(self) -> np.ndarray:
        """Whether each row ends its episode."""
        if not self.ending:
            return np.zeros(len(self.frame), bool)
        codes, words = self.frame[self.ending].factorize(use_na_sentinel=False)
        truth = np.array([_TRUTHS.get(str(_name(word, True)).lower(), -1) for word in words])[codes]
        self.refuse(self.ending, truth < 0, "it must be true or false")
        return truth == 1

    def refuse(self, column: str, bad: np.ndarray, advice: str) -> None:
        """Name the first of the `bad` rows, if there is one."""
        if bad.any():
            cells = self.frame[column][bad]
            cell = "missing" if cells.isna().iloc[0] else reprlib.repr(cells.tolist()[0])
            others = f" (one of {len(cells):,} such rows)" * (len(cells) > 1)
            raise ValueError(
                f"{self.title}, row {cells.index[0]}: {column} is {cell}{others}: {advice}"
            )


def spelt(title: str, given: Any) -> list[Hashable]:
    """One name, several or None, as a list of names in their standard spelling.

    Spaces round a name do not count. 2.0 is 2, and so is "2" where other names are numbers.
    """
    listed = [given] if np.isscalar(given) else [] if given is None else given
    names = check(title, listed, list[Hashable])
    numeric = any(isinstance(name, Real) for name in names)
    return [_name(name, numeric) for name in names]


def ordered(names: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """The distinct names, sorted."""
    return tuple(sorted(set(names), key=_sort_key))


def outside(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Which values lie beyond `low` or `high` by more than that end's own rounding in float32."""
    span = high - low
    below, above = (min(2e-7 * abs(end), 1e-6 * span) + 1e-12 * min(span, 1) for end in (low, high))
    return (values < low - below) | (values > high + above)


def abridged(names: Any, most: int = 8) -> str:
    """The first few of `names`, for a message."""
    shown = [reprlib.repr(name) for name in list(names)[:most]]
    return ", ".join(shown) + f" and {len(names) - most:,} more" * (len(names) > most)


def named(names: Sequence[Hashable], places: np.ndarray) -> np.ndarray:
    """The names at these places, as a column."""
    import pandas as pd

    return pd.Series(list(names)).to_numpy()[places]


def of_pairs(
    states: Sequence[Hashable], actions: Sequence[Hashable], pairs: np.ndarray
) -> "pd.DataFrame":
    """The columns state and action, by name, for these pairs."""
    import pandas as pd

    state, action = np.divmod(pairs, len(actions))
    return pd.DataFrame({"state": named(states, state), "action": named(actions, action)})


def html(*parts: "tuple[str, pd.DataFrame]") -> str:
    """Tables for a notebook, each after its caption."""
    shown = "".join(f"<p>{escape(text)}</p>{table.to_html(**SHOWN)}" for text, table in parts)
    # The classes keep MathJax from reading a name with dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{shown}</div>'


def corner(caption: str, rows: list[list], columns: list, shape: tuple[int, ...]) -> str:
    """`html` of a row for each of the first states of an MDP of this `shape`."""
    import pandas as pd

    if shape[0] > SHOWN_ROWS or shape[1] > SHOWN_COLUMNS:
        caption += " This is only the first corner: to_frame() has it all."
    return html((caption, pd.DataFrame(rows, columns=["state", *map(str, columns)])))


def _plain(header: Any) -> str:
    """A header in lower case with underscores: "Next State" and "nextState" are "next_state"."""
    header = re.sub(r"\.\d+$", "", str(header))  # pandas numbers a repeated header
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))).lower()


def _hashable(cells: "pd.Series") -> "pd.Series":
    """Lists and arrays, such as a grid's coordinates, are names too: as tuples."""
    if cells.dtype != object or isinstance(cells.iloc[0], Hashable):
        return cells
    return cells.map(
        lambda cell: cell if isinstance(cell, Hashable) else (*np.ravel(cell).tolist(),)
    )


def _name(cell: Any, numeric: bool) -> Hashable:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, str):
        cell = unicodedata.normalize("NFC", cell.strip())  # an accent has two spellings
        if numeric and re.fullmatch(r"[-+]?\d+(\.\d*)?", cell):
            cell = float(cell) if "." in cell else int(cell)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _twins(names: Iterable[Hashable]) -> Iterator[tuple[str, str]]:
    """Words that differ only in letter case. Symbols, such as "a" and "A", are meant to."""
    first: dict[str, str] = {}
    for name in names:
        if isinstance(name, str) and re.fullmatch(r"[^\W\d]{3}[\w ]*", name):
            twin = first.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
            if twin != name:
                yield name, twin


def _sort_key(name: Any) -> tuple:
    """Python's own order, where it has one. Among names of several kinds, numbers come first."""
    if isinstance(name, tuple):
        return "tuple", [_sort_key(part) for part in name]
    return ("", name) if isinstance(name, Real) else (type(name).__name__, name)
