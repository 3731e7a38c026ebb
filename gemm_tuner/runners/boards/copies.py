"""Putting programs on a board once."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.runners.base import RunnerLost
from gemm_tuner.runners.boards.links import Link
from gemm_tuner.runners.boards.shell import Shell

log = logging.getLogger(__name__)

_STALE_DRAFT_MINUTES = 120


def files_digest(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def copy_once(what: str, files: Sequence[Path], name: str, link: Link, shell: Shell) -> str:
    """Gives their folder on the board. `name` must change with the files."""

    def require(command: str) -> None:
        status, text = shell.run(command)
        if status:
            raise TunerError(f"could not copy {what} to {link.name}: {text.strip()}")

    is_absent, cache = shell.run(f'printf %s "$cache"; test -d "$cache/{name}"')
    folder = f"{cache}/{name}"
    if is_absent:
        # The shell removes its own draft, unless the power is cut. A younger one may be in use.
        stale = f"-maxdepth 1 -name 'draft-*' -mmin +{_STALE_DRAFT_MINUTES}"
        shell.run(f"find {quote(cache)} {stale} -exec rm -rf {{}} +")
        if (megabytes := sum(path.stat().st_size for path in files) / 1e6) >= 1:
            log.info("Copying %s to %s (%.0f MB)", what, link.name, megabytes)
        # A folder under its final name is whole, even after a power cut.
        draft = f"{cache}/draft-{shell.token}"
        require(f"mkdir -p {quote(draft)}")
        try:
            link.copy(files, draft)
        except RunnerLost as error:
            shell.run("true")  # raises too if the link is down; if not, waiting would not help
            raise TunerError(f"could not copy {what} to {link.name}: {error}") from None
        require(f"chmod 755 {quote(draft)}/* && sync")
        require(f"test -d {quote(folder)} || mv {quote(draft)} {quote(folder)}")
        shell.run(f"rm -rf {quote(draft)}")
    return folder
