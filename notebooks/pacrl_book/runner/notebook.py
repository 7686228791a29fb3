"""A notebook as a file: what it declares, and the form in which its outputs are committed."""

import copy
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from pacrl_core.book import parameters

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
ADDED = "injected-parameters"
"""The tag of the cells that a run adds."""

AT_DEFAULTS = "*At the default parameters:*"
"""How each cell tagged `at-defaults` begins: prose that reads the default run."""


def read(path: Path) -> NotebookNode:
    return nbformat.read(path, as_version=4)


def is_tagged(cell: Any, tag: str) -> bool:
    return tag in cell["metadata"].get("tags", [])


def marked(notebook: NotebookNode, changed: dict[str, str]) -> NotebookNode:
    """The notebook, with a warning on the prose that these parameters may not bear out."""
    settings = ", ".join(f"`{name}={text}`" for name, text in changed.items())
    warning = f"**Written for the default parameters. With {settings} it may not hold:**"
    for cell in notebook.cells:
        if changed and is_tagged(cell, "at-defaults"):
            cell.source = cell.source.replace(AT_DEFAULTS, warning)
    return notebook


def tidy(notebook: Any) -> None:
    """Drop the metadata that tells of a machine or a front end, and not of the chapter."""
    notebook["metadata"] = copy.deepcopy(METADATA)
    for cell in notebook["cells"]:
        tags = cell["metadata"].get("tags")
        cell["metadata"] = {"tags": tags} if tags else {}


def before_saving(model: dict[str, Any], path: str, **_: Any) -> None:
    """JupyterLab's `pre_save_hook`: without it, merely opening a chapter changes its file."""
    if model["type"] == "notebook" and re.fullmatch(r"/?notebooks/\d\d_\w+\.ipynb", path):
        tidy(model["content"])


def code_cells(notebook: NotebookNode) -> list[Any]:
    """The notebook's own code cells."""
    cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    return [cell for cell in cells if not is_tagged(cell, ADDED)]


def solutions(notebook: NotebookNode) -> list[str]:
    """The code of the folded solutions, to run after the notebook's own with strict checks."""
    folded = (cell for cell in notebook.cells if is_tagged(cell, "solution"))
    code = [c for cell in folded for c in re.findall(r"```python\n(.*?)```", cell.source, re.S)]
    return ["import pacrl_book.exercises; pacrl_book.exercises.strict = True", *code]


def declared(path: Path) -> list[str]:
    """The names in the parameters cell."""
    cells = code_cells(read(path))
    if not cells or not is_tagged(cells[0], "parameters"):
        raise ValueError(f"{path.name}: the first code cell must be tagged `parameters`")
    return parameters.assigned(cells[0].source)


def split(text: str) -> dict[str, str]:
    """The parameters in text such as "lam=50 alphas=[0, 0.25]"."""
    before, *parts = re.split(r"(?:^|\s)([\w-]+)\s*=", text.strip())
    names, values = parts[::2], [value.strip(" ,").strip("'\"") for value in parts[1::2]]
    if before or not all(values) or len(set(names)) < len(names):
        raise ValueError(f"{text!r}: give each parameter once, as in 'lam=50 seeds=20'")
    return dict(zip(names, values, strict=True))


def with_outputs(path: Path, executed: Path) -> bytes:
    """The notebook at `path` with the outputs of a run, less all that differs between runs."""
    notebook = read(path)
    notebook.cells = [cell for cell in notebook.cells if not is_tagged(cell, ADDED)]
    tidy(notebook)
    cells, ran = code_cells(notebook), code_cells(read(executed))
    if [cell.source for cell in cells] != [cell.source for cell in ran]:
        raise ValueError(f"{path.name} was edited while it ran: run it again")
    for count, (cell, done) in enumerate(zip(cells, ran, strict=True), start=1):
        cell.execution_count = count
        cell.outputs = _steady(done.outputs, count, path)
    return (nbformat.writes(nbformat.from_dict(notebook)) + "\n").encode()


def _steady(outputs: list[Any], count: int, path: Path) -> list[Any]:
    kept: list[Any] = []
    for output in outputs:
        if output.get("name") == "stderr":
            print(f"{path.name}, cell {count}, wrote to stderr:\n{output.text}", file=sys.stderr)
            continue
        text = output.get("text") or output.get("data", {}).get("text/plain", "")
        folders = (path.resolve().parents[1], Path.home(), sys.prefix, tempfile.gettempdir())
        if re.search("|".join(re.escape(f"{folder}/") for folder in folders), text):
            raise ValueError(f"{path.name}, cell {count}, shows a path of this machine:\n{text}")
        output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
        if "execution_count" in output:
            output.execution_count = count
        if "text" in output and kept and "text" in kept[-1]:
            kept[-1].text += output.text  # timing decides where a stream is cut
        else:
            kept.append(output)
    return kept
