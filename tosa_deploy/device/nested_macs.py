"""The MACs within loops and branches. They depend on the data, so the simulator counts them."""

import logging
from collections.abc import Callable, Iterator, Sequence

from tosa_deploy.errors import RunError
from tosa_deploy.graph import Block, Graph, Operator, Variable
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.sim import Simulation
from tosa_deploy.spec.elements import Array

log = logging.getLogger(__name__)


def nested_macs(
    graph: Graph, inputs: Sequence[Array], value_of: Callable[[Variable], Array | None]
) -> dict[Operator, int]:
    """In one invocation from the state that `value_of` gives, for the entry function's loops and branches."""
    holders = [one for one in graph.main.operators if any(map(_own_macs, _blocks_within(one)))]
    if not holders:
        return {}
    state = {
        variable.name: value for variable in graph.variables if (value := value_of(variable)) is not None
    }
    try:
        simulation = Simulation(graph, prove=False)
        simulation.variables = state
        runs = simulation.count_block_runs(inputs)
    except RunError as error:
        log.warning("the MACs within loops and branches are left out, as the simulator stopped: %s", error)
        return {}
    return {one: sum(runs[block] * _own_macs(block) for block in _blocks_within(one)) for one in holders}


def _blocks_within(operator: Operator) -> Iterator[Block]:
    for block in operator.blocks:
        yield block
        yield from (inner for one in block.walk() for inner in one.blocks)


def _own_macs(block: Block) -> int:
    return sum(map(operator_macs, block.operators))
