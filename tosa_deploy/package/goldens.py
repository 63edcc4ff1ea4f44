"""Decides a package's golden vectors."""

import logging
from dataclasses import replace

from tosa_deploy.comparator.caveats import about_outputs
from tosa_deploy.comparator.comparison import Comparison, judge_run
from tosa_deploy.comparator.inputs import DEFAULT_RANDOM, random_inputs
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.comparator.vectors import Vectors, execute
from tosa_deploy.device.simulator import SimulatorDevice, SimulatorModel
from tosa_deploy.errors import RunError
from tosa_deploy.graph import Graph
from tosa_deploy.package.contents import Golden
from tosa_deploy.sim.custom import can_simulate
from tosa_deploy.spec.cores import Optimize

log = logging.getLogger(__name__)


class WrongGoldensError(RunError):
    """Goldens that the graph itself does not give would fail on every device."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__("the simulator does not give the expected outputs")
        self.comparison = comparison


def make_goldens(graph: Graph, vectors: Vectors | None, seed: int, optimize: Optimize) -> tuple[Golden, str]:
    """With where the outputs are from. The default is random inputs, and the simulator's results."""
    is_simulated = can_simulate(graph)
    if vectors is None and not is_simulated:
        log.warning("the simulator has no function for a CUSTOM operator, so the package has no goldens")
        vectors = Vectors([])
    elif vectors is None:
        log.info("no inputs are given, so the goldens are random, from seed %d", seed)
        vectors = Vectors(random_inputs(graph, DEFAULT_RANDOM, seed))
    # What an earlier package has from the simulator is computed afresh, if it can be.
    given = None if is_simulated and vectors.outputs and vectors.outputs.is_simulated else vectors.outputs
    golden = Golden(
        vectors.inputs, list(given.values.values()) if given else [], [{} for _ in vectors.inputs]
    )
    if vectors.inputs and (is_simulated or graph.variables or not given):
        results = execute(SimulatorModel(graph, optimize), vectors)
        if given:
            judged = judge_run(
                graph, SimulatorDevice.name, replace(vectors, states=None), results, Tolerance()
            )
            if not judged.agrees:
                raise WrongGoldensError(judged)
        golden = Golden(vectors.inputs, golden.outputs or results.outputs, results.states[1:])
    for caveat in about_outputs(golden.outputs):
        log.warning("the goldens show little: %s", caveat.message)
    return golden, "user" if given and not given.is_simulated else "simulator"
