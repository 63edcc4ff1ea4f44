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
    from tosa_deploy.jobs.evaluate import EvaluateResult, evaluate
    from tosa_deploy.jobs.on_device import compare, profile
    from tosa_deploy.jobs.pack import pack
    from tosa_deploy.jobs.quantize import QuantizeResult, quantize
    from tosa_deploy.jobs.results import CompareResult, MismatchError, PackResult, ProfileResult, SuiteResult
    from tosa_deploy.jobs.suite import run_suite
    from tosa_deploy.jobs.tensor_files import read_tensors, write_tensors
    from tosa_deploy.sim import register_custom
    from tosa_deploy.spec.target import Target, load_target

__all__ = [
    "Builder",
    "CheckError",
    "CompareResult",
    "Device",
    "DeviceError",
    "Error",
    "EvaluateResult",
    "Finding",
    "Graph",
    "InputError",
    "MismatchError",
    "Model",
    "PackResult",
    "ProfileResult",
    "QuantizeResult",
    "ReadError",
    "Report",
    "RunError",
    "SuiteResult",
    "Target",
    "Tensor",
    "UnpredictableError",
    "UsageError",
    "Variable",
    "__version__",
    "check",
    "compare",
    "evaluate",
    "load",
    "load_target",
    "open_device",
    "pack",
    "profile",
    "quantize",
    "read_tensors",
    "register_custom",
    "run_suite",
    "save",
    "write_tensors",
]

# Imported on first use: `--help`, and pytest with our plugin installed, should not wait for NumPy.
_HOMES = {
    "api": "check load open_device save",
    "device.base": "Device Model",
    "errors": "CheckError DeviceError Error InputError ReadError RunError UnpredictableError UsageError",
    "findings": "Finding Report",
    "graph": "Graph Tensor Variable",
    "graph.builder": "Builder",
    "jobs.evaluate": "EvaluateResult evaluate",
    "jobs.on_device": "compare profile",
    "jobs.pack": "pack",
    "jobs.quantize": "QuantizeResult quantize",
    "jobs.results": "CompareResult MismatchError PackResult ProfileResult SuiteResult",
    "jobs.suite": "run_suite",
    "jobs.tensor_files": "read_tensors write_tensors",
    "sim": "register_custom",
    "spec.target": "Target load_target",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
