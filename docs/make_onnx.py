"""Writes the table at the end of docs/onnx.md from the importer's own: `python docs/make_onnx.py`."""

from collections import defaultdict
from pathlib import Path

from tosa_deploy.importers.onnx.functions import EXPANDED
from tosa_deploy.importers.onnx.operators import OPERATORS
from tosa_deploy.importers.onnx.table import CLASSICAL, MICROSOFT

PAGE = Path(__file__).with_name("onnx.md")
HEADER = "| Operators | Integer form | Limits |\n|---|---|---|\n"
MARKS = {"": "", MICROSOFT[:-1]: "†", CLASSICAL[:-1]: "‡"}


def page() -> str:
    groups = defaultdict(list)
    for name, entry in sorted(OPERATORS.items()):
        form = "Yes" if entry.integer else "Table" if entry.pointwise else ""
        groups[form, entry.limits].append(name)
    groups["", "Written out as the function that the `onnx` package gives"] = list(EXPANDED)
    rows = []
    for (form, limits), names in sorted(groups.items(), key=lambda group: (bool(group[0][1]), group[1])):
        cells = [name.rpartition(".")[2] + MARKS[name.rpartition(".")[0]] for name in names]
        rows.append(f"| {', '.join(cells)} | {form} | {limits} |\n")
    return PAGE.read_text(encoding="utf-8").partition(HEADER)[0] + HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
