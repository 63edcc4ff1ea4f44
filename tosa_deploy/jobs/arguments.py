"""From the forms in which callers give models, devices and tensors to the library's own."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from tosa_deploy import api
from tosa_deploy.checker import check_runnable, obstacles_to_running
from tosa_deploy.device.base import Device
from tosa_deploy.device.registry import open_device, require_gdb
from tosa_deploy.errors import CheckError, InputError, UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.formats.tensors import Arrays, Source
from tosa_deploy.graph import Graph
from tosa_deploy.jobs.results import PackResult
from tosa_deploy.link.client import Progress
from tosa_deploy.model_file import ModelFile, open_model
from tosa_deploy.model_options import ModelOptions
from tosa_deploy.regression.stimulus import Stimulus
from tosa_deploy.spec.elements import Array
from tosa_deploy.spec.target import Target

ModelLike = PathLike | Graph | PackResult | ModelFile
TargetLike = Target | PathLike
_OneSource = PathLike | Array | Mapping[Any, ArrayLike | PathLike]
Tensors = _OneSource | Sequence[PathLike | Array] | Sequence[Mapping[Any, ArrayLike]]
"""A file, an array, or a dict of either by name; a list of files or arrays; or a dict for each invocation."""


class DeviceOptions(TypedDict, total=False):
    """For the devices that are given by name."""

    baud: int
    timeout: float | None
    reset: str
    backend: str | None
    ram: str | Sequence[str] | None
    progress: Progress | None


class RunOptions(ModelOptions, DeviceOptions):
    """For a function that takes both a model and a device."""


def as_model(model: ModelLike, **options: Unpack[ModelOptions]) -> ModelFile:
    if isinstance(model, str | os.PathLike):
        return open_model(model, **options)
    if isinstance(model, Graph):
        model = ModelFile(model.source or "the graph", model)
    elif isinstance(model, PackResult):
        model = model.file
    if not isinstance(model, ModelFile):
        raise UsageError(f"a model is a path, a Graph or what `pack` returned, not {type(model).__name__}")
    return model.choose(**options)


def model_to_run(model: ModelLike, target: TargetLike | None, options: ModelOptions) -> ModelFile:
    """Any legal graph that the device takes may run, unless a target is asked for."""
    file = as_model(model, **options)
    if target is not None:
        resolved = file.target(target)
        check = api.check if resolved.has_budget or resolved.npu else check_runnable
        report = obstacles_to_running(check(file.runnable, resolved))
        if not report.ok:
            raise CheckError(report)
    return file


def opener(options: DeviceOptions, target: TargetLike | None = None) -> Callable[[str], Device]:
    """The target tells a gdb:// device its core."""
    if unknown := options.keys() - DeviceOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return partial(open_device, core=target, **options)


def _as_device(device: object) -> str | Device:
    if isinstance(device, str | os.PathLike):
        return str(os.fspath(device))
    if not isinstance(device, Device):
        raise UsageError(f"a device is a name or an open Device, not {type(device).__name__}")
    return device


def device_list(devices: str | Device | Iterable[str | Device] | None) -> list[str | Device]:
    """One stands for a list of one."""
    if isinstance(devices, Iterable) and not isinstance(devices, str):
        return [*map(_as_device, devices)]
    return [] if devices is None else [_as_device(devices)]


def using(
    device: str | Device, options: DeviceOptions, target: TargetLike | None = None
) -> AbstractContextManager[Device]:
    """A device that the caller opened stays open."""
    open_named = opener(options, target)
    if isinstance(device := _as_device(device), str):
        require_gdb([device], ram=options.get("ram"))
        return open_named(device)
    if options:
        raise UsageError(f"{device.name} is already open, so give `{min(options)}` to open_device")
    return nullcontext(device)


def require_output_path(output: object) -> None:
    """A target is easily given in its place."""
    if not isinstance(output, str | os.PathLike | None):
        raise UsageError(f"`output` is a path, not {type(output).__name__}; the target comes after it")


def as_stimulus(
    inputs: Tensors | None,
    random: int | None,
    seed: int,
    quantize: bool,
    expected: Tensors | None = None,
    state: Tensors | None = None,
    expected_state: Tensors | None = None,
) -> Stimulus[Source]:
    for name, value, least in (("random", 1 if random is None else random, 1), ("seed", seed, 0)):
        if not isinstance(value, int | np.integer) or value < least:
            raise UsageError(f"`{name}` must be a whole number of {least} or more, not {value!r}")
    if random and inputs is not None:
        raise UsageError("give either `inputs` or `random`, not both")
    return Stimulus(
        sources(inputs, "inputs"),
        random,
        seed,
        quantize,
        _one_source(state, "state"),
        sources(expected, "expected"),
        _one_source(expected_state, "expected_state"),
    )


def sources(given: Tensors | None, argument: str) -> list[Source]:
    """`argument` names the arrays in errors and reports."""
    label = f"`{argument}`"
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        return [given]
    if isinstance(given, Mapping):
        files = {key: one for key, one in given.items() if isinstance(one, str | os.PathLike)}
        arrays: dict[str | None, Any] = {str(key): one for key, one in given.items() if key not in files}
        named: list[Source] = [f"{key}={os.fspath(file)}" for key, file in files.items()]
        return [*named, Arrays(label, arrays)] if arrays or not files else named
    if hasattr(given, "__array__"):
        return [Arrays(label, {None: given})]
    items: list[Any] = list(given) if isinstance(given, Sequence) else []
    if items and all(isinstance(one, Mapping) for one in items):
        return [Arrays(label, _stacked(items, label), len(items))]
    if items and all(isinstance(one, str | os.PathLike) or hasattr(one, "__array__") for one in items):
        return [source for one in items for source in sources(one, argument)]
    raise InputError(
        f"{label} must be a file, a NumPy array, a dict of those by name, or a list of one or more of them"
    )


def _one_source(given: Tensors | None, argument: str) -> Source | None:
    found = sources(given, argument)
    if len(found) > 1:
        raise InputError(f"`{argument}` must be one file, or arrays by variable name or uid")
    return next(iter(found), None)


def _stacked(invocations: Sequence[Mapping[Any, ArrayLike]], label: str) -> dict[str | None, Array]:
    def layout(values: Mapping[Any, ArrayLike]) -> dict[Any, object]:
        return {key: (np.shape(one), np.asarray(one).dtype) for key, one in values.items()}

    try:
        first = layout(invocations[0])
        odd = next((index for index, one in enumerate(invocations) if layout(one) != first), None)
    except ValueError as error:
        raise InputError(f"{label}: a value is not an array: {error}") from error
    if odd is not None:
        raise InputError(f"{label}: invocation {odd} differs from the first in its names, shapes or types")
    return {str(key): np.stack([np.asarray(one[key]) for one in invocations]) for key in first}
