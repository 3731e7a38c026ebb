"""A family that is added to a copy of the package, in three files, works in the commands."""

import io
import shutil
from importlib.resources import files

import pandas as pd
import pytest

RECORD = """
from gemm_tuner.problem.families import reshaped
from gemm_tuner.problem.families.record import AclNames, OutputStage

FAMILY = reshaped.FAMILY._replace(
    output_stage=OutputStage.FUSED, macros=lambda _: {"OWN_MACRO": 1}, acl=AclNames()
)
"""


@pytest.fixture
def run(tmp_path, run_cli):
    package = tmp_path / "gemm_tuner"
    shutil.copytree(files("gemm_tuner"), package)
    for data in ("kernels_cl", "configs"):
        shutil.copytree(files(f"gemm_tuner.{data}"), package / data, dirs_exist_ok=True)

    kernel = (package / "kernels_cl/reshaped.cl").read_text()
    (package / "kernels_cl/added.cl").write_text(f"#if OWN_MACRO\n{kernel}#endif\n")
    (package / "problem/families/added.py").write_text(RECORD)
    listing, last = package / "problem/experiment.py", '    RESHAPED = "reshaped"\n'
    listing.write_text(listing.read_text().replace(last, f'{last}    ADDED = "added"\n'))

    def run(command):
        done = run_cli(*command.split(), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_a_new_family_is_swept_and_checked_but_never_exported(run, tmp_path):
    (tmp_path / "shapes.csv").write_text("37,21,50,2\n")
    (tmp_path / "added.csv").write_text("4,4,4,2,2,1,1,1\n")
    (tmp_path / "known.csv").write_text("1,4,4\n")
    run("sweep -g shapes.csv -d qasymm8 -o out -c added.csv -s added")
    run("sweep -g shapes.csv -d qasymm8 -o out -c known.csv")

    added = pd.read_csv(io.StringIO(run("results out"))).set_index("strategy").loc["added"]
    assert (added["status"], added["checked"]) == ("ok", True)
    assert added["reshape_lhs_us"] > 0 and added["row_sums_us"] > 0

    run("train out -o model.json")
    run("export model.json -o files --target g610")
    assert "added" not in (tmp_path / "files/heuristics.mlgo").read_text()
    assert "native" in run("query files/heuristics.mlgo -g shapes.csv -d qasymm8")
