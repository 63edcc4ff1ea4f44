"""Writes the table of operators in docs/tflite.md from the importer's own: `python docs/make_tflite.py`."""

from pathlib import Path

from tosa_deploy.importers.tflite.operators import OPERATORS

PAGE = Path(__file__).with_name("tflite.md")
HEADER = "| Operator | Types | Remarks |\n|---|---|---|\n"


def page() -> str:
    rows = [
        f"| {name} | {', '.join(entry.types) or 'any'} | {entry.remark} |\n"
        for name, entry in sorted(OPERATORS.items())
    ]
    return PAGE.read_text(encoding="utf-8").partition(HEADER)[0] + HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
