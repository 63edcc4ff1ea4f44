"""What a model file holds."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from math import ceil
from typing import TYPE_CHECKING

from tosa_deploy.checker import audit
from tosa_deploy.graph import Graph, Tensor, Variable
from tosa_deploy.graph.likely_pairs import likely_pairs
from tosa_deploy.package.container import Manifest
from tosa_deploy.package.manifest import read_target
from tosa_deploy.records import Record
from tosa_deploy.report.audit import target_data
from tosa_deploy.report.document import Cell, Document, Facts, Json, Note, Part, Table

if TYPE_CHECKING:
    from tosa_deploy.package.footprint import Footprint


def contents_document(graph: Graph, manifest: Manifest | None = None) -> Document:
    """`manifest` is that of the package which the graph came in."""
    operators = list(graph.main.walk())
    counts = Counter(operator.name for operator in operators)
    constants = [tensor for operator in operators for tensor in operator.outputs if tensor.data is not None]
    constant_bytes = sum(ceil(tensor.size * tensor.element.bits / 8) for tensor in constants)
    smallest, pairs = audit(graph).smallest_target, likely_pairs(graph)
    data: Json = {
        "model": graph.source,
        "version": graph.version,
        "entry": graph.main.name,
        "functions": [function.name for function in graph.functions],
        "inputs": list(map(_tensor_data, graph.inputs)),
        "outputs": list(map(_tensor_data, graph.outputs)),
        "variables": list(map(_variable_data, graph.variables)),
        "likely_state_pairs": pairs,
        "operators": dict(sorted(counts.items())),
        "constant_bytes": constant_bytes,
        "smallest_target": target_data(smallest),
        "package": manifest,
    }
    facts: list[tuple[str, Cell]] = [
        ("model", f"{graph.source}" + (f" (stamped TOSA {graph.version})" if graph.version else "")),
        ("functions", ", ".join(function.name for function in graph.functions)),
        ("operators", len(operators)),
        ("constant bytes", constant_bytes),
        ("smallest target", str(smallest or "none holds it; `tosa-deploy check` says why")),
    ]
    variables = [
        (one.name, str(one.uid), one.as_tensor().type_text, "no" if one.initial is None else "yes")
        for one in graph.variables
    ]
    parts: list[Part] = [
        _tensor_table("input", graph.inputs),
        _tensor_table("output", graph.outputs),
        Table(("variable", "uid", "type", "initial value"), variables),
        Table(("operator", "count"), counts.most_common()),
    ]
    if pairs:
        flags = " ".join(f"--state-pair {shlex.quote(f'{one}={other}')}" for one, other in pairs.items())
        parts.append(
            Note(f"Some inputs and outputs look like state. To keep it on the device, add:\n{flags}")
        )
    package = _package_parts(graph.source or "", manifest) if manifest else []
    return Document(f"Contents of {graph.source}", [Facts(facts), *parts, *package], data)


def package_document(path: str, manifest: Manifest, footprint: "Footprint | None" = None) -> Document:
    return Document(f"Package {path}", _package_parts(path, manifest, footprint), manifest)


def _package_parts(path: str, manifest: Manifest, footprint: "Footprint | None" = None) -> list[Part]:
    facts: list[tuple[str, Cell]] = [
        ("package", path),
        ("target", str(read_target(Record(manifest["target"], path)))),
        ("program", f"for {manifest['program']['core']} kernels, --optimize {manifest['optimize']}"),
        ("program bytes", int(manifest["memory"]["program_bytes"])),
        ("arena bytes", int(manifest["memory"]["arena_bytes"])),
        ("golden invocations", int(manifest["golden"]["invocations"])),
    ]
    if fast_bytes := manifest["memory"].get("fast_bytes"):
        facts.insert(-1, ("fast memory bytes", int(fast_bytes)))
    if footprint:
        facts += [
            ("total flash", f"{footprint.flash_bytes:,} bytes, with the kernels ({footprint.compiler})"),
            ("total RAM", f"{footprint.ram_bytes:,} bytes, and the stack"),
            ("self-test", f"{footprint.selftest_bytes:,} more bytes of flash, if it is called"),
        ]
    if source := manifest.get("source"):
        facts.append(("import", _import_text(source)))
    return [Facts(facts), *(_npu_parts(manifest["npu"]) if "npu" in manifest else ())]


def _import_text(source: Manifest) -> str:
    if not source["checked"]:
        return f"not checked: {source['reason']}"
    if source["result"] == "equal":
        return f"equal to {source['runtime']} on the goldens"
    how = "differs from" if source["result"] == "differs" else "within rounding of"
    return f"{how} {source['runtime']} on the goldens, with results up to {source['max_error']:.3g} apart"


def _npu_parts(npu: Manifest) -> list[Part]:
    counts = ("operators", "program_bytes", "arena_bytes")
    rows: list[list[Cell]] = [
        [
            index,
            str(part["unit"]),
            *(int(part[key]) for key in counts),
            int(part.get("estimated_cycles", 0)) or "",
        ]
        for index, part in enumerate(npu["parts"])
    ]
    return [
        Table(("part", "runs on", "operators", "program bytes", "arena bytes", "estimated cycles"), rows),
        *(Note(f"On the CPU: {obstacle}") for obstacle in npu["obstacles"]),
        Note(f"{npu['accelerator']}, Vela {npu['vela_version']}. {npu['note']}"),
    ]


def _tensor_table(role: str, tensors: Sequence[Tensor]) -> Table:
    rows = [
        (
            one.name,
            one.type_text,
            f"scale {q.scale:.9g}, zero point {q.zero_point}" if (q := one.quantization) else "",
        )
        for one in tensors
    ]
    return Table((role, "type", "quantization" if any(row[2] for row in rows) else ""), rows)


def _tensor_data(tensor: Tensor) -> Json:
    return {
        "name": tensor.name,
        "shape": list(tensor.shape) if tensor.ranked else None,
        "type": str(tensor.element),
        "dtype": tensor.dtype.name,
        "quantization": tensor.quantization and asdict(tensor.quantization),
    }


def _variable_data(variable: Variable) -> Json:
    return {
        "name": variable.name,
        "uid": variable.uid,
        "var_shape": list(variable.shape),
        "type": str(variable.element),
        "dtype": variable.dtype.name,
        "has_initial_value": variable.initial is not None,
    }
