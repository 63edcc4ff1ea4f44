"""Runs a folder of conformance tests on a device, with every operator run as written."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tosa_deploy.comparator.comparison import Comparison, compare
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.device.base import Device, runnable
from tosa_deploy.errors import CheckError, Error, ReadError
from tosa_deploy.files import PathLike
from tosa_deploy.graph import Graph
from tosa_deploy.regression.arm_tests import ConformanceTest, read_test
from tosa_deploy.regression.pool import BoardPool, Opener

INVALID = "invalid"
"""Stands for the type of a graph that must be refused."""

_DESCRIPTIONS = ("case.json", "desc.json", "desc_binary.json")
"""Where a folder has several, the later one counts."""


@dataclass(frozen=True)
class TestResult:
    folder: Path
    operator: str = "?"
    type: str = "?"
    outcome: Literal["passed", "failure", "error", "skipped"] = "passed"
    """A test is skipped if the device says that it lacks the operator, type or memory."""
    cause: str = ""
    comparison: Comparison | None = None
    """Kept only where it failed."""
    exit_status: int = 0


def find_tests(folder: PathLike) -> list[Path]:
    if not Path(folder).is_dir():
        raise ReadError(f"{folder}: this is not a folder")
    found = {path.parent: path for name in _DESCRIPTIONS for path in Path(folder).rglob(name)}
    if not found:
        raise ReadError(f"{folder}: there is no desc.json or case.json anywhere in it")
    return sorted(found.values())


def run_tests(
    tests: Sequence[Path], device: str, opener: Opener, progress: Callable[[str, int, int], None]
) -> list[TestResult]:
    """A device that fails is opened again for the next test."""
    results = []
    with closing(BoardPool(opener, keep_open=True)) as pool:
        with pool.lease([device]):
            progress("tests", 0, len(tests))
        for path in tests:
            results.append(_run_one(path, pool, device))
            progress("tests", len(results), len(tests))
    return results


def _run_one(path: Path, pool: BoardPool, device_name: str) -> TestResult:
    result = TestResult(path.parent)
    try:
        test = read_test(path)
        result = replace(result, operator=test.operator or "?", type=INVALID if test.is_invalid else "?")
        graph = test.read_graph()
        result = replace(result, operator=test.operator or _main_operator(graph))
        report = test.findings(graph)
        if test.is_invalid:
            return _failed(result, "the graph is invalid, but was accepted") if report.ok else result
        result = replace(result, type=_main_type(graph, result.operator))
        if {finding.code for finding in report.findings} == {"signature-type"}:
            # The generator's CONST_SHAPE tests return a shape, which no device can hand over.
            return replace(result, outcome="skipped", cause=report.findings[0].message)
        if not report.ok:
            return _failed(result, f"the graph is valid, but was refused: {report.findings[0]}")
        with pool.lease([device_name]) as device:
            return _run_valid(result, test, runnable(graph), device)
    except Error as error:
        is_wrong_answer = error.exit_status == 1
        return replace(
            result,
            outcome="failure" if is_wrong_answer else "error",
            cause=str(error),
            exit_status=error.exit_status,
        )


def _run_valid(result: TestResult, test: ConformanceTest, graph: Graph, device: Device) -> TestResult:
    try:
        model = device.load_runnable(graph, "none")
    except CheckError as error:
        return replace(result, outcome="skipped", cause=error.report.findings[0].message)
    comparison = compare(model, device.name, test.vectors(graph), Tolerance(), "none")
    return result if comparison.agrees else replace(_failed(result, ""), comparison=comparison)


def _failed(result: TestResult, cause: str) -> TestResult:
    return replace(result, outcome="failure", cause=cause, exit_status=1)


def _main_operator(graph: Graph) -> str:
    return graph.main.operators[-1].name if graph.main.operators else "?"


def _main_type(graph: Graph, name: str) -> str:
    """That of the operator's data, which for these few is not its first operand."""
    operators = [operator for operator in graph.main.operators if operator.name == name]
    operands = operators[0].inputs[name in ("SELECT", "COND_IF") :] if operators else []
    return next((str(tensor.element) for tensor in (*operands, *graph.outputs)), "?")
