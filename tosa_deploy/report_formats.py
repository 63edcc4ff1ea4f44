"""The formats of reports, by file suffix. `--help` needs these, so they stand apart from the renderers."""

from collections.abc import Collection
from pathlib import Path

from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike

REPORT_SUFFIXES = {
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".xml": "junit",
    ".sarif": "sarif",
    ".txt": "text",
}


def report_format(path: PathLike, formats: Collection[str]) -> str:
    """The one of `formats` that a file's suffix asks for."""
    name = REPORT_SUFFIXES.get(Path(path).suffix.lower(), "")
    if name not in formats:
        known = ", ".join(suffix for suffix, name in REPORT_SUFFIXES.items() if name in formats)
        raise UsageError(f"{path}: this report needs one of the suffixes {known}")
    return name
