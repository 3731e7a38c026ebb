"""Runs the docs' `sh` and `python` blocks. Those that need a board are fenced as `console`."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from gemm_tuner.cli.app import COMMANDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LINKING = [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("notebooks/*.ipynb"))]
INTERPRETERS = {"sh": ["bash", "-euc"], "python": [sys.executable, "-c"]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    ("page", "language"),
    [(page, language) for page in PAGES for language in INTERPRETERS if blocks(page, language)],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_commands_run(page, language, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [*INTERPRETERS[language], "\n".join(blocks(page, language))]
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "timeout": 300}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", LINKING, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_page_command_and_package_is_listed():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in COMMANDS if f"`{name}`" not in readme] == []
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = (each.parent.relative_to(ROOT).parts for each in ROOT.glob("gemm_tuner/**/__init__.py"))
    assert {".".join(parts) for parts in found} <= set(listed)
