"""The commands of `make`, on a small book in a folder with a space in its name."""

import os
import shutil
import signal
import subprocess
import sys
import time

import nbformat
import psutil
import pytest

from pacrl_book.runner import executing, notebook, students
from pacrl_core._internals import sources

BOOK = [sys.executable, "-m", "pacrl_book.runner"]
DRAW = 'figure, ax = plt.subplots()\nax.plot(line.y)\nchapter.show(figure, "line", line)'
SWEEP = """import time
from pacrl_core import parallel
parallel.spread(time.sleep, [(0.6,), (0.6,)], workers=1, progress="a bar after one second")
print(line.y.sum())"""
WAIT = "import time\nopen('waiting', 'w').close()\ntime.sleep(600)"


def start(clone, *command):
    environment = os.environ | {
        "PYTHONPATH": f"{clone}{os.pathsep}{clone / 'notebooks'}",
        "PACRL_CACHE": str(clone / ".cache"),
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=clone, env=environment, **pipes)


def run(clone, *command, fails=False):
    with start(clone, *command) as process:
        printed = process.communicate(timeout=600)[0]
    assert bool(process.returncode) == fails, printed
    return printed


def committed(clone):
    files = [*clone.glob("figures/**/*"), *clone.glob("notebooks/*")]
    return {
        file.relative_to(clone).as_posix(): file.read_bytes() for file in files if file.is_file()
    }


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture(scope="module")
def stored(tmp_path_factory, write_notebook):
    clone = tmp_path_factory.mktemp("book") / "a clone"
    shutil.copytree(sources.PACKAGE, clone / "pacrl_core", ignore=lambda *_: ["__pycache__"])
    runner = shutil.ignore_patterns("__pycache__")
    shutil.copytree(executing.PACKAGES[1], clone / "notebooks/pacrl_book", ignore=runner)
    write_notebook(clone, "00_start", 'chapter.table(chapter.data("01_line").tail(1), "last")')
    write_notebook(clone, "01_line", SWEEP, DRAW)
    run(clone, *BOOK, "store")
    return clone


@pytest.fixture
def clone(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "another clone")


def test_a_run_from_an_empty_cache_gives_the_same_bytes(stored, clone):
    shutil.rmtree(clone / ".cache")
    (clone / "figures/01_line.png").unlink()
    assert "01_line: running" in run(clone, *BOOK, "store", "01")
    assert committed(clone) == committed(stored)
    assert (clone / "figures/data/00_last.csv").read_text() == "y\n4\n"
    text = (clone / "notebooks/01_line.ipynb").read_text()
    assert '"6.0\\n"' in text and "image/png" in text
    assert not any(word in text for word in ("papermill", "injected", "stderr", "clone"))


def test_nbval_passes_despite_a_progress_bar_and_fails_on_a_changed_number(clone):
    edit(clone / "notebooks/00_start.ipynb", '4"\n', '5"\n')
    nbval = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "notebooks"]
    printed = run(clone, *nbval, fails=True)
    assert "1 failed, 6 passed" in printed and "00_start.ipynb::Cell 2" in printed


def test_only_what_changed_runs_again(clone):
    edit(clone / "notebooks/01_line.ipynb", "# A line", "# New prose")
    (clone / "pacrl_core/unused.py").write_text("")
    edit(clone / "pacrl_core/checks.py", '"""Validation.', '"""Checks.')
    assert "running" not in run(clone, *BOOK, "store")
    assert "# New prose" in (clone / "notebooks/01_line.ipynb").read_text()

    edit(clone / "pacrl_core/plots/style.py", '"savefig.dpi": ', '"savefig.dpi": 10 + ')
    before = committed(clone)
    assert "01_line: running" in run(clone, *BOOK, "figures", "1")
    after = committed(clone)
    assert [name for name in after if after[name] != before[name]] == ["figures/01_line.png"]


def test_a_changed_number_fails_the_check_here_and_where_it_is_read(clone):
    assert "All 3 files agree" in run(clone, *BOOK, "check")
    edit(clone / "notebooks/01_line.ipynb", "slope = 2.0", "slope = 2.00001")
    before = committed(clone)
    printed = run(clone, *BOOK, "check", fails=True)
    assert "data/01_line.csv, line 3: '2' is now '2.00001'" in printed
    assert "data/00_last.csv, line 2: '4' is now '4.00002'" in printed
    assert committed(clone) == before


def test_a_figure_that_no_notebook_makes_fails_the_check(stored, clone):
    (clone / "figures/01_line.png").rename(clone / "figures/01_old.png")
    printed = run(clone, *BOOK, "check", fails=True)
    assert "01_old.png: no notebook makes it" in printed
    assert "01_line.png: a notebook makes it" in printed
    run(clone, *BOOK, "figures")
    assert committed(clone) == committed(stored)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("import os; os._exit(1)", "Kernel died"),
        ("print(book.__file__)", "a path of this machine"),
    ],
)
def test_a_failed_run_changes_nothing(clone, write_notebook, code, cause):
    (clone / "figures/01_line.png").write_bytes(b"out of date")
    write_notebook(clone, "02_fails", DRAW, code)
    before = committed(clone)
    assert cause in run(clone, *BOOK, "store", "01", "02", fails=True)
    assert committed(clone) == before


def test_an_interrupted_run_changes_nothing_and_leaves_no_kernel(clone, write_notebook):
    write_notebook(clone, "02_waits", DRAW, WAIT)
    before = committed(clone)
    with start(clone, *BOOK, "store") as process:
        while not (clone / "notebooks/waiting").exists():
            assert process.poll() is None
            time.sleep(0.1)
        (clone / "notebooks/waiting").unlink()
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert "Interrupted" in process.communicate(timeout=60)[0]
    assert process.returncode and committed(clone) == before
    alive = psutil.wait_procs(children, timeout=20)[1]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def add_prose(path, tag, text):
    book = notebook.read(path)
    book.cells.append(nbformat.v4.new_markdown_cell(text, metadata={"tags": [tag]}))
    nbformat.write(book, path)


def test_each_run_with_other_parameters_keeps_its_own_folder(stored, clone):
    with start(clone, *BOOK, "run", "1", "slope=5 points=2") as beside:
        assert "build/runs/01_line" in run(clone, *BOOK, "run", "1", "slope=1e-3 points=2e0")
        assert beside.wait() == 0
    assert "slope=-1" in run(clone, *BOOK, "run", "1", "slope=-1", fails=True)
    tables = {file.read_text() for file in clone.glob("build/runs/01_line/*/data/01_line.csv")}
    assert tables == {"y\n0\n0.001\n", "y\n0\n5\n"}
    assert committed(clone) == committed(stored)


def test_a_run_marks_the_prose_on_the_defaults_and_may_write_no_figures(clone, monkeypatch):
    (long := clone / ("long" * 30)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))  # too long to hold a kernel's socket
    add_prose(clone / "notebooks/01_line.ipynb", "at-defaults", f"{notebook.AT_DEFAULTS} it is 6.")
    run(clone, *BOOK, "run", "1", "slope=3 figure_dir=None")
    (written,) = (file for file in clone.glob("build/**/*") if file.is_file())
    assert "With `slope=3` it may not hold:** it is 6." in notebook.read(written).cells[-1].source
    assert not list(clone.rglob("None"))


def test_an_interrupted_run_with_other_parameters_keeps_what_it_made(clone, write_notebook):
    write_notebook(clone, "02_waits", DRAW, WAIT)
    with start(clone, *BOOK, "run", "2", "slope=3") as process:
        while not (clone / "notebooks/waiting").exists():
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        folder = clone / process.communicate(timeout=60)[0].rpartition(" is in ")[2].strip()
    assert (folder / "data/02_line.csv").read_text() == "y\n0\n3\n6\n"
    assert "image/png" in (folder / "02_waits.ipynb").read_text()


def test_solutions_are_run_and_are_kept_from_students(clone):
    path = clone / "notebooks/01_line.ipynb"
    check = "from pacrl_book import exercises\n@exercises.check\ndef f(): assert slope == 3, 'no'"
    add_prose(path, "solution", f"<details>\n\n```python\n{check}\nf()\n```\n\n</details>")
    assert "AssertionError: no" in run(clone, *BOOK, "figures", "01", fails=True)
    copy = nbformat.writes(students.copy(path, "pacrl.whl"))
    assert "slope == 3" not in copy and "pip install" in copy


def test_an_unusable_cache_loses_no_figure(stored, clone):
    shutil.rmtree(clone / ".cache")
    (clone / ".cache").touch()
    (clone / "figures/01_line.png").unlink()
    run(clone, *BOOK, "figures", "01")
    assert committed(clone) == committed(stored)


def test_a_misspelt_name_is_an_error_under_make_and_under_plain_papermill(clone):
    papermill = [sys.executable, "-m", "papermill", "notebooks/01_line.ipynb", "out.ipynb"]
    for command in ([*BOOK, "run", "01", "slop=3"], [*papermill, "-p", "slop", "3"]):
        assert "slop is not a parameter. Did you mean slope?" in run(clone, *command, fails=True)
    assert "There are: 00_start, 01_line" in run(clone, *BOOK, "run", "17", fails=True)


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "NB=07", "PARAMS=lam=50", "seeds=20"], "Unknown setting seeds"),
        (["figures", "PARAMS=lam=50"], "Only `make run` takes PARAMS"),
        (["figures", "PDF=yes"], "use PDF=1"),
    ],
)
def test_make_refuses_a_setting_that_it_would_ignore(words, cause):
    assert cause in run(sources.PACKAGE.parent, "make", "--dry-run", *words, fails=True)


def test_kernels_take_no_port_that_another_could_pick(clone, write_notebook):
    write_notebook(clone, "02_port", 'assert get_ipython().kernel.parent.transport == "ipc"')
    run(clone, *BOOK, "run", "02")
