from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pacrl_book.runner import notebook
from pacrl_core.book import parameters
from pacrl_core.checks import Count, Positive, Real

Survey = Literal["laplace", "quadratic"]


@pytest.mark.parametrize(
    ("typed", "kind", "meant"),
    [
        (1e3, Count, 1000),
        ("1e3", Count, 1000),
        ("10_000", Count, 10000),
        ("1e-3", Positive, 0.001),
        ("false", bool, False),
        ("No", bool, False),
        ("True", bool, True),
        ("Laplace", Survey, "laplace"),
        ("[1,10]", list[Positive], [1.0, 10.0]),
        ("[010, 1e2]", list[Count], [10, 100]),
        ([1, "1e-3"], list[Positive], [1.0, 0.001]),
        ("[Laplace, 'quadratic']", list[Survey], ["laplace", "quadratic"]),
        ("[[1, 2], [3, 4]]", list[tuple[Count, Count]], [(1, 2), (3, 4)]),
        ("10", list[Count], [10]),
        ("None", str | None, None),
        ("2024", Path | None, Path("2024")),
        ("My Figures", Path | None, Path("My Figures")),
        ("tcp://127.0.0.1:8786", str | None, "tcp://127.0.0.1:8786"),
    ],
)
def test_a_value_is_read_as_it_was_meant(typed, kind, meant):
    assert repr(parameters.understood("x", typed, kind)) == repr(meant)


@pytest.mark.parametrize(
    ("typed", "kind", "cause"),
    [
        ("0,5", Real, "decimal with a point"),
        ("0,5", list[Real], "list in brackets"),
        ("1,000", Count, "decimal with a point"),
        ("2.5", Count, "fractional"),
        (True, Count, "truth value"),
        ("nan", Real, "finite"),
        ("maybe", bool, "boolean"),
        ("laplce", Survey, "'laplace' or 'quadratic'"),
        ("laplce", list[Survey], "'laplace' or 'quadratic'"),
        ("[1, -1]", list[Count], "greater than"),
        ("[1 10]", list[Count], "integer"),
        ("[1, 10", list[Count], "list in brackets"),
        ("[1,10]", Count, "integer"),
    ],
)
def test_any_other_value_gets_a_message_with_its_cause(typed, kind, cause):
    with pytest.raises(ValueError, match=f"^x=.*{cause}"):
        parameters.understood("x", typed, kind)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_a_list_as_python_prints_it_comes_back_exactly(numbers):
    typed = notebook.split(f"xs={numbers} seeds=2")["xs"]
    assert parameters.understood("xs", typed, list[Real]) == numbers


def test_parameters_are_split_at_their_names():
    typed = " lam = 50  alphas=[0, 0.25], survey='Laplace' "
    assert notebook.split(typed) == {"lam": "50", "alphas": "[0, 0.25]", "survey": "Laplace"}
    assert notebook.split("") == {}


@pytest.mark.parametrize("typed", ["lam 50", "lam=", "lam=1 lam=2", "50 seeds=2"])
def test_parameters_that_cannot_be_split_are_refused(typed):
    with pytest.raises(ValueError, match="each parameter once"):
        notebook.split(typed)
