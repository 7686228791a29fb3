from typing import NamedTuple

import numba
import numpy as np
import pytest

from pacrl_core._internals import jit

CALLEE = """from pacrl_core._internals import jit
@jit.inline
def scaled(x):
    return {} * x
"""
KERNEL = """from pacrl_core._internals import jit
from pacrl_core.{} import scaled
@jit.kernel
def answer(x):
    return scaled(x) + {}
"""
ASK = """from pacrl_core.tabular.kernel import answer
print(answer(10), "loaded" if answer.stats.cache_hits else "compiled")
"""
LOOP = """def drive(memory, steps):
    for _ in range(steps):
        memory.add()
"""
MEMORY = """from typing import NamedTuple
import numpy as np
from pacrl_core._internals import jit
@jit.methods
class Tally(NamedTuple):
    total: np.ndarray
    def add(self):
        self.total[0] += {}
"""
DRIVE = """import numpy as np
from pacrl_core._internals import jit
from pacrl_core.tabular.loop import drive
from {} import Tally
memory = Tally(np.zeros(1, int))
kernel = jit.specialised(drive, memory)
kernel(memory, 5)
print(memory.total[0], "loaded" if kernel.stats.cache_hits else "compiled")
"""


@pytest.mark.parametrize("callee", ["tabular.callee", "callee"])
def test_an_edit_to_a_kernel_or_its_callee_is_never_stale(package_copy, callee):
    callee_file = callee.replace(".", "/") + ".py"
    package_copy.write(callee_file, CALLEE.format(2))
    package_copy.write("tabular/kernel.py", KERNEL.format(callee, 1))
    assert package_copy.run(ASK) == "21 compiled"
    package_copy.write("continuous/unrelated.py", "")
    assert package_copy.run(ASK) == "21 loaded"
    package_copy.write(callee_file, CALLEE.format(3))
    assert package_copy.run(ASK) == "31 compiled"
    package_copy.write("tabular/kernel.py", KERNEL.format(callee, 2))
    assert package_copy.run(ASK) == "32 compiled"


def test_a_kernel_that_calls_another_is_loaded_with_it(package_copy):
    package_copy.write("tabular/callee.py", CALLEE.format(2).replace("inline", "kernel"))
    package_copy.write("tabular/kernel.py", KERNEL.format("tabular.callee", "scaled(3)"))
    callee = "from pacrl_core.tabular.callee import scaled\n"
    assert package_copy.run(callee + "print(scaled(1))") == "2"
    assert package_copy.run(ASK + callee + "print(len(scaled.signatures))") == "26 compiled\n1"
    assert package_copy.run(ASK) == "26 loaded"
    assert package_copy.run(ASK + callee + "print(scaled(4), answer(1))") == "26 loaded\n8 8"


def test_a_kernel_that_is_loaded_for_an_inlined_caller_can_be_called_from_python(package_copy):
    between = "@jit.inline\ndef through(x):\n    return scaled(x)\n"
    package_copy.write("tabular/callee.py", CALLEE.format(2).replace("inline", "kernel") + between)
    package_copy.write(
        "tabular/kernel.py", KERNEL.replace("scaled", "through").format("tabular.callee", 1)
    )
    callee = "from pacrl_core.tabular.callee import scaled\nprint(scaled(4))"
    assert package_copy.run(callee) == "8"
    assert package_copy.run(ASK + callee) == "21 compiled\n8"


def test_an_inlined_function_can_print(capsys):
    show = jit.inline(lambda x: print("x is", x))
    jit.kernel(lambda x: show(min(x, 3)))(5)
    assert capsys.readouterr().out == "x is 3\n"


def test_an_edit_under_a_running_process_does_not_poison_the_cache(package_copy):
    package_copy.write("tabular/callee.py", CALLEE.format(2))
    package_copy.write("tabular/kernel.py", KERNEL.format("tabular.callee", 1))
    edit = f"""from pacrl_core.tabular import callee
open(callee.__file__, "w").write({CALLEE.format(3)!r})
"""
    assert package_copy.run(edit + ASK) == "21 compiled"
    assert package_copy.run(ASK) == "31 compiled"


def test_an_unusable_or_damaged_cache_never_runs_stale_code(package_copy):
    package_copy.write("tabular/callee.py", CALLEE.format(2))
    package_copy.write("tabular/kernel.py", KERNEL.format("tabular.callee", 1))
    package_copy.run(ASK)
    for entry in package_copy.cache.glob("*/*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert package_copy.run(ASK) == "21 compiled"
    unusable = str(package_copy.package / "checks.py")
    assert package_copy.run(ASK, PACRL_CACHE=unusable) == "21 compiled"
    package_copy.write("tabular/callee.py", CALLEE.format(3))
    assert package_copy.run(ASK, PACRL_CACHE=unusable) == "31 compiled"


def test_switching_the_compiler_off_gets_a_message(package_copy):
    code = "try:\n import pacrl_core._internals.jit\nexcept ImportError as error:\n print(error)"
    assert "only run compiled" in package_copy.run(code, NUMBA_DISABLE_JIT="1")


def test_bounds_checks_do_not_load_unchecked_code(package_copy):
    package_copy.write("tabular/callee.py", CALLEE.format(2))
    package_copy.write("tabular/kernel.py", KERNEL.format("tabular.callee", 1))
    assert package_copy.run(ASK, NUMBA_BOUNDSCHECK="0") == "21 compiled"
    assert package_copy.run(ASK, NUMBA_BOUNDSCHECK="1") == "21 compiled"


@pytest.mark.parametrize(
    ("module", "again"),
    [
        ("pacrl_core.tabular.memory", "loaded"),
        ("pacrl_core.experiments.memory", "loaded"),
        ("readers_memory", "compiled"),
    ],
)
def test_an_edit_to_a_method_is_never_stale(package_copy, module, again):
    file = "../" + module.replace(".", "/") + ".py"
    package_copy.write("tabular/loop.py", LOOP)
    package_copy.write(file, MEMORY.format(1))
    assert package_copy.run(DRIVE.format(module)) == "5 compiled"
    assert package_copy.run(DRIVE.format(module)) == f"5 {again}"
    package_copy.write(file, MEMORY.format(2))
    assert package_copy.run(DRIVE.format(module)) == "10 compiled"


def drive(memory):
    memory.add()


def test_a_class_defined_again_under_its_name_runs_its_new_method():
    for step in (1, 2):

        @jit.methods
        class Tally(NamedTuple):
            total: np.ndarray

            def add(self, step=step):
                self.total[0] += step

        memory = Tally(np.zeros(1))
        jit.specialised(drive, memory)(memory)
        assert memory.total[0] == step


def test_a_readers_function_is_compiled_but_never_stored():
    doubled = jit.kernel(lambda x: 2 * x)
    assert doubled(4) == 8
    assert doubled.stats.cache_path is None


def test_a_kernel_calls_a_function_by_address_and_passes_on_its_error():
    signature = numba.float64(numba.float64)
    call = jit.caller(signature)
    apply = numba.njit(lambda start, x: call(start, (x,)))
    square, inverse = numba.njit(lambda x: x * x), numba.njit(lambda x: 1 / x)
    assert apply(jit.address(square, signature), 3.0) == 9
    assert apply(jit.address(inverse, signature), 4.0) == 0.25
    with pytest.raises(ZeroDivisionError):
        apply(jit.address(inverse, signature), 0.0)


def test_repeated_calls_keep_to_their_own_types_when_a_kernel_has_several():
    def first(array):
        return array[0]

    for value in 1.5, 7:
        call = jit.repeated(first)
        assert [call(np.array([each * value])) for each in (1, 2, 3)] == [
            value,
            2 * value,
            3 * value,
        ]
