"""From parsed options to the library's objects."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from tosa_deploy.checker import resolve_target
from tosa_deploy.cli import console
from tosa_deploy.model_file import ModelFile, open_model
from tosa_deploy.model_options import split_options
from tosa_deploy.spec.target import Target

if TYPE_CHECKING:
    from tosa_deploy.jobs.arguments import DeviceOptions


def model_from(options: Namespace, path: str | None = None) -> ModelFile:
    return open_model(path or options.model, **split_options(vars(options))[0])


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
    flags = target_flags(options)
    return file.target(source, to_pack, **flags) if file else resolve_target(None, source, **flags)


def input_options(options: Namespace) -> dict[str, Any]:
    return {
        "inputs": options.inputs or None,
        "random": options.random,
        "seed": options.seed,
        "quantize": options.quantize,
    }


def device_options(options: Namespace) -> "DeviceOptions":
    return {
        "baud": options.baud,
        "timeout": options.timeout,
        "reset": options.reset,
        "backend": options.backend,
        "ram": options.ram,
        "progress": console.Progress(),
    }
