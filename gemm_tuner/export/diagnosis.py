"""Why ACL never asked a file, judged by the name that its tuner keys give the GPU."""

from collections.abc import Collection

from gemm_tuner.acl.mlgo.trees import Mlgo
from gemm_tuner.acl.targets import FIFTH_GEN, UNASSIGNED, stand_in_among
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key
from gemm_tuner.export.load_lines import SOURCE_FILE, SOURCE_LINE, set_target_call, source_change


def name_problem(mlgo: Mlgo, tuner_keys: Collection[str]) -> str:
    """Empty if ACL calls the GPU by a name that the file holds, or if the keys do not tell."""
    held = {key.target for key in mlgo}
    # Other kernels' keys may say midgard on any GPU.
    asked = {key.target for key in map(parse_gemm_key, tuner_keys) if key}
    asked = asked or {FIFTH_GEN for key in tuner_keys if f"_{FIFTH_GEN}_MP" in key}
    if not asked or asked & held:
        return ""
    problem = (
        f"ACL calls this GPU {_listed(asked)}, but the file has trees only for {_listed(held)}"
    )
    if FIFTH_GEN not in asked:
        return f"{problem}. Export again with the right --target or --acl-version"
    real = held - {UNASSIGNED}
    target = real.pop() if len(real) == 1 else stand_in_among(held)
    first = "" if target else "Export again with your GPU's name as --target. "
    return f"{problem}, and no file can hold that name. {first}{renaming_advice(target)}"


def renaming_advice(target: str | None) -> str:
    return (
        f"Rename the GPU once ACL is initialised:\n  {set_target_call(target or 'g720')}\n"
        f"Or rebuild ACL with this line in {SOURCE_FILE}, after `{SOURCE_LINE}`:\n"
        f"  {source_change(target or 'g720')}"
    )


def _listed(targets: set[str]) -> str:
    return ", ".join(map(ascii, sorted(targets))) or "no GPU"
