"""The static site: the README, the notebooks with their stored outputs, docs/ and the API."""

import re
import shutil
from pathlib import Path

project = html_title = "pacrl"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.mathjax", "sphinx-mathjax-offline"]

root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "notebooks/*.ipynb",
    "docs/*.md",
    "docs/site/api.rst",
]
exclude_patterns = [".*", "build"]

nb_execution_mode = "off"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # pydantic's annotations print as pages of constraints
default_role = "literal"

html_theme = "furo"
html_show_copyright = html_copy_source = False

CONTENTS = """
```{toctree}
:caption: Chapters
:glob:
:hidden:
notebooks/*
```

```{toctree}
:caption: Reference
:glob:
:hidden:
docs/*
docs/site/api
```
"""


def add_contents(app, name, source):
    if name == root_doc:
        source[0] += CONTENTS
    elif name == "docs/site/api":
        for module in sorted(Path(app.srcdir).glob("pacrl_core/plots/[!_]*.py")):
            source[0] += f"\n.. automodule:: pacrl_core.plots.{module.stem}\n"
    elif name == "CHANGELOG":
        source[0] = "---\norphan: true\n---\n" + source[0]


def keep_public(app, what, name, thing, skip, options):
    """A public function or class is listed even when its name says it all."""
    if what == "module" and callable(thing) and not name.startswith("_"):
        return False


def escape_mathematics(app, what, name, thing, options, lines):
    """Docstrings write V*, |x| and n_ as plain text, which reStructuredText takes for markup."""
    marks = re.compile(r"(`[^`]*`)|([*|]|_(?!\w))")
    lines[:] = marks.sub(lambda found: found[1] or f"\\{found[2]}", "\n".join(lines)).split("\n")


def add_index(app, error):
    if not error:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", keep_public)
    app.connect("autodoc-process-docstring", escape_mathematics)
    app.connect("build-finished", add_index)
