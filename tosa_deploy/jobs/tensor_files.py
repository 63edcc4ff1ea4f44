"""Tensor files, read and written as the commands do."""

from tosa_deploy.comparator.vectors import Values
from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.formats import tensors
from tosa_deploy.graph import Graph
from tosa_deploy.graph.names import Role
from tosa_deploy.jobs.arguments import ModelLike, Tensors, as_model, sources


def read_tensors(
    source: Tensors, model: ModelLike, role: Role = "input", *, quantize: bool = False
) -> list[Values]:
    """A model's inputs, outputs or variables: for each invocation, checked arrays by the graph's names."""
    return _bind(sources(source, "source"), as_model(model).runnable, role, quantize).values


def write_tensors(
    path: PathLike, values: Tensors, model: ModelLike, role: Role = "output", *, dequantize: bool = False
) -> None:
    """An .npz file or, for one tensor, .npy or .bin. A list of invocations gets a leading axis."""
    graph = as_model(model).runnable
    invocations = _bind(sources(values, "values"), graph, role, quantize=False)
    if role == "variable":
        tensors.write_state(path, graph.variables, invocations)
    else:
        wanted = graph.inputs if role == "input" else graph.outputs
        tensors.write_tensors(path, wanted, invocations, dequantize=dequantize)


def _bind(given: list[tensors.Source], graph: Graph, role: Role, quantize: bool) -> tensors.Invocations:
    if role == "variable":
        return tensors.read_state(given, graph.variables)
    if role not in ("input", "output"):
        raise UsageError(f"unknown role {role!r}; choose from input, output, variable")
    return tensors.read_tensors(
        given, graph.inputs if role == "input" else graph.outputs, role, quantize=quantize
    )
