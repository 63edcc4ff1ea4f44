"""Take a TOSA graph to a microcontroller or NPU, and prove that it computes the right thing there.

The names in `__all__` are the public API. Everything in the submodules may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tosa_deploy.version import __version__

if TYPE_CHECKING:
    from tosa_deploy.api import check, load, open_device, save
    from tosa_deploy.device.base import Device, Model
    from tosa_deploy.errors import (
        CheckError,
        DeviceError,
        Error,
        InputError,
        ReadError,
        RunError,
        UnpredictableError,
        UsageError,
    )
    from tosa_deploy.findings import Finding, Report
    from tosa_deploy.graph import Graph, Tensor, Variable
    from tosa_deploy.graph.builder import Builder
    from tosa_deploy.sim import register_custom
    from tosa_deploy.spec.target import Target, load_target

__all__ = [
    "Builder",
    "CheckError",
    "Device",
    "DeviceError",
    "Error",
    "Finding",
    "Graph",
    "InputError",
    "Model",
    "ReadError",
    "Report",
    "RunError",
    "Target",
    "Tensor",
    "UnpredictableError",
    "UsageError",
    "Variable",
    "__version__",
    "check",
    "load",
    "load_target",
    "open_device",
    "register_custom",
    "save",
]

# Imported on first use: `--help`, and pytest with our plugin installed, should not wait for NumPy.
_HOMES = (
    "errors",
    "findings",
    "spec.target",
    "graph",
    "api",
    "graph.builder",
    "device.base",
    "sim",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            modules = (import_module(f"{__name__}.{home}") for home in _HOMES)
            globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
