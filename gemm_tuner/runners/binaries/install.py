"""Finding ACL's programs and their libraries, and putting them on a board once."""

from pathlib import Path
from typing import NamedTuple

from gemm_tuner.acl.programs import PROGRAMS
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Strategy
from gemm_tuner.runners.boards.copies import copy_once, files_digest
from gemm_tuner.runners.boards.links import Link, Local
from gemm_tuner.runners.boards.shell import Shell

_REQUIRED = PROGRAMS[Strategy.RESHAPED_RHS_ONLY, True]  # it runs the probes and the drift checks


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
    return Bundle(root, programs, libraries, files_digest((*programs, *libraries)))


def install(bundle: Bundle, link: Link, shell: Shell) -> Installed:
    if isinstance(link, Local):
        folders = dict.fromkeys([bundle.folder, *(path.parent for path in bundle.libraries)])
        return Installed(str(bundle.folder), ":".join(map(str, folders)))
    files = (*bundle.programs, *bundle.libraries)
    folder = copy_once("ACL's programs", files, f"acl-{bundle.digest}", link, shell)
    return Installed(folder, folder)
