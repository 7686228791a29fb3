"""Validation. Compiled code checks no bounds, so everything passes through here first."""

import collections
import dataclasses
import functools
import importlib.util
import inspect
import reprlib
import textwrap
from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, InstanceOf, TypeAdapter, ValidationError
from pydantic_core import core_schema

Function = TypeVar("Function", bound=Callable[..., Any])

MAX_BYTES = 4 * 2**30
"""The most memory that one model, learner or result may ask for."""


def _number(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        raise ValueError("a number is needed, not a truth value")
    return value.item() if isinstance(value, np.generic) else value


def _name(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


Number = BeforeValidator(_number)
Name = BeforeValidator(_name)
"""For `Annotated[Literal[...], Name]`: "Laplace" means "laplace", and "one_step" "one-step"."""

Count = Annotated[int, Field(ge=1, le=2**62), Number]
Index = Annotated[int, Field(ge=0, le=2**62), Number]
Real = Annotated[float, Number]
Positive = Annotated[float, Field(gt=0), Number]
NonNegative = Annotated[float, Field(ge=0), Number]
Unit = Annotated[float, Field(ge=0, le=1), Number]
OpenUnit = Annotated[float, Field(gt=0, lt=1), Number]
Discount = Annotated[float, Field(ge=0, lt=1), Number]
_SeedCount = Annotated[int, Field(ge=1, le=10**7), Number]
_Seeds = Annotated[list[Index], Field(min_length=1, max_length=10**7)]


def check(name: str, value: Any, kind: Any) -> Any:
    """Return `value` as a `kind`, or raise a `ValueError` that names it and what is allowed."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        reasons = dict.fromkeys(e["msg"].removeprefix("Value error, ") for e in error.errors())
        shown = textwrap.shorten(reprlib.repr(value), 80, placeholder=" ...")
        raise ValueError(f"{name}={shown}: {', or '.join(reasons)}") from None


def checked(function: Function) -> Function:
    """Check a function's arguments against its annotations. `Any` is left to the function."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            kind = signature.parameters[name].annotation
            if kind is not inspect.Parameter.empty:
                bound.arguments[name] = check(name, value, kind)
        return function(*bound.args, **bound.kwargs)

    return call  # type: ignore[return-value]


@dataclass_transform(frozen_default=True)
class Spec:
    """An immutable specification, whose fields are checked against their annotations."""

    _kinds: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, repr=False)(cls))  # type: ignore[arg-type]
        cls._kinds = {field.name: field.type for field in fields}

    def __post_init__(self) -> None:
        for name, kind in self._kinds.items():
            object.__setattr__(self, name, check(name, getattr(self, name), kind))

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self._values().items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.is_instance_schema(cls)

    def settings(self) -> dict[str, Any]:
        """What tells it from others of its name, for a label."""
        return self._values()

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._kinds}

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def seed_list(seeds: int | Iterable[int]) -> list[int]:
    """The seeds that a count (0 to n - 1) or an iterable stands for."""
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        return list(range(check("seeds", seeds, _SeedCount)))
    listed = check("seeds", seeds, _Seeds)
    if len(set(listed)) < len(listed):
        repeated, _ = collections.Counter(listed).most_common(1)[0]
        raise ValueError(f"seeds holds {repeated} twice: one run would count as two samples")
    return listed


def require_memory(needed: float, what: str) -> None:
    """Refuse at once a job that would need more than `MAX_BYTES`."""
    if needed > MAX_BYTES:
        gibibytes = min(needed, 1e308) / 2**30
        raise ValueError(
            f"{what} would need {gibibytes:.3g} GiB; the limit is {MAX_BYTES >> 30} GiB"
        )


def require_extra(extra: str, *modules: str) -> None:
    """Name the optional part of pacrl that brings these modules, if one of them is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise ModuleNotFoundError(
                f"this needs {module}, from pacrl's `{extra}` extra: in a clone, run"
                f' pip install ".[{extra}]"',
                name=module,
            )


@functools.lru_cache(maxsize=256)
def _adapter(kind: Any) -> TypeAdapter:
    if dataclasses.is_dataclass(kind):
        return TypeAdapter(InstanceOf[kind])  # type: ignore[valid-type, misc]
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True))
