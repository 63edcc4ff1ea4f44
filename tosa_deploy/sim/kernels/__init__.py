"""One function for each operator that neither holds blocks nor touches state."""

# Importing a module registers its kernels.
from tosa_deploy.sim.kernels import (  # noqa: F401
    cast,
    convolution,
    elementwise,
    extrema,
    fft,
    indexing,
    matmul,
    moves,
    pooling,
    reduction,
    rescale,
    resize,
)
from tosa_deploy.sim.kernels.kernel_site import KERNELS, KernelSite

__all__ = ["KERNELS", "KernelSite"]
