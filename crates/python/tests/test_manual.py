"""The Python in the docstrings, the README, the manual and the notebook runs as it is written."""

import doctest
import re

import nbclient
import nbformat
import pytest

import packetloom


@pytest.mark.parametrize("module", [packetloom, packetloom._workload])
def test_a_docstring_runs(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted > 0 and outcome.failed == 0


def test_the_pages_run(root):
    blocks = 0
    for page in [root / "README.md", *root.glob("docs/**/*.md")]:
        names = {}
        for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            exec(compile(block, page, "exec"), names)  # noqa: S102
            blocks += 1
    assert blocks > 0


@pytest.mark.filterwarnings("ignore")
def test_the_notebook_runs(root):
    notebook = nbformat.read(root / "examples/placement.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    pages = [it.data.get("text/html", "") for cell in notebook.cells for it in cell.get("outputs", []) if "data" in it]
    assert any(page.startswith("<iframe") for page in pages) and any("<table" in page for page in pages)
