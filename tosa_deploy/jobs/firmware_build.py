"""Firmware for the models that a user names."""

from collections.abc import Sequence

from tosa_deploy.files import PathLike
from tosa_deploy.firmware.build import Firmware
from tosa_deploy.firmware.for_models import KeptModel, build_for_models
from tosa_deploy.model_file import open_model
from tosa_deploy.spec.cores import Optimize


def models_to_keep(paths: Sequence[PathLike], optimize: Optimize | None) -> list[KeptModel]:
    """A package counts as it was packed, unless `optimize` is given."""
    return [
        KeptModel(file.runnable, file.optimize(optimize), file.package.program if file.package else None)
        for file in map(open_model, paths)
    ]


def build_firmware(
    board: str,
    *,
    only: Sequence[PathLike] = (),
    link: PathLike | None = None,
    optimize: Optimize | None = None,
    arena_bytes: int | None = None,
    sources: Sequence[PathLike] = (),
    compiler: str | None = None,
) -> Firmware:
    """A linked package is compiled as it was packed, unless `optimize` is given."""
    linked = open_model(link) if link else None
    models = models_to_keep(only, optimize)
    return build_for_models(
        board,
        [model.graph for model in models],
        linked.runnable if linked else None,
        optimize=linked.optimize(optimize) if linked else optimize or "speed",
        arena_bytes=arena_bytes,
        sources=sources,
        compiler=compiler,
        packed=[model for model in models if model.program],
    )
