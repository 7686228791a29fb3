"""Copy a reader's function with all that it uses, and identify it by that content.

numba reads a global once, when it compiles. A copy ties the compiled code to its fingerprint,
whatever the notebook redefines later.
"""

import builtins
import copy
import dis
import enum
import functools
import hashlib
import inspect
import pickle
import re
import sys
import types
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

import numba
import numpy as np
from numba.extending import is_jitted
from pydantic import PlainValidator

from pacrl_core._internals import jit, python_meaning, sources

_OPTIONS = {"nogil": True, "boundscheck": True, "_nrt": True}


class UserFunction:
    """A plain or jitted function, or a `partial` of one, with its globals as they are now.

    Attributes
    ----------
    plain, jitted
        Frozen copies of it: as it was given, and compiled.
    fingerprint
        A hash of all that it runs. Equal functions have equal fingerprints, and no others do.
    identified
        Whether another process would find the same fingerprint, so that results may be stored.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        inner = function.func if isinstance(function, functools.partial) else function
        if not inspect.isfunction(getattr(inner, "py_func", inner)):
            raise ValueError(f"a plain or jitted function is needed, not {function!r}")
        freezer = _Freezer(compiled=False)
        self.name, self.plain = inner.__name__, freezer.frozen(function)
        self.fingerprint, self.identified = freezer.hash.hexdigest(), freezer.identified

    @classmethod
    def of(cls, function: Any) -> "UserFunction":
        return function if isinstance(function, cls) else cls(function)

    @functools.cached_property
    def jitted(self) -> Any:
        return self.plain if is_jitted(self.plain) else _Freezer(compiled=True).frozen(self.plain)

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.plain).parameters

    def asks_for(self, name: str, after: int) -> bool:
        """Whether a parameter follows the first so many that has this name, or has no default."""
        following = list(self.parameters.values())[after:][:1]
        return any(each.default is each.empty or each.name == name for each in following)

    def require(self, usage: str, *keywords: str) -> list[str]:
        """The arguments in a usage such as "bonus(visits, level)", if it can be called so."""
        names, signature = re.findall(r"\w+", usage)[1:], inspect.signature(self.plain)
        try:
            signature.bind(*names, **dict.fromkeys(keywords))
        except TypeError:
            raise TypeError(
                f"{self.name}{signature} must take {len(names)} arguments, as in {usage}"
            ) from None
        return names

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserFunction) and other.fingerprint == self.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __getstate__(self) -> bytes:
        # Plain pickle would store the function by a name, which no other process could look up.
        return numba.cloudpickle.dumps({k: v for k, v in vars(self).items() if k != "jitted"})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


Frozen = Annotated[Any, PlainValidator(UserFunction.of)]
"""The type of a spec's field that holds a reader's function."""


class _Freezer:
    """Makes one copy. With `compiled`, its plain functions are compiled as well as its jitted ones.

    `identified` is false if it met a value that only its name, and not its content, could tell.
    """

    def __init__(self, compiled: bool) -> None:
        self.compiled, self.identified = compiled, True
        self.hash = hashlib.sha256()
        self._entered: list[Any] = []
        self._modules: dict[tuple, types.ModuleType] = {}

    def frozen(self, value: Any, attributes: tuple[str, ...] = ()) -> Any:
        """A copy of `value`. Of a module it takes only these attributes."""
        if isinstance(value, functools.partial):
            value = _spelt_out(value)
        if name := _library_name(value):
            self._note(name)
            return value
        if is_jitted(value):
            return self._jitted(value)
        if inspect.isfunction(value):
            function = self._function(value)
            return jit.dispatcher(function, **_OPTIONS) if self.compiled else function
        if inspect.ismodule(value):
            return self._module(value, attributes)
        if isinstance(value, tuple):
            self._note(("tuple", len(value), getattr(value, "_fields", None)))
            return getattr(value, "_make", tuple)([self.frozen(item) for item in value])
        if (content := _content(value)) is None:
            self.identified = False
        self._note(content or uuid.uuid4())
        return copy.copy(value) if isinstance(value, np.ndarray) else value

    def _jitted(self, jitted: Any) -> Any:
        """A function that the reader has jitted keeps its signatures and options."""
        options = _OPTIONS | {k: v for k, v in jitted.targetoptions.items() if v is not None}
        del options["nopython"]
        signatures = [] if jitted._can_compile else jitted.nopython_signatures
        if (options, jitted.locals, signatures) != (_OPTIONS, {}, []):
            self._note((sorted(options.items()), jitted.locals, signatures))
        compiled, self.compiled = self.compiled, True  # compiled code can call nothing else
        function = self._function(jitted.py_func)
        self.compiled = compiled
        again = jit.dispatcher(function, locals=dict(jitted.locals), **options)
        for signature in signatures:
            again.compile(signature)
        again.disable_compile(bool(signatures))
        return again

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        if function in self._entered:
            raise ValueError(f"{function.__name__} refers to itself; write it as a loop")
        self._entered.append(function)
        codes = list(_nested(function.__code__))
        attributes = tuple(dict.fromkeys(name for code in codes for name in code.co_names))
        for code in codes:
            constants = [c for c in code.co_consts if not inspect.iscode(c)]
            self._note((code.co_code, code.co_names, code.co_varnames, code.co_argcount, constants))
        steps = (step for code in codes for step in dis.get_instructions(code))
        used = dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL")
        everything = function.__globals__

        def frozen(label: Any, value: Any) -> Any:
            self._note(label)
            return self.frozen(value, attributes)

        scope = {name: frozen(name, everything[name]) for name in used if name in everything}
        scope |= {"__name__": "__main__", "__builtins__": builtins, python_meaning.MARK: True}
        cells = [frozen("cell", cell.cell_contents) for cell in function.__closure__ or ()]
        # numba knows no keyword-only parameters, so they become ordinary ones.
        code = function.__code__
        count = code.co_argcount + code.co_kwonlyargcount
        keywords = function.__kwdefaults__ or {}
        last = [keywords.get(name) for name in code.co_varnames[code.co_argcount : count]]
        defaults = tuple(frozen("default", v) for v in (*(function.__defaults__ or ()), *last))
        code = code.replace(co_argcount=count, co_posonlyargcount=0, co_kwonlyargcount=0)
        self._entered.pop()
        closure = tuple(map(types.CellType, cells))
        return types.FunctionType(code, scope, function.__name__, defaults or None, closure)

    def _module(self, module: types.ModuleType, attributes: tuple[str, ...]) -> types.ModuleType:
        if (module, attributes) in self._modules:
            self._note(("module", list(self._modules).index((module, attributes))))
            return self._modules[module, attributes]
        again = self._modules[module, attributes] = types.ModuleType(f"{module.__name__} (frozen)")
        for name, value in vars(module).copy().items():
            # A helper's own name among the attributes, as in np.clip within clip, is no recursion.
            if name in attributes and not any(value is entered for entered in self._entered):
                self._note(name)
                setattr(again, name, self.frozen(value, attributes))
        self._note("end of module")
        return again

    def _note(self, facts: Any) -> None:
        self.hash.update(repr(facts).encode() + b"\0")


def _spelt_out(given: functools.partial) -> Callable[..., Any]:
    """A `partial` as a plain function, which numba can compile."""
    left = inspect.signature(given).parameters.values()
    names = [each.name for each in left if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    scope = {f"_{place}": value for place, value in enumerate(given.args)}
    passed = ", ".join([*scope, *(f"{name}={name}" for name in names)])
    function = eval(f"lambda {', '.join(names)}: _call({passed})", scope | {"_call": given.func})
    function.__defaults__ = tuple(each.default for each in left if each.default is not each.empty)
    function.__name__ = given.func.__name__
    return function


def _library_name(value: Any) -> str | None:
    """The name of a module, function or class that numba knows as it is."""
    if inspect.ismodule(value):
        return value.__name__ if sources.is_library(value.__name__) else None
    if isinstance(value, np.ufunc | numba.types.Type | np.dtype):
        return repr(value)
    module, name = getattr(value, "__module__", None) or "__main__", getattr(value, "__name__", "")
    known = sources.is_library(module) or module.startswith(__package__)
    return f"{module}.{name}" if known and getattr(sys.modules[module], name, 0) is value else None


def _content(value: Any) -> Any:
    """All that compiled code can see of a constant; None for a value of any other kind."""
    if isinstance(value, enum.Enum):
        return value.name, _content(type(value)) or uuid.uuid4()
    if isinstance(value, enum.EnumType):
        named: Any = value.__members__
        members = {name: _content(member.value) for name, member in named.items()}
        return (issubclass(value, int), members) if all(members.values()) else None
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return type(value), value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, type) and hasattr(value, "_fields"):
        return value._fields, [_content(v) or uuid.uuid4() for v in value._field_defaults.values()]  # type: ignore[attr-defined]
    return (value,) if type(value) in (bool, int, float, complex, str, bytes, type(None)) else None


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _nested(constant)
