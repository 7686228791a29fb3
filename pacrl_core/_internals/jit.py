"""How the core is compiled.

A learner's memory is a `NamedTuple` of arrays, and `@methods` lets compiled code call the methods
of its class. So one run loop serves every learner: `specialised` compiles it once for each.

Kernels do not allocate. That lets numba drop reference counting, which would otherwise cost more
than the learning. They return no named tuple, as numba would run Python code to make it, and
crash if Ctrl-C came just then. `fastmath` stays off: it changes last bits between processors, and
so flips ties.
"""

import functools
import inspect
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import cgutils, serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    register_jitable,
    register_model,
)

from pacrl_core._internals import sources, store
from pacrl_core._internals.compiler import Lean, sparing

if numba.config.DISABLE_JIT:
    raise ImportError(
        "NUMBA_DISABLE_JIT is set, but pacrl's kernels only run compiled. Unset it: to step through"
        " an algorithm, use its plain version in the notebooks"
    )

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Lean,
}
_INLINED = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
_with_methods: set[type] = set()


def kernel(function: Function) -> Function:
    """Compile a function once, for Python and other kernels to call, and keep it on disk."""
    return _compiled(function, ())


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it. From Python it runs as plain Python."""
    return register_jitable(**_INLINED)(function)


def methods(memory: Class) -> Class:
    """Let compiled code call the methods of a `NamedTuple` class, inlined."""
    for name, member in vars(memory).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            inline(member)
    _with_methods.add(memory)
    return memory


def specialised(function: Function, *memories: tuple) -> Function:
    """`function` as a kernel, for arguments that include named tuples of the classes of these."""
    return _specialised(function, tuple(found for each in memories for found in _classes(each)))


def repeated(function: Function, *memories: tuple) -> Callable[..., Any]:
    """`specialised`, for many short calls whose arguments all have the types of the first one's.

    numba takes 10 µs to find the types of a memory, which is a sixth of an audit's time. So once
    the first call has shown which compiled form serves, the others go straight to it.
    """
    compiled: Any = specialised(function, *memories)

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        result = compiled(*arguments)
        # An ordered dictionary's own `values` hashes its keys, and turns Ctrl-C into a KeyError.
        if len(forms := [*dict.values(getattr(compiled, "overloads", {}))]) == 1:
            compiled = forms[0].entry_point
        return result

    return call


def address(function: Any, signature: Any) -> int:
    """Compile a jitted function, and return where it starts, for a `caller` of that signature."""
    function.compile(signature)
    compiled = function.overloads[getattr(signature, "args", signature)]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def caller(signature: Any) -> Callable[[int, tuple], Any]:
    """Make `call(address, arguments)`, by which a kernel calls a function chosen at run time.

    The kernel then loads from disk even when the function is a reader's own. numba's first-class
    functions would do the same, but take tens of microseconds to pass in from Python. If
    `signature` is only the type returned, the function must take the types that it is given.
    """
    returned, fixed = getattr(signature, "return_type", signature), getattr(signature, "args", ())

    @intrinsic
    def call(typing_context: Any, start: Any, arguments: Any) -> Any:
        return returned(types.intp, types.Tuple(fixed or tuple(arguments))), _call_by_address

    return call


def _call_by_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    returned, taken = signature.return_type, tuple(signature.args[1])
    pointer = context.call_conv.get_function_type(returned, taken).as_pointer()
    function = builder.inttoptr(values[0], pointer)
    arguments = cgutils.unpack_tuple(builder, values[1])
    status, result = context.call_conv.call_function(builder, function, returned, taken, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


def dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit`, compiling off the main thread: Ctrl-C there can leave numba half set up."""
    compiled = numba.njit(**options)(function)
    usual = compiled.compile

    def compile_here(signature: Any) -> Any:
        with global_compiler_lock, sparing():
            return usual(signature)

    def compile_aside(signature: Any) -> Any:
        if getattr(signature, "args", signature) in compiled.overloads:
            return usual(signature)
        on_main = threading.current_thread() is threading.main_thread()
        if not on_main or global_compiler_lock.is_locked():
            return compile_here(signature)
        pool = ThreadPoolExecutor(1)
        try:
            return pool.submit(compile_here, signature).result()
        finally:
            pool.shutdown(wait=False)

    compiled.compile = compile_aside
    return compiled


def _compiled(function: Function, classes: tuple[type, ...]) -> Function:
    parts: tuple[Any, ...] = (function, *classes)
    compiled = dispatcher(function, **_OPTIONS)
    typed = compiled.get_call_template  # would compile it again for each constant it is called with
    compiled.get_call_template = lambda args, kws: typed(tuple(map(types.unliteral, args)), kws)
    # No version covers a reader's code, and another process could not load a local class.
    if all(sources.is_ours(part.__module__) and "<" not in part.__qualname__ for part in parts):
        compiled._cache = _KernelCache(parts)
    return compiled


class _KernelCache(NullCache):
    """Keeps a kernel in the store, which saves seconds at each start.

    numba's own cache would miss an edit to any file but the kernel's, fail on a damaged entry, and
    write beside the source when its folder is unusable.
    """

    def __init__(self, parts: tuple[Any, ...]) -> None:
        self.parts = parts

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all that it can compile, which is a third of a warm start.
        if (stored := store.load(*self._place(signature, context.codegen()))) is store.MISSING:
            return None
        rtsys.initialize(context)  # of all that, only its allocator can be wanted
        machine_code, reduced = stored
        for callee in machine_code[:-1]:
            context.codegen().unserialize_library(callee)
        result = CompileResult._rebuild(context, *reduced)
        result.library.machine_code = machine_code
        return result

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # addresses, which the next process lacks
            code = result.library.machine_code
            stored = code, (code[-1], *result._reduce()[1:])
            store.save(*self._place(signature, result.codegen), stored, serialize.dumps)

    def _place(self, signature: Any, codegen: Any) -> tuple[str, str]:
        names = [f"{part.__module__}.{part.__qualname__}" for part in self.parts]
        tools = sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK
        key = repr((names, str(signature), codegen.magic_tuple(), tools))
        return sources.version(*(part.__module__ for part in self.parts)), key


def _classes(memory: tuple) -> tuple[type, ...]:
    inner = tuple(found for part in memory if isinstance(part, tuple) for found in _classes(part))
    return (type(memory), *inner) if hasattr(memory, "_fields") else inner


@functools.cache
def _specialised(function: Function, classes: tuple[type, ...]) -> Function:
    return _compiled(function, classes)


class _Method(types.BoundFunction):
    """`memory.method`, which numba then treats as the plain function with `memory` first."""

    def __init__(self, function: Any, memory: Any) -> None:
        self.function = function
        super().__init__(function.templates[0], memory)

    def get_call_type(self, context: Any, args: tuple, kws: dict) -> Any:
        return self.function.get_call_type(context, (self.this, *args), kws).as_method()

    def get_impl_key(self, signature: Any) -> Any:
        return self.function.get_impl_key(signature.as_function())


register_model(_Method)(lambda known, method: known[method.this])


# `overload_method` cannot serve: it would give one name to every named tuple of the process.
@infer_getattr
class _MethodLookup(AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, memory: Any, name: str) -> _Method | None:
        if memory.instance_class not in _with_methods:
            return None
        method = getattr(memory.instance_class, name, None)
        if not inspect.isfunction(method) or name.startswith("_"):
            return None
        return _Method(self.context.resolve_value_type(method), memory)
