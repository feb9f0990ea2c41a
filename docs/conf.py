"""Builds the manual as a site, from the checkout's Markdown pages. WORKSPACE.md has the command.

The source folder is the checkout itself, so that the links which work in plain Markdown work here.
"""

import re
import shutil
from pathlib import Path
from typing import Any

project = html_title = "arith_jax"
root_doc = "README"
include_patterns = ["*.md", "docs/*.*", "analysis/results/*.md", "benchmarks/README.md"]
exclude_patterns = [".*", "runs", "tests"]  # These folders are large, and hold no page.
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False

nb_execution_mode = "off"  # The tutorial holds its outputs, and a test runs it.
myst_heading_anchors = 4
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True

_UNLISTED = {
    "Every seed and method": ["analysis/results/*", "benchmarks/README"],
}


def _add_contents(app: Any, name: str, source: list[str]) -> None:
    """Makes the sidebar from the README's table of pages, with a group for each of its rows."""
    if name == root_doc:
        rows = re.findall(r"^\| (.*?) \| (\[.*) \|$", source[0].partition("## Docs")[2], re.M)
        groups = {title: re.findall(r"\]\((.*?)\)", links) for title, links in rows} | _UNLISTED
        for title, pages in groups.items():
            lines = ["```{toctree}", ":hidden:", ":glob:", f":caption: {title}", "", *pages, "```"]
            source[0] += "\n" + "\n".join(lines) + "\n"


def _drop_aliases(app: Any, kind: str, name: str, member: Any, _: Any, lines: list[str]) -> None:
    """Removes the text that Python gives a named tuple's field. Its class explains the field."""
    lines[:] = [line for line in lines if not line.startswith("Alias for field number")]


def _add_index(app: Any, error: Exception | None) -> None:
    """Makes the README the page that a browser opens first."""
    if error is None:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app: Any) -> None:
    """Registers the steps above with Sphinx."""
    app.connect("source-read", _add_contents)
    app.connect("autodoc-process-docstring", _drop_aliases)
    app.connect("build-finished", _add_index)
