"""How a model is to be read.

A new option takes a key in `LaterOptions`, a flag in `cli/options.add_model` whose `dest` is that key,
and a line in `read_options`.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike

from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.formats.detect import FileKind, file_content, kind_of
from tosa_deploy.graph import Graph
from tosa_deploy.spec.elements import Array

if TYPE_CHECKING:
    from collections.abc import Callable

    from tosa_deploy.graph.port_names import Scale
    from tosa_deploy.importers.imported import ImportOptions
    from tosa_deploy.records import Record

Shapes = Mapping[str, Sequence[int]]

APPROXIMATIONS = ("quantize", "activations", "rounding")


class LaterOptions(TypedDict, total=False):
    """All but `entry` and `shapes`, which are named parameters of `load`."""

    fix: Mapping[str, ArrayLike | PathLike] | None
    """The inputs that become constants, each with a number, an array or an .npy file."""
    state_pairs: Mapping[str, str] | None
    """The inputs that become variables, each with the output that gives its next value."""
    scales: "Mapping[str, Scale] | None"
    """For integer inputs and outputs: a scale, or a scale and a zero point."""
    rename: Mapping[str, str] | None
    """New names for inputs, outputs and variables."""
    approximate: Collection[str] | None
    """The cheaper, inexact forms that an importer may use: some of APPROXIMATIONS, or `all`."""


class ModelOptions(LaterOptions, total=False):
    """The keywords of every function that takes a model. None is the same as an absent key."""

    entry: str | None
    shapes: Shapes | None


SUITE_KEYS = ("entry", "shape", "fix", "state_pairs", "scales", "rename", "approximate")
_BY_NAME = {
    "shapes": "shapes",
    "fix": "values",
    "state_pairs": "output names",
    "scales": "scales",
    "rename": "names",
}


def read_options(record: "Record", resolve: "Callable[[str], PathLike]") -> ModelOptions:
    """From a suite's [[model]]. `resolve` finds a file that it names."""
    shapes, pairs = record.get("shape", dict) or {}, record.get_record("state_pairs")
    if not all(
        isinstance(shape, list) and all(type(extent) is int for extent in shape) for shape in shapes.values()
    ):
        record.fail("`shape` must be like { input = [1, 49, 10] }")
    fixed, names = record.get_record("fix").content, record.get_record("rename")
    return {
        "entry": record.get("entry", str),
        "shapes": shapes,
        "fix": {name: resolve(one) if isinstance(one, str) else one for name, one in fixed.items()},
        "state_pairs": {name: pairs.require(name, str) for name in pairs.content},
        "scales": record.get("scales", dict),
        "rename": {name: names.require(name, str) for name in names.content},
        "approximate": record.get("approximate", list),
    }


def split_options(keywords: Mapping[str, Any]) -> tuple[ModelOptions, Any]:
    """A function's keywords, as the model's and the rest."""
    own = {key: value for key, value in keywords.items() if key in ModelOptions.__annotations__}
    return cast(ModelOptions, own), {key: value for key, value in keywords.items() if key not in own}


def check_options(options: ModelOptions) -> None:
    if unknown := split_options(options)[1]:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for key, holds in _BY_NAME.items():
        if not isinstance(given := options.get(key), Mapping | None):
            raise UsageError(f"`{key}` must be a dict of {holds} by input name, not {type(given).__name__}")
    pairs = options.get("state_pairs") or {}
    if not all(isinstance(name, str) for name in pairs.values()):
        raise UsageError("`state_pairs` must be like {'state_in': 'state_out'}")
    if both := pairs.keys() & (options.get("fix") or {}).keys():
        raise UsageError(f"input '{min(both)}' cannot be both fixed and a state")
    _approximations(options)


def _approximations(options: ModelOptions) -> Collection[str]:
    given = options.get("approximate") or ()
    names = list(given) if isinstance(given, Collection) and not isinstance(given, str) else [given]
    if unknown := [name for name in names if name not in (*APPROXIMATIONS, "all")]:
        raise UsageError(
            f"{unknown[0]!r} cannot be approximated; choose from {', '.join(APPROXIMATIONS)} or all"
        )
    return APPROXIMATIONS if "all" in names else names


def in_own_names(options: ModelOptions) -> ModelOptions:
    """The other options may call a tensor by its new name, though it is renamed last."""
    renames = options.get("rename") or {}
    old = {new: name for name, new in renames.items() if isinstance(new, str) and new not in renames}
    changed: Any = dict(options)
    for key in _BY_NAME.keys() - {"rename"}:
        changed[key] = {old.get(name, name): value for name, value in (changed.get(key) or {}).items()}
    changed["state_pairs"] = {
        name: old.get(output, output) for name, output in changed["state_pairs"].items()
    }
    return cast(ModelOptions, changed)


def for_ports(options: ModelOptions, graph: Graph) -> ModelOptions:
    """Only those that name an input or an output of the graph."""
    names = {tensor.name for tensor in (*graph.inputs, *graph.outputs)}
    given: Any = options
    kept = {
        key: {name: one for name, one in (given.get(key) or {}).items() if name in names} for key in _BY_NAME
    }
    return cast(ModelOptions, kept)


def import_options(options: ModelOptions) -> "ImportOptions":
    from tosa_deploy.importers.imported import ImportOptions

    return ImportOptions(
        options.get("shapes") or {},
        fixed_values(options),
        entry=options.get("entry"),
        approximate=_approximations(options),
    )


def fixed_values(options: ModelOptions) -> dict[str, Array]:
    return {name: _fixed(name, value) for name, value in (options.get("fix") or {}).items()}


def _fixed(name: str, value: ArrayLike | PathLike) -> Array:
    problem = f"input '{name}' must be fixed to a number, a list of numbers or an .npy file"
    if isinstance(value, str | os.PathLike):
        from tosa_deploy.formats.npy import read_npy

        if not os.path.lexists(value) or kind_of(content := file_content(value)) is not FileKind.NPY:
            raise UsageError(f"{problem}, and '{value}' is none of these")
        value = read_npy(content, os.fspath(value))
    try:
        array = np.asarray(value)
    except ValueError:
        raise UsageError(f"{problem}, and its lists differ in length") from None
    if array.dtype.kind not in "biuf":
        raise UsageError(f"{problem}, not to values of the type {array.dtype}")
    return array
