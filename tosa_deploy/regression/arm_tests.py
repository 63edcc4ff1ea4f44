"""Reads conformance tests: desc.json as Arm's generator writes it, or a case.json with its results."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tosa_deploy.checker import check
from tosa_deploy.comparator.vectors import Expectation, Values, Vectors
from tosa_deploy.errors import ReadError
from tosa_deploy.files import PathLike, decode_text, read_bytes
from tosa_deploy.findings import Report
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.tensors import read_state, read_tensors
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import Role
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
    try:
        description = json.loads(decode_text(read_bytes(path, MAX_DESCRIPTION_BYTES), path))
        return (_from_desc if "tosa_file" in description else _from_case)(path.parent, description)
    except json.JSONDecodeError as error:
        raise ReadError(f"{path}:{error.lineno}: {error.msg}") from error
    except KeyError as error:
        raise ReadError(f"{path}: it lacks the key {error}") from error
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ReadError(f"{path}: this is not a conformance test's description: {error}") from error


def _from_desc(folder: Path, desc: Mapping[str, Any]) -> ConformanceTest:
    inputs, outputs = (
        _files(dict(zip(desc[f"{side}_name"], desc[f"{side}_file"], strict=True))) for side in ("ifm", "ofm")
    )
    operator = desc.get("test_details", {}).get("operator")
    steps = [InvocationFiles(inputs, outputs, {})]
    return ConformanceTest(
        folder,
        folder / desc["tosa_file"],
        operator and str(operator),
        bool(desc["expected_failure"]),
        steps,
        False,
    )


def _from_case(folder: Path, case: Mapping[str, Any]) -> ConformanceTest:
    steps = [
        InvocationFiles(*(_files(step.get(key, {})) for key in ("inputs", "outputs", "variables")))
        for step in case.get("invocations", [case])
    ]
    return ConformanceTest(
        folder, folder / "model.tosa", str(case["op"]), case["expect"] != "pass", steps, True
    )


def _files(named: Mapping[object, object]) -> Files:
    return {str(name): str(file) for name, file in named.items()}
