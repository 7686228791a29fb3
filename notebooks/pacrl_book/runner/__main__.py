"""Run the notebooks, from the top of a clone.

figures [NN ...]          write figures/
store [NN ...]            write figures/, and the outputs in the notebooks
check                     compare a run with figures/, and write nothing
run NN [name=value ...]   run one notebook with other parameters, into a new folder in build/runs/
exercises                 write students' copies without solutions, into a new folder in build/
"""

import argparse
import contextlib
import itertools
import signal
import sys
import tempfile
import time
from pathlib import Path

from pacrl_book.runner import executing, figures, notebook, runs, students
from pacrl_core.book import parameters

FIGURES = Path("figures")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "python -m pacrl_book.runner",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=["figures", "store", "check", "run", "exercises"])
    parser.add_argument("words", nargs="*")
    chosen = parser.parse_args(arguments)
    if chosen.command == "run":
        number, *given = chosen.words or [""]
        run(find(number), notebook.split(" ".join(given)))
    elif chosen.command == "check":
        check()
    elif chosen.command == "exercises":
        folder = new_folder(Path("build", "exercises"))
        print(f"Wrote {len(students.write(every_notebook(), folder))} files in {folder}")
    else:
        paths = sorted(set(map(find, chosen.words))) or every_notebook()
        publish(paths, with_outputs=chosen.command == "store")


def every_notebook() -> list[Path]:
    if paths := sorted(Path("notebooks").resolve().glob("[0-9][0-9]_*.ipynb")):
        return paths
    raise ValueError("there are no notebooks here: run this from the top of a clone")


def find(name: str) -> Path:
    """The notebook that "7", "07", "07_oil" or its path stands for."""
    paths = every_notebook()
    for path in paths:
        if name and Path(name).stem.zfill(2) in (path.name[:2], path.stem):
            return path
    raise ValueError(f"no notebook is {name!r}. There are: {', '.join(p.stem for p in paths)}")


def new_folder(parent: Path) -> Path:
    """A folder that nothing else has used, named after the time, so that no result is replaced."""
    parent.mkdir(parents=True, exist_ok=True)
    for attempt in itertools.count(1):
        folder = parent / f"{time.strftime('%Y-%m-%d_%H%M%S')}_{attempt}"
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def run(path: Path, texts: dict[str, str]) -> None:
    parameters.refuse_unknown(texts, notebook.declared(path))
    changed = {name: text for name, text in texts.items() if name not in ("figure_dir", "cluster")}
    book = notebook.marked(notebook.read(path), changed)
    folder = new_folder(Path("build", "runs", path.stem))
    drawn = parameters.understood("figure_dir", texts.get("figure_dir", folder), Path | None)
    given = texts | {"figure_dir": drawn and str(drawn.expanduser().resolve())}
    try:
        executing.execute(book, path, folder.resolve(), given)
    except KeyboardInterrupt:
        raise RuntimeError(f"Interrupted. What had finished is in {folder}") from None
    print(f"Wrote {folder / path.name}" + (f", and its figures in {drawn}" if drawn else ""))


def publish(paths: list[Path], with_outputs: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders = runs.refresh(paths, FIGURES, Path(scratch))
        made = figures.listed(*folders.values())
        contents = {FIGURES / name: file.read_bytes() for name, file in made.items()}
        for path in paths if with_outputs else ():
            contents[path] = notebook.with_outputs(path, folders[path] / path.name)
    prefixes = tuple(path.name[:3] for path in paths)
    theirs = (file for file in figures.listed(FIGURES).values() if file.name.startswith(prefixes))
    figures.replace(contents, obsolete=[file for file in theirs if file not in contents])
    print(f"{len(made)} files are up to date in {FIGURES}/")


def check() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        made = figures.listed(*runs.refresh(every_notebook(), FIGURES, Path(scratch)).values())
        if found := list(figures.differences(figures.listed(FIGURES), made)):
            raise ValueError("\n".join([*found, "If that is intended, run `make notebooks`."]))
    print(f"All {len(made)} files agree with {FIGURES}/")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(sys.argv[1:])
    except (ValueError, RuntimeError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The figures and notebooks are as they were.")
