from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.tuning_files import chosen_configs

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def run_notebook(name, folder):
    """On the real OpenCL device. Returns every cell's outputs."""
    notebook = nbformat.read(NOTEBOOKS / name, as_version=4)
    options = {"timeout": 600, "startup_timeout": 300, "resources": {"metadata": {"path": folder}}}
    NotebookClient(notebook, **options).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_the_first_notebook_ends_with_a_file_that_acl_obeys(tmp_path):
    run_notebook("shapes-to-tuning-file.ipynb", tmp_path)
    # A layer that is no faster beyond noise is rightly left to ACL.
    assert any(chosen_configs(tmp_path / "out/g610/heuristics.mlgo", "g610", "bert_tiny"))
    assert (tmp_path / "out/tuned/report.html").exists()


def test_the_second_notebook_draws_what_it_measured(tmp_path):
    outputs = run_notebook("exploring-results.ipynb", tmp_path)
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert "gemm_mm_reshaped_only_rhs" in outputs[-1].data["text/plain"]


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_stored_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells)
