"""From parsed options to the library's objects."""

from argparse import Namespace
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tosa_deploy.checker import resolve_target
from tosa_deploy.cli import console
from tosa_deploy.model_file import ModelFile, open_model
from tosa_deploy.spec.target import Target

if TYPE_CHECKING:
    from tosa_deploy.device.base import Device


def model_from(options: Namespace, path: str | None = None) -> ModelFile:
    return open_model(path or options.model, options.entry, dict(options.shape))


def target_flags(options: Namespace) -> dict[str, Any]:
    """Those that the user gave."""
    flags = {
        "spec": options.spec,
        "level": options.level,
        "profiles": options.profile,
        "extensions": options.extension,
        "strict": options.strict,
        "validate_function_signature": options.validate_function_signature,
        "allow_invalid_op_datatype_combinations": options.allow_invalid_op_datatype_combinations,
    }
    return {name: value for name, value in flags.items() if value is not None}


def target_from(
    options: Namespace, file: ModelFile | None, source: str | None, to_pack: bool = False
) -> Target:
    """A package's own target stands where a module's `tosa.target_env` would."""
    if file and file.package and source is None:
        from tosa_deploy.package import cpu_side

        # What its NPU lacks has been moved to the CPU, so only a new package is held to the NPU again.
        own = file.package.target if to_pack else cpu_side(file.package.target)
        return replace(own, **target_flags(options))
    return resolve_target(file.graph if file else None, source, **target_flags(options))


def device_from(options: Namespace, name: str) -> "Device":
    from tosa_deploy.device.registry import open_device

    return open_device(
        name,
        baud=options.baud,
        timeout=options.timeout,
        reset=options.reset,
        backend=options.backend,
        progress=console.Progress(),
    )
