"""Puts a package on a board, and says what a run there leaves open about its NPU parts."""

from tosa_deploy.comparator import caveats
from tosa_deploy.device.base import Model
from tosa_deploy.device.board_device import BoardDevice
from tosa_deploy.device.board_model import BoardModel
from tosa_deploy.graph import Graph
from tosa_deploy.package.contents import Package
from tosa_deploy.package.npu_parts import holds_streams
from tosa_deploy.spec.cores import Optimize


def load_package(package: Package, graph: Graph, device: BoardDevice, optimize: Optimize) -> Model:
    """`graph` is the package's, made runnable. A board with no NPU computes all of it on its CPU.

    Where the program has to be rebuilt, it still gets the package's own command streams.
    """
    deployment = package.deployment(graph) if device.backend.npu else None
    fits = (
        holds_streams(package.program, deployment)
        if deployment
        else not (package.calls_npu and "npu" in package.manifest)
    )
    stored = package.program if fits and optimize == package.optimize else None
    model = device.load_program(graph, stored, optimize, deployment)
    model.package_path = graph.source if deployment else None
    return model


def npu_caveats(package: Package | None, model: Model) -> list[caveats.Caveat]:
    if not (isinstance(model, BoardModel) and model.payload.uses_npu):
        return [caveats.NPU_NOT_RUN if package and package.target.npu else caveats.NPU_IDLE]
    deployment = package.deployment(model.graph) if package and package.calls_npu else None
    if package and deployment and not holds_streams(package.program, deployment):
        return [caveats.STREAMS_DIFFER]
    return []
