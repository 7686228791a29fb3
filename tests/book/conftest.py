import nbformat
import pytest

PARAMETERS = "slope = 2.0\npoints = 3\nfigure_dir = None\ncluster = None"
SET_UP = """import matplotlib.pyplot as plt
import pandas as pd
from pacrl_core import book
from pacrl_core.checks import Count, Positive
chapter = book.Chapter("{}", globals(), slope=Positive, points=Count)
line = pd.DataFrame({{"y": [slope * x for x in range(points)]}})"""


@pytest.fixture(scope="session")
def write_notebook():
    """Write a small chapter, in which `line` is a frame, into a clone."""

    def write(clone, name, *code):
        cells = [nbformat.v4.new_markdown_cell("# A line")]
        cells += map(nbformat.v4.new_code_cell, [PARAMETERS, SET_UP.format(name[:2]), *code])
        cells[1].metadata.tags = ["parameters"]
        notebook = nbformat.v4.new_notebook(cells=cells)
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "", "language": "python"}
        path = clone / "notebooks" / f"{name}.ipynb"
        path.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, path)
        return path

    return write
