"""Applies the model options that change a graph's inputs and outputs."""

from dataclasses import replace

from tosa_deploy.graph import Graph
from tosa_deploy.graph.port_names import new_names, port_names, rename, set_scales
from tosa_deploy.graph.ports import find_pairs, fix_inputs, pair_state
from tosa_deploy.importers.source_link import SourceLink
from tosa_deploy.model_options import ModelOptions, fixed_values


def change_ports(graph: Graph, options: ModelOptions) -> Graph:
    """The graph's shapes must be resolved. Its link to a source model follows the changes."""
    link = graph.origin if isinstance(graph.origin, SourceLink) else None
    graph = set_scales(graph, scales) if (scales := options.get("scales")) else graph
    # Everything is found first, so that TosaInput_2 means the same input in each option.
    pairs, names = (
        find_pairs(graph, options.get("state_pairs") or {}),
        new_names(graph, options.get("rename") or {}),
    )
    fixed, ports = fixed_values(options), port_names(graph)
    graph = fix_inputs(graph, fixed) if fixed else graph
    graph = pair_state(graph, find_pairs(graph, {pair.input.name: pair.output.name for pair in pairs}))
    graph = rename(graph, names) if names else graph
    if link is None:
        return graph
    constants = {**link.fixed, **{ports[key].name: value for key, value in fixed.items()}}
    return replace(graph, origin=replace(link, fixed=constants, pairs=[*link.pairs, *pairs]).renamed(names))
