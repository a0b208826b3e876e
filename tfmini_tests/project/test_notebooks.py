"""Every notebook runs from top to bottom, and is saved with its outputs."""

import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
NOTEBOOKS = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name
)


@NOTEBOOKS
def test_it_runs(path, tmp_path):
    notebook = nbformat.read(path, 4)
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}})
    client.execute(env=os.environ | {"PYTHONPATH": str(ROOT), "IPYTHONDIR": str(tmp_path)})
    assert any(cell.get("outputs") for cell in notebook.cells)


@NOTEBOOKS
def test_it_is_saved_with_outputs_and_no_local_path(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells) and any(cell.outputs for cell in cells)
    assert not re.search(r"[\s\"'(]/(tmp|home|root|work|Users)/", path.read_text())
