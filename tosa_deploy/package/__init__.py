"""One deployable file: a graph, its device program, golden vectors and, for an Ethos-U, command streams."""

from tosa_deploy.package.assemble import pack
from tosa_deploy.package.c_source import write_c
from tosa_deploy.package.contents import Golden, Package, read_package
from tosa_deploy.package.fitting import cpu_side

__all__ = [
    "Golden",
    "Package",
    "cpu_side",
    "pack",
    "read_package",
    "write_c",
]
