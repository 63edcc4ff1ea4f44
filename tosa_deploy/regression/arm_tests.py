"""Reads conformance tests: desc.json as Arm's generator writes it, or a case.json with its results."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tosa_deploy.checker import check
from tosa_deploy.comparator.vectors import Expectation, Values, Vectors
from tosa_deploy.errors import ReadError
from tosa_deploy.files import PathLike
from tosa_deploy.findings import Report
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.tensors import read_state, read_tensors
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.names import Role
from tosa_deploy.records import Record, read_json
from tosa_deploy.spec.target import Target

MAX_DESCRIPTION_BYTES = 1 << 24

Files = Mapping[str, str]
"""By tensor name."""


@dataclass(frozen=True)
class InvocationFiles:
    inputs: Files
    outputs: Files
    variables: Files


@dataclass(frozen=True)
class ConformanceTest:
    folder: Path
    model: Path
    operator: str | None
    is_invalid: bool
    """Whether the right answer is to refuse the graph."""
    steps: list[InvocationFiles]
    has_results: bool
    """Whether the output files are expected values. In Arm's tests they are only where results should go."""

    def read_graph(self) -> Graph:
        if self.model.suffix == ".json":
            raise ReadError(
                f"{self.model}: the graph is in JSON; generate the tests with --output-type binary"
            )
        return read_model(self.model)

    def findings(self, graph: Graph) -> Report:
        """At level 8k. Arm's generator stamps valid 1.1 content with whatever version it was asked for."""
        invalid_in_1_0 = self.is_invalid and not (graph.version or "").startswith("1.1")
        return check(graph, Target(spec="1.0" if invalid_in_1_0 else "1.1"))

    def vectors(self, graph: Graph) -> Vectors:
        inputs = [self._tensors(step.inputs, graph.inputs, "input") for step in self.steps]
        if not self.has_results:
            return Vectors(inputs)
        outputs = {
            index: self._tensors(step.outputs, graph.outputs, "output")
            for index, step in enumerate(self.steps)
        }
        states = {
            index: read_state(self._arguments(step.variables), graph.variables).values[0]
            for index, step in enumerate(self.steps)
            if step.variables
        }
        return Vectors(
            inputs, {}, Expectation("the test's files", outputs), Expectation("the test's files", states)
        )

    def path_of(self, files: Files, slot: str) -> Path:
        """A block-scaled tensor's scales are in a file beside its values."""
        if slot in files:
            return self.folder / files[slot]
        values = self.folder / files.get(slot.removesuffix("_scale"), slot)
        return values.with_stem(f"{values.stem}_scale")

    def _tensors(self, files: Files, tensors: list[Tensor], role: Role) -> Values:
        scales = [f"{tensor.name}_scale" for tensor in tensors if tensor.scaling]
        return read_tensors(self._arguments(files, *scales), tensors, role).values[0]

    def _arguments(self, files: Files, *scales: str) -> list[PathLike]:
        return [f"{name}={self.path_of(files, name)}" for name in dict.fromkeys([*files, *scales])]


def read_test(path: Path) -> ConformanceTest:
    description = read_json(path, MAX_DESCRIPTION_BYTES)
    return (_from_desc if "tosa_file" in description.content else _from_case)(path.parent, description)


def _from_desc(folder: Path, desc: Record) -> ConformanceTest:
    steps = [InvocationFiles(_listed_files(desc, "ifm"), _listed_files(desc, "ofm"), {})]
    return ConformanceTest(
        folder,
        folder / desc.require("tosa_file", str),
        desc.get_record("test_details").get("operator", str),
        desc.require("expected_failure", bool),
        steps,
        False,
    )


def _listed_files(desc: Record, side: str) -> Files:
    keys = (f"{side}_name", f"{side}_file")
    if len({len(desc.require(key, list)) for key in keys}) > 1:
        desc.fail("`{}` and `{}` differ in length".format(*keys))
    return dict(zip(*map(desc.strings, keys), strict=True))


def _from_case(folder: Path, case: Record) -> ConformanceTest:
    invocations = case.records("invocations", "invocation") if "invocations" in case.content else [case]
    steps = [
        InvocationFiles(*(_named_files(step.get_record(key)) for key in ("inputs", "outputs", "variables")))
        for step in invocations
    ]
    operator, is_invalid = case.require("op", str), case.require("expect", str) != "pass"
    return ConformanceTest(folder, folder / "model.tosa", operator, is_invalid, steps, True)


def _named_files(record: Record) -> Files:
    return {name: record.require(name, str) for name in record.content}
