"""What users must know before they ship an exported file."""

from collections.abc import Iterator, Sequence

from gemm_tuner.acl.file_names import TUNER_FILE
from gemm_tuner.acl.mlgo.trees import Mlgo
from gemm_tuner.acl.operators import RHS_ONLY
from gemm_tuner.acl.targets import FIFTH_GEN, UNASSIGNED, acl_target, is_mali
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key
from gemm_tuner.acl.versions import NEWEST, OLDEST, AclVersion
from gemm_tuner.export.wishes import WishList, by_shape
from gemm_tuner.problem.experiment import PLAIN, Config, DataType

_RENAMINGS = (OLDEST, AclVersion(24, 1), NEWEST)  # one release for each way of naming GPUs


def export_notes(
    wish_lists: Sequence[WishList], mlgo: Mlgo, lost_cover: Sequence[tuple[str, DataType]]
) -> tuple[str, ...]:
    notes = [each.gpu.version.caveat for each in wish_lists if each.gpu.version.is_unread]
    notes += (note for wish_list in wish_lists for note in _device_notes(wish_list))
    notes += (note for wish_list in wish_lists for note in _shared_leaf_notes(wish_list))
    notes += (
        f"{each.gpu.target} {each.data_type}: {count} claimed layers also answer for the sizes "
        "around them, within the ranges that were tuned."
        for each in wish_lists
        if (each.gpu.target, each.data_type) not in lost_cover
        and (count := sum(wish.is_claimed and bool(wish.spans) for wish in each.wishes))
    )
    notes += _image_notes(mlgo)
    notes += (
        f"to fit ACL's limit on nodes, the {' '.join(group)} trees answer for no further shapes."
        for group in lost_cover
    )
    return tuple(dict.fromkeys(notes))


def _device_notes(wish_list: WishList) -> Iterator[str]:
    target, device = wish_list.gpu.target, wish_list.device
    if target == UNASSIGNED:
        yield (
            f"{device.name} is not known to be a Mali, so its trees are filed under "
            f"'{UNASSIGNED}', which ACL never asks for. --target names a GPU."
        )
        return
    if is_renamed := wish_list.gpu.is_renamed:
        yield (
            f"ACL {wish_list.gpu.version} calls this GPU '{FIFTH_GEN}', which no file can hold. It "
            f"uses the files only once set_target has renamed it '{target}', as the lines below do."
        )
    if not is_mali(device):
        yield from _foreign_device_notes(wish_list)
    elif not is_renamed:
        names = {version: acl_target(device.name, version) for version in _RENAMINGS}
        if set(names.values()) != {target}:
            listed = ", ".join(f"'{name}' in {version}" for version, name in names.items())
            yield f"the trees need an ACL that calls the GPU '{target}'. {device.name} is {listed}."
    keys = [key for layer in wish_list.model.layers if (key := parse_gemm_key(layer.tuner_key))]
    for seen in sorted({key.target for key in keys} - {target, FIFTH_GEN}):
        yield (
            f"your tuner CSV calls the GPU '{seen}', and that ACL will not use trees for "
            f"'{target}'. Check --target and --acl-version."
        )
    if not device.compute_units:
        yield (
            f"{TUNER_FILE} gets no rows for {device.name}, since its keys need the GPU's core "
            "count. Let ACL's own tuner find the local sizes."
        )
    elif cores := {key.cores for key in keys} - {device.compute_units}:
        yield (
            f"your tuner CSV is from a GPU with {min(cores)} cores, which will not use the new "
            f"rows of {TUNER_FILE}: they are for the {device.compute_units} of {device.name}."
        )
    elif all(wish.layer.variant == PLAIN and not wish.layer.tuner_key for wish in wish_list.wishes):
        yield (
            f"rows of {TUNER_FILE} made from bare shapes match only plain GEMM calls. For a "
            "network's layers, tune its model or ACL's tuner CSV."
        )


def _foreign_device_notes(wish_list: WishList) -> Iterator[str]:
    target, device = wish_list.gpu.target, wish_list.device
    # Only OpenCL is sure to give the driver's own name. A table may call a Mali anything.
    is_sure = device.is_described
    origin = f"not from a {target}, so" if is_sure else f"which may be no {target}. If it is none,"
    yield (
        f"these times are from {device.name}, {origin} the best configs and local sizes on a "
        f"{target} may be others: tune on the board."
    )
    if cores := device.compute_units:
        yield (
            f"the new keys of {TUNER_FILE} end in {target}_MP{cores}: {cores} is the core count of "
            f"{device.name}, not your board's. A GPU with another count uses none of them."
        )


def _shared_leaf_notes(wish_list: WishList) -> Iterator[str]:
    for wishes in by_shape(wish_list.wishes).values():
        if len(group := dict.fromkeys(str(wish.layer.shape) for wish in wishes)) > 1:
            yield (
                f"the shapes {' and '.join(group)} share one leaf: ACL compares sizes in float32, "
                "where they are equal."
            )


def _image_notes(mlgo: Mlgo) -> Iterator[str]:
    leaves = {value for tree in mlgo.values() for value in tree.values if isinstance(value, Config)}
    if any(leaf.export_image and leaf.strategy is RHS_ONLY for leaf in leaves):
        yield (
            "some leaves use cl_image, which fails ACL's validation for a float GEMM whose RHS is "
            "not constant. If you run any, list them in the shapes with constant_rhs = 0."
        )
