"""What a comparison in which nothing differs still does not show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tosa_deploy.comparator.vectors import Values
from tosa_deploy.spec.elements import Array
from tosa_deploy.wording import quoted


@dataclass(frozen=True)
class Caveat:
    code: str
    message: str
    effect: Literal["note", "unproven", "failure"] = "note"
    """Whether the comparison still passes, proves less than it was run for, or fails for showing nothing."""


NOTHING_COMPARED = Caveat("nothing-shown", "nothing was shown, since no tensor has a value", "failure")
SAME_SIMULATOR = Caveat("same-simulator", "the simulator was held against itself", "unproven")
NPU_NOT_RUN = Caveat(
    "npu-not-run", "the package's NPU parts did not run: a CPU computed the whole graph", "unproven"
)
NPU_IDLE = Caveat("npu-not-run", "nothing ran on the NPU: a CPU computed the whole graph", "unproven")
STREAMS_DIFFER = Caveat(
    "streams-differ", "the package's program does not hold the command streams of its parts", "failure"
)
IMPORT_UNCHECKED = "import-not-checked"


def has_no_number(arrays: Sequence[Array]) -> bool:
    """Whether every value is NaN or infinite."""
    return not any(np.isfinite(array).any() for array in arrays)


def nothing_shown(arrays: Sequence[Array]) -> Caveat:
    """For compared values among which there is no number."""
    if not arrays:
        return NOTHING_COMPARED
    return Caveat(
        "nothing-shown", f"nothing was shown, since every compared value is {_non_numbers(arrays)}", "failure"
    )


def _non_numbers(arrays: Sequence[Array]) -> str:
    return "NaN or infinite" if any(np.isinf(array).any() for array in arrays) else "NaN"


def never_vary(invocations: Sequence[Values]) -> list[str]:
    """The tensors that have the same bits in every invocation, if there are several."""
    first, others = invocations[0] if invocations else {}, invocations[1:]
    return [
        name
        for name, array in first.items()
        if others and all(name in one and one[name].tobytes() == array.tobytes() for one in others)
    ]


def about_outputs(outputs: Sequence[Values]) -> Iterator[Caveat]:
    """Outputs that are never finite, or that stay the same, hide most faults in what computes them."""
    names = list(outputs[0]) if outputs else []
    if only_nan := [name for name in names if has_no_number([one[name] for one in outputs])]:
        kind = _non_numbers([one[name] for one in outputs for name in only_nan])
        yield Caveat("only-nan", f"every value of {named('output', only_nan)} is {kind}")
    if constant := [name for name in never_vary(outputs) if name not in only_nan]:
        subject = "the outputs" if constant == names else named("output", constant)
        yield Caveat("never-varies", f"{subject} never varied")


def about_import(record: Mapping[str, Any] | None, is_imported: bool) -> list[Caveat]:
    """The simulator and a device run the same graph, so their agreeing says nothing of how it was made.

    `record` is what a package's manifest says of its source.
    """
    if is_imported:
        return [Caveat(IMPORT_UNCHECKED, "the import was not checked (--against source checks it)")]
    if record and not record["checked"]:
        return [Caveat(IMPORT_UNCHECKED, "the import was not checked when the model was packed")]
    if record and record["result"] == "differs":
        return [Caveat("import-differs", f"the import differs from {record['runtime']}")]
    return []


def named(role: str, names: Sequence[str]) -> str:
    """For example `outputs 'a', 'b'`."""
    return f"{role}{'s' * (len(names) > 1)} {quoted(names)}"
