"""Run the notebooks at their defaults, and keep each run until something that it used changes."""

import hashlib
import importlib.metadata
import json
import os
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from pathlib import Path

from pacrl_book.runner import executing, notebook
from pacrl_core._internals import sources, store

# The notebooks of a chain share compiled code or sweeps, so they run in turn. The chains run at
# once, so that none is left to run alone, on one core while it compiles.
CHAINS = (("06", "07", "08", "09", "10"), ("12", "11"), ("01", "02", "03", "04", "14", "13", "05"))

_LIST_MODULES = """import json as _json, pathlib as _pathlib, sys as _sys
_files = [getattr(_module, "__file__", None) for _module in list(_sys.modules.values())]
_pathlib.Path({!r}).write_text(_json.dumps([_file for _file in _files if _file]))"""


def refresh(paths: Sequence[Path], figures: Path, scratch: Path) -> dict[Path, Path]:
    """Put an up-to-date run of each notebook in a folder under `scratch`, and return those."""
    readers = [path for path in paths if "chapter.data(" in _code(path)]
    others = [path for path in paths if path not in readers]
    chains = [[p for number in chain for p in others if p.name[:2] == number] for chain in CHAINS]
    chains += [[path] for path in others if not any(path in chain for chain in chains)]
    folders: dict[Path, Path] = {}
    stop = threading.Event()

    def follow(chain: list[Path]) -> None:
        for path in chain:
            folders[path] = _current(path, scratch / path.stem, [], stop)

    with ThreadPoolExecutor(len(CHAINS)) as pool:
        try:
            for future in as_completed([pool.submit(follow, chain) for chain in chains]):
                future.result()
        finally:
            stop.set()
    for path in reversed(readers):
        renewed = tuple(each.name[:3] for each in (*folders, path))
        tables = [file for file in figures.glob("data/*.csv") if not file.name.startswith(renewed)]
        tables += [file for folder in folders.values() for file in folder.glob("data/*.csv")]
        folders[path] = _current(path, scratch / path.stem, tables, threading.Event())
    return folders


def _current(path: Path, folder: Path, tables: list[Path], stop: threading.Event) -> Path:
    (folder / "data").mkdir(parents=True)
    key, modules = _inputs(path, tables), _modules(path)
    # A run depends on its key, and on those of our modules that it imported.
    kept = store.load("notebooks", key)
    if kept is not store.MISSING and kept["modules"].items() <= modules.items():
        for name, content in kept["files"].items():
            (folder / name).write_bytes(content)
        print(f"{path.stem}: unchanged", flush=True)
        return folder
    if stop.is_set():
        raise CancelledError
    print(f"{path.stem}: running", flush=True)
    started, listing, book = time.monotonic(), folder / "modules", notebook.read(path)
    borrowed = [Path(shutil.copy(table, folder / "data")) for table in tables]
    afterwards = [*notebook.solutions(book), _LIST_MODULES.format(str(listing))]
    executing.execute(book, path, folder, {}, afterwards, stop)
    imported = {_label(Path(file)) for file in json.loads(listing.read_text())}
    for file in (*borrowed, listing):
        file.unlink()
    files = {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}
    used = {name: digest for name, digest in modules.items() if name in imported}
    store.save("notebooks", key, {"modules": used, "files": files})
    print(f"{path.stem}: done in {time.monotonic() - started:.0f} s", flush=True)
    return folder


def _inputs(path: Path, tables: list[Path]) -> str:
    """All that a run depends on but our modules: its code, the libraries, and any data."""
    versions = sorted(f"{each.name} {each.version}" for each in importlib.metadata.distributions())
    found = (file for folder in (sources.PACKAGE, path.parent) for file in folder.rglob("*.*"))
    data = [f for f in found if f.is_file() and f.suffix not in (".ipynb", ".py", ".pyc")]
    contents = sorted((file.name, file.read_bytes()) for file in (*tables, *data))
    pdf = os.environ.get("PACRL_PDF", "")
    return repr((path.name, _code(path), sys.version, versions, pdf, contents))


def _modules(path: Path) -> dict[str, str]:
    """A digest of each module that a run might import."""
    files = {file for folder in (*executing.PACKAGES, path.parent) for file in folder.rglob("*.py")}
    # A docstring matters only to a chapter that prints it.
    digest = _digest if "getsource" in _code(path) else sources.meaning
    modules = {_label(file): digest(file.read_bytes()) for file in files}
    # Through this module a chapter runs the tagged cells of others.
    cells = (c for f in sorted(path.parent.glob("*.ipynb")) for c in notebook.read(f).cells)
    tagged = [c.source for c in cells if any("plain" in t for t in c.metadata.get("tags", []))]
    modules[_label(executing.PACKAGES[1] / "cells.py")] += _digest(repr(tagged).encode())
    return modules


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _label(file: Path) -> str:
    return os.path.relpath(file.resolve(), sources.PACKAGE.resolve())


def _code(path: Path) -> str:
    book = notebook.read(path)
    return repr([*(cell.source for cell in notebook.code_cells(book)), *notebook.solutions(book)])
