"""Explains a mismatch, and leaves the files that reproduce it."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tosa_deploy.comparator.comparison import Comparison
from tosa_deploy.comparator.layers import Layer, Layers, follow_layers
from tosa_deploy.comparator.reproducer import LAYERS, Reproducer, isolate
from tosa_deploy.comparator.vectors import Values
from tosa_deploy.device.base import Device, Model
from tosa_deploy.errors import Error
from tosa_deploy.files import PathLike, atomic_writer, file_name, write_file
from tosa_deploy.formats.flatbuffer import write_tosa
from tosa_deploy.formats.tensors import Invocations, write_state, write_tensors
from tosa_deploy.graph import Graph, Operator
from tosa_deploy.graph.npu_operator import has_streams
from tosa_deploy.spec.cores import Optimize

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Explanation:
    layers: Layers | None = None
    reproducer: Reproducer | None = None
    folder: Path | None = None
    command: str | None = None
    """Shows the mismatch again, from the files in `folder`."""

    def source_operator(self, comparison: Comparison) -> str | None:
        """For an imported model, the first of its own operators that is wrong."""
        if comparison.source_difference:
            return comparison.source_difference.operator
        if self.layers and self.layers.graph.origin and (wrong := self.layers.first_wrong):
            from tosa_deploy.comparator.source_operators import source_operator

            # A step ends in its activation, or even in later layers, but the layer does the work.
            culprits = self.culprits(wrong)
            layers = [one for one in culprits if one.name in LAYERS]
            results = (
                layers[0].outputs if len(layers) == 1 else culprits[-1].outputs if self.reproducer else ()
            )
            return source_operator(self.layers.graph, results[0] if results else wrong.tensor)
        return None

    def culprits(self, layer: Layer) -> Sequence[Operator]:
        return self.reproducer.operators if self.reproducer else layer.operators


def failure_folder(failures: PathLike | None, model: str, device: str) -> Path | None:
    return None if failures is None else Path(failures, file_name(model), file_name(device))


def explain(
    comparison: Comparison, device: Device, model: Model, optimize: Optimize, folder: Path | None
) -> Explanation:
    """Each layer's error and, if the comparison failed, what reproduces that, as files in any `folder`.

    The mismatch is the news, so whatever goes wrong here is only a warning.
    """
    invocation, tolerance = comparison.first_wrong_invocation or 0, comparison.tolerance
    layers = reproducer = None
    if device.name == "source":  # It has no layers of ours, and could not run a reproducer.
        return Explanation()
    try:
        if not has_streams(model.graph):  # Vela's file keeps no layers to follow.
            layers = follow_layers(
                model, comparison.vectors.inputs[invocation], comparison.results.states[invocation], tolerance
            )
        # A piece that is cut out would get fresh command streams, and not the package's.
        if layers and layers.first_wrong and not comparison.agrees and not model.package_path:
            reproducer = isolate(layers, layers.first_wrong, device, optimize, tolerance)
    except Error as error:
        log.warning("cannot follow the layers: %s", error)
    if comparison.agrees or folder is None:
        return Explanation(layers, reproducer)
    try:
        command = _write_run(comparison, model, folder / "whole", optimize)
        if reproducer:
            arguments = _write_case(reproducer.graph, [reproducer.inputs], folder / "layer.tosa")
            command = _command(arguments, comparison, optimize) if reproducer.reproduces else command
        else:
            for stale in ("layer.tosa", "inputs.npz"):
                (folder / stale).unlink(missing_ok=True)
        command = " ".join([command, *map(shlex.quote, device.flags)])
        write_file(folder / "command.txt", f"{command}\n")
    except (Error, OSError) as error:
        log.warning("cannot leave a reproducer: %s", error)
        return Explanation(layers, reproducer)
    return Explanation(layers, reproducer, folder, command)


def _write_run(comparison: Comparison, model: Model, run: Path, optimize: Optimize) -> str:
    """The whole run, which may have had random inputs or a model that was converted on the way."""
    graph, vectors, results = model.graph, comparison.vectors, comparison.results
    arguments = _write_case(graph, vectors.inputs, run / "model.tosa")
    arguments[0] = model.package_path or arguments[0]
    write_tensors(run / "actual.npz", graph.outputs, Invocations(results.outputs))
    if vectors.outputs:
        write_tensors(run / "expected.npz", graph.outputs, Invocations(list(vectors.outputs.values.values())))
        arguments += ["--expected", run / "expected.npz"]
    if vectors.initial_state:
        write_state(run / "state.npz", graph.variables, Invocations([vectors.initial_state], stacked=False))
        arguments += ["--state", run / "state.npz"]
    if vectors.states and any(states := list(vectors.states.values.values())):
        write_state(run / "expected_state.npz", graph.variables, Invocations(states, stacked=len(states) > 1))
        arguments += ["--expected-state", run / "expected_state.npz"]
    return _command(arguments, comparison, optimize)


def _write_case(graph: Graph, inputs: list[Values], path: Path) -> list[str | Path]:
    with atomic_writer(path) as file:
        write_tosa(graph, file)
    inputs_path = path.with_name("inputs.npz")
    write_tensors(inputs_path, graph.inputs, Invocations(inputs, stacked=len(inputs) > 1))
    return [path, "--inputs", inputs_path]


def _command(arguments: list[str | Path], comparison: Comparison, optimize: Optimize) -> str:
    tolerance = comparison.tolerance
    settings = {
        "--device": comparison.device,
        "--optimize": optimize,
        "--atol": tolerance.atol,
        "--rtol": tolerance.rtol,
    }
    words = [*arguments, *(word for pair in settings.items() if pair[1] is not None for word in pair)]
    return shlex.join(["tosa-deploy", "compare", *map(str, words)])
