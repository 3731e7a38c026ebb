"""The columns that shapes files, config files and timing tables share."""

from gemm_tuner.files import cells
from gemm_tuner.files.limits import MAX_COUNT, MAX_SIZE
from gemm_tuner.files.type_names import data_type
from gemm_tuner.problem.experiment import Shape

SIZE = cells.whole(1, MAX_SIZE)
LAYER_PARSERS: dict[str, cells.Parser] = {
    **dict.fromkeys(Shape._fields, SIZE),
    "data_type": cells.optional(data_type),
    "variant": cells.variant,
    "count": cells.optional(cells.whole(1, MAX_COUNT)),
    "network": cells.text,
}

# Other spellings of a column's name. Letter case, spaces and punctuation never matter.
ALIASES: dict[str, tuple[str, ...]] = {
    "b": ("batch", "batches", "batch_size", "batch_count"),
    "count": ("counts",),
    "data_type": ("dtype",),
    "name": ("layer", "layer_name"),
    "interleave_lhs": ("i_lhs", "il"),
    "interleave_rhs": ("i_rhs", "ir"),
    "transpose_rhs": ("t_rhs", "tr"),
    "export_image": (
        *("export_to_cl_image_rhs", "export_to_cl_image", "export_cl_image", "cl_image"),
        *("image", "img"),
    ),
}
