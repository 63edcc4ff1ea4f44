"""Turns groups of operators into calls of fused kernels, laid out for a core."""

from tosa_deploy.compiler.steps import Core, Kernel, Optimize, Schedule
from tosa_deploy.graph import Block

KERNELS: tuple[Kernel, ...] = ()


def fuse(block: Block, core: Core, optimize: Optimize) -> Schedule:
    return list(block.operators)
