"""Finding ACL's programs and their libraries, and putting them on a board once."""

import hashlib
import logging
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from gemm_tuner.acl.programs import PROGRAMS
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.experiment import Strategy
from gemm_tuner.runners.base import RunnerLost
from gemm_tuner.runners.boards.links import Link, Local
from gemm_tuner.runners.boards.shell import Shell

log = logging.getLogger(__name__)

_REQUIRED = PROGRAMS[Strategy.RESHAPED_RHS_ONLY, True]  # it runs the probes and the drift checks
_STALE_DRAFT_MINUTES = 120


class Bundle(NamedTuple):
    folder: Path
    programs: tuple[Path, ...]
    libraries: tuple[Path, ...]
    digest: str

    def has(self, program: str) -> bool:
        return self.folder / program in self.programs


class Installed(NamedTuple):
    """Where a board has the bundle."""

    folder: str
    library_path: str


def find_bundle(folder: Path) -> Bundle:
    root = folder.resolve()
    programs = tuple(root / name for name in PROGRAMS.values() if (root / name).is_file())
    if root / _REQUIRED not in programs:
        found = f"no {_REQUIRED}" if root.is_dir() else "no such folder"
        raise InputError(expected(f"-e {folder}", "ACL's benchmark_cl_gemm* programs", found))
    # ACL's build leaves the programs in build/tests/gemm_tuner, and its libraries in build.
    candidates = (*root.parent.parent.glob("libarm_compute*.so*"), *root.glob("*.so*"))
    by_name = {path.name: path for path in candidates if path.is_file()}
    libraries = tuple(by_name[name] for name in sorted(by_name))
    digest = hashlib.sha256()
    for path in (*programs, *libraries):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return Bundle(root, programs, libraries, digest.hexdigest()[:16])


def install(bundle: Bundle, link: Link, shell: Shell) -> Installed:
    if isinstance(link, Local):
        folders = dict.fromkeys([bundle.folder, *(path.parent for path in bundle.libraries)])
        return Installed(str(bundle.folder), ":".join(map(str, folders)))
    cache = shell.output('printf %s "$cache"')
    folder = f"{cache}/acl-{bundle.digest}"
    # The shell removes its own draft, unless the power is cut. A younger one may be in use.
    stale = f"-maxdepth 1 -name 'draft-*' -mmin +{_STALE_DRAFT_MINUTES}"
    shell.run(f"find {quote(cache)} {stale} -exec rm -rf {{}} +")
    if shell.run(f"test -d {quote(folder)}").status:
        files = (*bundle.programs, *bundle.libraries)
        megabytes = sum(path.stat().st_size for path in files) / 1e6
        log.info("Copying ACL's programs to %s (%.0f MB)", link.name, megabytes)
        # A folder under its final name is whole, even after a power cut.
        draft = f"{cache}/draft-{shell.token}"
        _require(shell, link, f"mkdir -p {quote(draft)}")
        try:
            link.copy(files, draft)
        except RunnerLost as error:
            shell.run("true")  # raises too if the link is down; if not, waiting would not help
            raise _failure(link, str(error)) from None
        _require(shell, link, f"chmod 755 {quote(draft)}/* && sync")
        _require(shell, link, f"test -d {quote(folder)} || mv {quote(draft)} {quote(folder)}")
        shell.run(f"rm -rf {quote(draft)}")
    return Installed(folder, folder)


def _require(shell: Shell, link: Link, command: str) -> None:
    status, text = shell.run(command)
    if status:
        raise _failure(link, text.strip())


def _failure(link: Link, why: str) -> TunerError:
    return TunerError(f"could not copy ACL's programs to {link.name}: {why}")
