"""numba's compiler, less the work that our kernels do not need.

numba optimises every function three times and emits its machine code, and does it all again in each
caller, and in the caller's caller. A kernel here is some fifty small functions. So we only
translate those, and the kernel links them, optimises once and emits. Another kernel that it calls
is left where it is. The whole takes a third to a half off the time to compile, and leaves the
code as fast.
"""

import collections
import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from llvmlite import binding as llvm
from numba.core import cgutils, ir, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import _pass_registry, register_pass
from numba.core.lowering import Lower
from numba.extending import models, register_model

from pacrl_core._internals import sources

# These serve closures, comprehensions and new arrays, which no kernel has.
_NEEDLESS = untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites


class _Unoptimised(JITCodeLibrary):
    """The LLVM code of one function."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        # Only a reader's code counts references. These passes drop the counts that cancel.
        if any(function.name == "NRT_incref" for function in module.functions):
            for function in (each for each in module.functions if not each.is_declaration):
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def link_into(self, module: Any) -> list[Any]:
        """Copy all that this calls into a module, but for kernels. Returns all, kernels too."""
        called: dict[Any, None] = {}

        def visit(library: Any) -> None:
            if library not in called:
                for callee in library._linking_libraries if isinstance(library, _Part) else ():
                    visit(callee)
                called[library] = None

        for library in self._linking_libraries:
            visit(library)
        for library in reversed(called):  # LLVM copies only what is already called
            if isinstance(library, _Part):
                module.link_in(library._final_module, preserve=True)
            elif not hasattr(library, "machine_code"):
                module.link_in(library._get_module_for_linking(), preserve=True)
        return list(called)


class _Part(_Unoptimised):
    """A function that has no machine code of its own: its callers copy it."""

    codegen = property(lambda self: self)  # so that numba calls `set_env` here

    def add_ir_module(self, module: Any) -> None:
        if module.name != "cfunc_wrapper":  # numba writes one for its own functions, for C to call
            super().add_ir_module(module)

    def set_env(self, name: str, environment: Any) -> None:
        """Only a function that calls Python, as `print` does, needs its environment."""
        if any(function.name.startswith("Py") for function in self._final_module.functions):
            home = JITCodeLibrary(self._codegen, name)
            home.add_llvm_module(llvm.parse_assembly(f'@"{name}" = common global ptr null'))
            home.finalize()
            self._codegen.set_env(name, environment)

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def finalize(self) -> None:
        self._finalized = True
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"  # dropped once it is inlined

    def _get_module_for_linking(self) -> Any:
        self._ensure_finalized()
        module = self._final_module.clone()
        self.link_into(module)
        return module


class _Whole(_Unoptimised):
    """A kernel. Its `machine_code` lists that of the kernels that it calls, and then its own."""

    def finalize(self) -> None:
        called = self.link_into(self._final_module)
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.slp_vectorization = False  # as numba has it
        options.loop_unrolling = False  # our loops are short: this gains a tenth of the compiling
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)
        self.enable_object_caching()
        self._finalize_final_module()
        needed = (code for library in called for code in getattr(library, "machine_code", ()))
        self.machine_code = [*dict.fromkeys(needed), self.serialize_using_object_code()]
        self._dynamic_globals += [name for library in called for name in library._dynamic_globals]


class _Lower(Lower):
    """Keeps variables out of memory where it can, as LLVM is slow to take a large tuple apart."""

    def _find_singly_assigned_variable(self) -> None:
        super()._find_singly_assigned_variable()
        lines = (line for block in self.blocks.values() for line in block.find_insts(ir.Assign))
        times = collections.Counter(line.target.name for line in lines)
        first = (line.target.name for line in self.blocks[min(self.blocks)].find_insts(ir.Assign))
        self._singly_assigned_vars |= {name for name in first if times[name] == 1}

    def delvar(self, name: str) -> None:
        """There is no reference to release."""


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "pacrl_lowering", _Lower


class _PassedWhole(models.TupleModel):
    """numba takes a tuple apart for each call, into hundreds of numbers for a memory.

    To copy those can cost more than the call itself does. So ours are passed by their address.
    """

    def get_argument_type(self) -> Any:
        return self.get_value_type().as_pointer()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return _home(builder, value) or cgutils.alloca_once_value(builder, value)

    def from_argument(self, builder: Any, pointer: Any) -> Any:
        pointer.add_attribute("noalias")  # or its fields would be read again after every store
        value = builder.load(pointer)
        value.home = pointer
        return value


def _home(builder: Any, value: Any) -> Any:
    """Where a tuple already lies, if it is an argument or a part of one. It never changes there."""
    if hasattr(value, "aggregate") and value.opname == "extractvalue":
        outer = _home(builder, value.aggregate)
        return outer and cgutils.gep_inbounds(builder, outer, 0, *value.indices)
    return getattr(value, "home", None)


@register_model(types.NamedTuple)
def _model(known: Any, kind: Any) -> Any:
    ours = sources.is_ours(kind.instance_class.__module__)
    return (_PassedWhole if ours else models.TupleModel)(known, kind)


class Lean(Compiler):
    """numba's `pipeline_class` for kernels, and for the functions that they inline."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in _NEEDLESS
        ]
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        kind = _Part if self.state.flags.no_cpython_wrapper else _Whole
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def _choose_library(state: Any) -> bool:
    module = state.func_id.modname
    is_helper = module.startswith("numba.") or sources.is_ours(module)
    if is_helper and state.flags.no_cpython_wrapper and state.library is None:
        state.library = _Part(state.targetctx.codegen(), state.func_id.func_qualname)
    return False


@contextlib.contextmanager
def sparing() -> Iterator[None]:
    """While this lasts, numba's own functions, such as `min`, are only translated too.

    Nor is garbage looked for among the millions of objects that it makes, which gains an eighth.
    """
    lowering = _pass_registry.get(typed_passes.NativeLowering).pass_inst
    usual, collecting = lowering.run_initialization, gc.isenabled()
    try:
        lowering.run_initialization = _choose_library
        gc.disable()
        yield
    finally:
        lowering.run_initialization = usual
        if collecting:
            gc.freeze()  # these two make the new objects old, without a look at them
            gc.unfreeze()
            gc.enable()
