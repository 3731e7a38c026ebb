"""What we call our own files in an output folder."""

from pathlib import Path

MODEL_FILE = "model.json"
REPORT_FILE = "report.html"


def files_named(folder: Path, name: str) -> list[Path]:
    """The folder's own, or else its subfolders': a run on several devices has one for each."""
    return [*folder.glob(name)] or sorted(folder.glob(f"*/{name}"))
