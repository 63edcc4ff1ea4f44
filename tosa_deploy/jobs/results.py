"""What the jobs return. Each result renders the report that its command prints."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tosa_deploy.comparator.caveats import Caveat
from tosa_deploy.comparator.comparison import Comparison
from tosa_deploy.comparator.vectors import Values
from tosa_deploy.device.profile import Profile, StepCost
from tosa_deploy.errors import Error, RunError, UsageError
from tosa_deploy.files import PathLike, write_file
from tosa_deploy.graph import Operator
from tosa_deploy.model_file import ModelFile
from tosa_deploy.package import Package
from tosa_deploy.regression.failures import Explanation
from tosa_deploy.regression.runner import Outcome
from tosa_deploy.report import render
from tosa_deploy.report.comparison import comparison_document
from tosa_deploy.report.contents import package_document
from tosa_deploy.report.document import Document
from tosa_deploy.report.profile import profile_document
from tosa_deploy.report.suite import suite_document
from tosa_deploy.report_formats import report_format

if TYPE_CHECKING:
    from tosa_deploy.package.footprint import Footprint


class Result(ABC):
    """True if its command would exit with 0, so that `assert compare(...)` means what it says."""

    formats: ClassVar[tuple[str, ...]] = ("text", "json", "junit", "html")
    exit_status = 0

    @abstractmethod
    def document(self) -> Document: ...

    @property
    def ok(self) -> bool:
        return not self.exit_status

    def render(self, format: str = "text") -> str:
        """The report, in one of `formats`."""
        if (name := str(format).lower()) not in self.formats:
            raise UsageError(f"this report has no format '{format}'; choose from {', '.join(self.formats)}")
        return render(self.document(), name)

    def write_report(self, path: PathLike) -> None:
        """In the format of the suffix."""
        write_file(path, self.render(report_format(path, self.formats)))

    def to_dict(self) -> dict[str, Any]:
        """What the JSON report holds."""
        return dict(json.loads(self.render("json")))

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    def __repr__(self) -> str:
        document = self.document()
        verdict = document.verdict
        text = f"{verdict.mark.text} {verdict.text}" if verdict and verdict.mark else document.title
        return f"<{type(self).__name__}: {text}>"


@dataclass(frozen=True)
class TensorResult:
    """One output or variable, in the first invocation that is wrong or else in the one with most error."""

    role: str
    name: str
    against: str
    ok: bool
    invocation: int
    rule: str
    wrong_elements: int
    max_error: float


@dataclass(frozen=True)
class WrongLayer:
    step: int
    operators: Sequence[Operator]
    tensor: str
    npu_part: int | None = None


class CompareResult(Result):
    def __init__(self, model: str, comparison: Comparison, explanation: Explanation | None = None) -> None:
        self._comparison, self._explanation = comparison, explanation or Explanation()
        self.model: str = model
        self.device: str = comparison.device
        self.exit_status = int(not comparison.passed)
        self.proven: bool = comparison.proven
        self.caveats: list[Caveat] = list(comparison.caveats)
        self.inputs: list[Values] = comparison.vectors.inputs
        self.outputs: list[Values] = comparison.results.outputs
        self.states: list[Values] = comparison.results.states[1:]
        self.tensors: list[TensorResult] = [
            TensorResult(
                one.role,
                one.name,
                one.against,
                one.passed,
                one.invocation,
                one.verdict.rule,
                one.verdict.wrong,
                one.verdict.max_error,
            )
            for one in comparison.checks
        ]
        self.first_wrong_source_operator: str | None = self._explanation.source_operator(comparison)
        wrong = self._explanation.layers and self._explanation.layers.first_wrong
        self.first_wrong_layer: WrongLayer | None = (
            WrongLayer(wrong.step, self._explanation.culprits(wrong), wrong.tensor.name, wrong.npu_part)
            if wrong
            else None
        )

    def document(self) -> Document:
        return comparison_document(self.model, self._comparison, self._explanation)


class MismatchError(RunError):
    """A model to be packed differs from the expected outputs or from its source. `result` says where."""

    def __init__(self, result: CompareResult) -> None:
        super().__init__(result)
        self.result = result


class ProfileResult(Result):
    formats = ("text", "json", "html")

    def __init__(self, model: str, device: str, profile: Profile) -> None:
        self._profile = profile
        self.model: str = model
        self.device: str = device
        self.unit: str = profile.unit
        self.total: int = profile.total
        self.instructions: int | None = self.total if self.unit == "instructions" else None
        self.cycles: int | None = self.total if self.unit == "cycles" else None
        self.nanoseconds: int | None = self.total if self.unit == "nanoseconds" else None
        self.estimated_cycles: int | None = profile.estimated_cycles
        self.estimated_ms: float | None = profile.estimated_ms
        self.macs: int = sum(step.macs for step in profile.steps)
        self.arena_bytes: int = profile.arena_bytes
        self.program_bytes: int = profile.program_bytes
        self.stack_bytes: int | None = profile.stack_bytes
        self.steps: Sequence[StepCost] = profile.steps

    def document(self) -> Document:
        return profile_document(self.model, self.device, self._profile)


class PackResult(Result):
    """It serves as a model, as the package's file would."""

    formats = ("text", "json")

    def __init__(self, name: str, content: bytes, package: Package, paths: Sequence[Path]) -> None:
        self.file = ModelFile(name, package.graph, package)
        self.content: bytes = content
        self.manifest: dict[str, Any] = package.manifest
        self.paths: list[Path] = list(paths)
        self.arena_bytes: int = package.manifest["memory"]["arena_bytes"]
        self.program_bytes: int = package.manifest["memory"]["program_bytes"]
        self._package = package

    @cached_property
    def footprint(self) -> "Footprint | None":
        """Measured when first asked for. None without a core, or a cross compiler for it."""
        from tosa_deploy.package.footprint import footprint_of

        return footprint_of(self._package)

    def document(self) -> Document:
        name = " and ".join(map(str, self.paths)) or self.file.path
        return package_document(name, self.manifest, self.footprint)


@dataclass(frozen=True)
class CaseResult:
    """One model on one device."""

    model: str
    device: str
    ok: bool
    proven: bool
    caveats: Sequence[Caveat]
    error: Error | None
    comparison: CompareResult | None
    costs: dict[str, float]
    """Those that the device measures."""
    accuracy: float | None = None


class SuiteResult(Result):
    def __init__(self, suite: str, outcomes: Sequence[Outcome]) -> None:
        self._outcomes = outcomes
        self.suite: str = suite
        self.exit_status = max(outcome.exit_status for outcome in outcomes)
        self.proven: bool = all(outcome.proven for outcome in outcomes)
        self.cases: list[CaseResult] = [
            CaseResult(
                one.model,
                one.device,
                not one.exit_status,
                one.proven,
                one.caveats,
                one.error,
                CompareResult(one.model, one.comparison, one.explanation) if one.comparison else None,
                one.measured,
                one.accuracy,
            )
            for one in outcomes
        ]

    def document(self) -> Document:
        return suite_document(self.suite, self._outcomes)
