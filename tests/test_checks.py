import dataclasses
import pickle
from typing import Annotated, Any, Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pacrl_core import checks
from pacrl_core.checks import Count, Discount, Index, Name, OpenUnit, Positive, Spec, Unit, check


class Well(Spec):
    depth: Positive
    update: Annotated[Literal["one-step", "full"], Name] = "full"
    limit: Count | None = None


@pytest.mark.parametrize(
    ("value", "kind", "clean"),
    [
        (1e3, Count, 1000),
        (np.int32(4), Count, 4),
        (np.float32(0.5), Unit, 0.5),
        (1, Unit, 1.0),
        (0, Discount, 0.0),
        (0, Index, 0),
    ],
)
def test_numbers_come_back_as_plain_ones(value, kind, clean):
    assert repr(check("x", value, kind)) == repr(clean)


@pytest.mark.parametrize(
    ("value", "kind", "reason"),
    [
        (0, Count, "greater than or equal to 1"),
        (2.5, Count, "fractional part"),
        (2**63, Count, "less than or equal to"),
        (True, Count, "truth value"),
        (np.True_, Unit, "truth value"),
        (None, Count, "integer"),
        (1, Discount, "less than 1"),
        (0, OpenUnit, "greater than 0"),
        (float("nan"), checks.Real, "finite"),
        (float("inf"), Positive, "finite"),
        ("0,5", Unit, "number"),
    ],
)
def test_a_refusal_names_the_argument_the_value_and_the_rule(value, kind, reason):
    with pytest.raises(ValueError, match=reason) as error:
        check("speed", value, kind)
    assert str(error.value).startswith(f"speed={value!r}: ")


@given(st.one_of(st.floats(), st.integers(), st.text(), st.booleans(), st.lists(st.floats())))
def test_anything_is_refused_or_comes_back_in_range(value):
    try:
        clean = check("x", value, Unit)
    except ValueError as error:
        assert str(error).startswith("x=")
    else:
        assert type(clean) is float and 0 <= clean <= 1


def test_a_checked_function_gets_clean_arguments():
    @checks.checked
    def drill(well: Well, times: Count = 1, note: Any = None):
        return well, times, note

    assert repr(drill(Well(1), 1e1, note=True)[1:]) == "(10, True)"
    with pytest.raises(ValueError, match="times=0"):
        drill(Well(1), times=0)
    with pytest.raises(ValueError, match="instance of Well"):
        drill({"depth": 1})


def test_a_spec_is_clean_immutable_and_equal_by_value():
    well = Well(2, " One_Step")
    assert repr(well) == "Well(depth=2.0, update='one-step')"
    assert {well, Well(2.0, "one-step"), pickle.loads(pickle.dumps(well))} == {well}
    assert well.replace(limit=3.0) == Well(2, "one-step", 3)
    with pytest.raises(dataclasses.FrozenInstanceError):
        well.depth = 3
    with pytest.raises(ValueError, match="depth=-1"):
        well.replace(depth=-1)
    with pytest.raises(ValueError, match="'one-step' or 'full'"):
        Well(1, "fast")


@pytest.mark.parametrize(
    "seeds", [3, 3.0, np.int64(3), range(3), (0, 1, 2), np.arange(3), iter([0, 1, 2])]
)
def test_seeds_are_a_count_or_an_iterable(seeds):
    assert repr(checks.seed_list(seeds)) == "[0, 1, 2]"


@pytest.mark.parametrize(
    "seeds", [0, [], [-1], [0.5], True, None, "many", 10**12, range(10**12), np.zeros((2, 2))]
)
def test_bad_seeds_are_refused(seeds):
    with pytest.raises(ValueError, match="seeds="):
        checks.seed_list(seeds)


def test_a_job_too_large_is_refused_with_the_memory_it_would_need():
    checks.require_memory(checks.MAX_BYTES, "a net")
    with pytest.raises(ValueError, match="a net would need 8 GiB"):
        checks.require_memory(2**33, "a net")
    with pytest.raises(ValueError, match="would need"):
        checks.require_memory(2**5000, "a net")
