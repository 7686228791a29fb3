"""Arguments that are handed to compiled code once, and then named by their address.

numba takes apart every array of a memory, and a generator, at each call. For a caller that takes
one step at a time, that costs twenty times as much as the step.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.registry import cpu_target
from numba.extending import NativeValue, models, register_model, unbox

from pacrl_core._internals import jit


class Pinned:
    """A named tuple, as compiled code lays it out. It keeps the tuple's arrays alive."""

    def __init__(self, value: tuple) -> None:
        self.value, self._kind = value, _Address(numba.typeof(value))
        context = cpu_target.target_context
        size = context.get_abi_sizeof(context.get_value_type(self._kind.dtype))
        self._layout = np.empty(size, "u1")
        self._address = self._layout.ctypes.data
        self._store = self._bound(_store, (self._kind, self._kind.dtype))
        self._starts: dict[Callable[..., Any], int] = {}
        self.replace(value)

    def replace(self, value: tuple) -> None:
        """Pin another tuple, of exactly the same type, in its place."""
        self._store(value)
        self.value = value

    def bound(self, function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
        """`function` as a kernel, whose first argument points to this: `pinned[0]` is the tuple.

        Its other arguments must have the types of the examples. It is valid while this lives.
        """
        return self._bound(function, (self._kind, *map(numba.typeof, examples)))

    def closure(self, function: Callable[..., Any], *kinds: Any) -> tuple[int, int]:
        """As `bound`, for a `jit.caller`: where the kernel starts, and its first argument."""
        if function not in self._starts:
            kernel = jit.specialised(function, self.value)
            self._starts[function] = jit.address(kernel, (self._kind, *kinds))
        return self._starts[function], self._address

    def _bound(self, function: Callable[..., Any], kinds: tuple) -> Callable[..., Any]:
        kernel: Any = jit.specialised(function, self.value)
        if kinds not in kernel.overloads:
            kernel.compile(kinds)
        return functools.partial(kernel.overloads[kinds].entry_point, self._address)


def _store(pinned: Any, value: tuple) -> None:
    pinned[0] = value


class _Address(types.CPointer):
    """A pointer to a tuple, which Python gives as a number."""


@register_model(_Address)
def _model(known: Any, kind: Any) -> Any:
    return models.PrimitiveModel(known, kind, known[kind.dtype].get_value_type().as_pointer())


@unbox(_Address)
def _unbox(kind: Any, address: Any, c: Any) -> NativeValue:
    pointer = c.pyapi.long_as_voidptr(address)
    return NativeValue(c.builder.bitcast(pointer, c.context.get_value_type(kind)))
