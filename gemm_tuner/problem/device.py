"""What we know of a device. Limits are 0 where the runner cannot tell."""

from msgspec import Struct

UNKNOWN_GPU = "unknown GPU"  # how a name starts where the source does not tell it
FP16 = "cl_khr_fp16"
IMAGE_FROM_BUFFER = "cl_khr_image2d_from_buffer"
KHR_DOT = "cl_khr_integer_dot_product"
ARM_DOT = "cl_arm_integer_dot_product_int8"
ARM_DOT_ACCUMULATE = "cl_arm_integer_dot_product_accumulate_int8"
ARM_NON_UNIFORM = "cl_arm_non_uniform_work_group_size"
ARM_MATRIX_MULTIPLY = "cl_arm_matrix_multiply"
DOT_PRODUCTS = (KHR_DOT, ARM_DOT_ACCUMULATE, ARM_DOT)
USED_EXTENSIONS = (FP16, IMAGE_FROM_BUFFER, *DOT_PRODUCTS, ARM_NON_UNIFORM, ARM_MATRIX_MULTIPLY)


class Device(Struct, frozen=True, omit_defaults=True):
    name: str  # CL_DEVICE_NAME
    driver: str = ""  # CL_DRIVER_VERSION
    version: str = ""  # CL_DEVICE_VERSION
    platform: str = ""
    is_gpu: bool = True
    compute_units: int = 0
    extensions: tuple[str, ...] = ()  # those among USED_EXTENSIONS
    non_uniform_work_groups: bool = False
    max_work_group_size: int = 0
    max_work_item_sizes: tuple[int, int, int] = (0, 0, 0)
    image_max_width: int = 0  # pixels, like the next two
    image_max_height: int = 0
    image_pitch_alignment: int = 0
    memory_bytes: int = 0
    max_allocation_bytes: int = 0
    shares_host_memory: bool = False
    timer_tick_ns: int = 0

    @property
    def is_described(self) -> bool:
        """Whether OpenCL itself gave the name and limits, and not a table or a guess."""
        return bool(self.max_work_group_size)
