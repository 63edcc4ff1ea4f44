"""From a model to a package or C arrays."""

import os
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, Unpack

from tosa_deploy import package
from tosa_deploy.comparator.vectors import Values
from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike, file_name, write_file
from tosa_deploy.jobs.arguments import (
    ModelLike,
    TargetLike,
    Tensors,
    as_model,
    as_stimulus,
    require_output_path,
)
from tosa_deploy.jobs.results import CompareResult, MismatchError, PackResult
from tosa_deploy.model_file import ModelFile, model_name
from tosa_deploy.model_options import ModelOptions
from tosa_deploy.package.container import Manifest
from tosa_deploy.package.goldens import WrongGoldensError
from tosa_deploy.spec.cores import Optimize


def pack(
    model: ModelLike,
    output: PathLike | None = None,
    target: TargetLike | None = None,
    *,
    emit: Literal["package", "c"] = "package",
    shared_arena: bool = False,
    inputs: Tensors | None = None,
    random: int | None = None,
    seed: int = 0,
    quantize: bool = False,
    expected: Tensors | None = None,
    optimize: Optimize | None = None,
    vela_options: Sequence[str] = (),
    dump_passes: PathLike | None = None,
    source_check: bool = True,
    **options: Unpack[ModelOptions],
) -> PackResult:
    """Check, compile and bundle a model with golden vectors. Without `output`, nothing is written.

    Raises CheckError if it does not fit the target, and MismatchError if it does not give `expected`.
    An imported model must also give what its own runtime does, if that is installed.
    """
    if (form := str(emit).lower()) not in ("package", "c"):
        raise UsageError(f"cannot emit '{emit}'; choose from package, c")
    require_output_path(output)
    if shared_arena and form != "c":
        raise UsageError("a shared arena is for C: add --emit c")
    if form == "c" and output is None:
        raise UsageError("emitting C needs an `output`: the .c file or its folder")
    stimulus, file = as_stimulus(inputs, random, seed, quantize, expected), as_model(model, **options)
    if not file.package:
        file.protect(output)
    resolved = file.target(target, to_pack=True)
    has_vectors = (
        stimulus.inputs or random or stimulus.expected or (file.package and file.package.golden.inputs)
    )
    try:
        content = package.pack(
            file.runnable,
            resolved,
            optimize=file.optimize(optimize),
            vectors=stimulus.gather(file, default_random=None) if has_vectors else None,
            seed=seed,
            vela_options=_words(vela_options) or (stored_vela_options(file) if target is None else ()),
            dump_passes=dump_passes,
            source=partial(_source_record, file, source_check),
        )
    except WrongGoldensError as error:
        raise MismatchError(CompareResult(file.path, error.comparison)) from None
    name = file.path if output is None else os.fspath(output)
    packed, paths = package.read_package(content, name), [] if output is None else [Path(output)]
    if form == "c":
        is_folder = paths[0].is_dir() or name.endswith(("/", os.sep))
        base = paths[0] / file_name(model_name(file.path)) if is_folder else name
        paths = list(package.write_c(packed, base, shared_arena=shared_arena))
    elif paths:
        write_file(name, content)
    return PackResult(name, content, packed, paths)


def stored_vela_options(file: ModelFile) -> Sequence[str]:
    """So that the C and the audit of a package have the command streams that were tested."""
    package = file.any_package
    options: str | list[str] = package.manifest.get("npu", {}).get("vela_options") or [] if package else []
    return _words(options)


def _source_record(file: ModelFile, is_wanted: bool, inputs: list[Values]) -> Manifest | None:
    if file.graph.origin is None:
        return file.source_record
    from tosa_deploy.package.source_check import check_import

    return check_import(file.runnable, inputs, is_wanted)


def _words(options: Sequence[str]) -> Sequence[str]:
    try:
        return shlex.split(options) if isinstance(options, str) else options
    except ValueError as error:
        raise UsageError(f"`vela_options` cannot be split into words: {error}") from None
