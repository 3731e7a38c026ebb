"""What users must know before they ship an exported file."""

from collections.abc import Iterable, Iterator, Sequence

from gemm_tuner.acl.file_names import TUNER_FILE
from gemm_tuner.acl.mlgo.trees import Mlgo
from gemm_tuner.acl.operators import RHS_ONLY
from gemm_tuner.acl.targets import FIFTH_GEN, UNASSIGNED, Gpu, acl_target, is_mali
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key
from gemm_tuner.acl.versions import NEWEST, OLDEST, AclVersion
from gemm_tuner.export.wishes import WishList, by_shape
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import PLAIN, Config, DataType, Layer

_RENAMINGS = (OLDEST, AclVersion(24, 1), NEWEST)  # one release for each way of naming GPUs


def gpu_warnings(gpu: Gpu, device: Device, layers: Iterable[Layer]) -> Iterator[str]:
    """Why ACL may not use the files, or they may not suit its GPU."""
    target = gpu.target
    if not is_mali(device):
        # Only OpenCL is sure to give the driver's own name. A table may call a Mali anything.
        origin = (
            "These times are not from a Mali" if device.is_described else "These times name no Mali"
        )
        if target == UNASSIGNED:
            yield f"{origin}, so ACL will not use the files."
            return
        if device.is_described:
            yield f"{origin}. A real {target} may prefer other configs."
        else:
            yield f"{origin}. They suit a {target} only if they were taken on one."
    if gpu.is_renamed:
        yield (
            f"ACL calls this GPU '{FIFTH_GEN}', and ignores the files until your program renames "
            f"it {target}."
        )
    keys = {parse_gemm_key(layer.tuner_key) for layer in layers if layer.tuner_key}
    for seen in sorted({key.target for key in keys if key} - {target, FIFTH_GEN})[:1]:
        yield (
            f"Your tuner CSV calls the GPU {seen}, but the files are for {target}. Check --target "
            "and --acl-version."
        )
    if gpu.version.is_unread:
        yield gpu.version.caveat


def export_warnings(
    wish_lists: Sequence[WishList], lost_cover: Sequence[tuple[str, DataType]]
) -> tuple[str, ...]:
    found = [x for w in wish_lists for x in gpu_warnings(w.gpu, w.device, w.model.layers)]
    found += (
        f"The file would be too large for ACL, so for {' '.join(group)} it covers only the "
        "measured shapes."
        for group in lost_cover
    )
    return tuple(dict.fromkeys(found))


def export_notes(
    wish_lists: Sequence[WishList], mlgo: Mlgo, lost_cover: Sequence[tuple[str, DataType]]
) -> tuple[str, ...]:
    """What matters less than the warnings."""
    notes: list[str] = []
    for wish_list in (each for each in wish_lists if each.gpu.target != UNASSIGNED):
        notes += (*_name_notes(wish_list), *_row_notes(wish_list))
    notes += (note for wish_list in wish_lists for note in _shared_leaf_notes(wish_list))
    notes += (
        f"{each.gpu.target} {each.data_type}: {count} tuned layers also answer for the sizes "
        "around them, within the ranges that you gave."
        for each in wish_lists
        if (each.gpu.target, each.data_type) not in lost_cover
        and (count := sum(wish.is_claimed and bool(wish.spans) for wish in each.wishes))
    )
    notes += _image_notes(mlgo)
    return tuple(dict.fromkeys(notes))


def _name_notes(wish_list: WishList) -> Iterator[str]:
    target, device = wish_list.gpu.target, wish_list.device
    names = {version: acl_target(device.name, version) for version in _RENAMINGS}
    if is_mali(device) and not wish_list.gpu.is_renamed and set(names.values()) != {target}:
        listed = ", ".join(f"'{name}' in {version}" for version, name in names.items())
        yield f"The files need an ACL that calls the GPU '{target}'. {device.name} is {listed}."


def _row_notes(wish_list: WishList) -> Iterator[str]:
    device = wish_list.device
    keys = [key for layer in wish_list.model.layers if (key := parse_gemm_key(layer.tuner_key))]
    if not (own := device.compute_units):
        yield (
            f"{TUNER_FILE} gets no new rows, since the times do not say how many cores the GPU "
            "has. ACL's own tuner will find the local sizes."
        )
    elif (others := {key.cores for key in keys} - {own}) or not is_mali(device):
        yours = f" Your tuner CSV is from a GPU with {min(others)} cores." if others else ""
        rows = f"the new rows of {TUNER_FILE}"
        yield f"Only a GPU with {own} cores, like {device.name}, uses {rows}.{yours}"
    elif all(wish.layer.variant == PLAIN and not wish.layer.tuner_key for wish in wish_list.wishes):
        yield (
            f"The new rows of {TUNER_FILE} match only plain GEMM calls, since you gave bare "
            "shapes. For a network's layers, tune its model or ACL's tuner CSV."
        )


def _shared_leaf_notes(wish_list: WishList) -> Iterator[str]:
    for wishes in by_shape(wish_list.wishes).values():
        if len(group := dict.fromkeys(str(wish.layer.shape) for wish in wishes)) > 1:
            yield (
                f"The shapes {' and '.join(group)} share one config: ACL compares sizes in "
                "float32, where they are equal."
            )


def _image_notes(mlgo: Mlgo) -> Iterator[str]:
    leaves = {value for tree in mlgo.values() for value in tree.values if isinstance(value, Config)}
    if any(leaf.export_image and leaf.strategy is RHS_ONLY for leaf in leaves):
        yield (
            "Some configs use cl_image, which ACL refuses for a float GEMM whose RHS changes. If "
            "your program has such GEMMs, list them in the shapes with constant_rhs = 0."
        )
