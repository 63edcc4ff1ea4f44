"""The kernels in firmware_stubs/kernels/helium."""

from tosa_deploy.compiler.steps import Kernel

_PRODUCTS = ("CONV2D", "MATMUL", "RESCALE", "CLAMP")
_DEPTHWISE = ("DEPTHWISE_CONV2D", "RESCALE", "CLAMP")
_SUMS = ("ADD", "SUB", "RESCALE", "CLAMP")


def _kernel(number: int, name: str, operators: tuple[str, ...]) -> Kernel:
    return Kernel(number, f"helium_{name}", operators, ("helium",))


KERNELS = (
    CONVOLVE := _kernel(192, "convolve", _PRODUCTS),
    DENSE := _kernel(193, "dense", _PRODUCTS),
    DEPTHWISE := _kernel(194, "depthwise", _DEPTHWISE),
    DEPTHWISE_DIRECT := _kernel(195, "depthwise_direct", _DEPTHWISE),
    AVERAGE_POOL := _kernel(196, "average_pool", ("AVG_POOL2D", "CLAMP")),
    MAX_POOL := _kernel(197, "max_pool", ("MAX_POOL2D", "CLAMP")),
    MATMUL := _kernel(198, "matmul", ("MATMUL", "RESCALE", "CLAMP")),
    BINARY := _kernel(199, "binary", ("MUL", "MAXIMUM", "MINIMUM", *_SUMS)),
    LINEAR_ADD := _kernel(200, "linear_add", _SUMS),
    TABLE := _kernel(201, "table", ("TABLE",)),
    CONVOLVE_WIDE := _kernel(202, "convolve_wide", _PRODUCTS),
    DEPTHWISE_SMALL := _kernel(203, "depthwise_small", _DEPTHWISE),
)
