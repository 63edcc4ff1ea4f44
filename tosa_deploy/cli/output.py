"""Where a command's report goes: stdout, and any files."""

import sys
from argparse import Namespace

from tosa_deploy.cli import console
from tosa_deploy.files import write_file
from tosa_deploy.report import render
from tosa_deploy.report.document import Document
from tosa_deploy.report_formats import report_format


class Output:
    """Made before the work starts, so that a mistyped file name does not waste a long run."""

    def __init__(self, options: Namespace) -> None:
        self._format: str = options.format
        self._files = {path: _format_of(path, options) for path in options.report}

    @property
    def has_page(self) -> bool:
        return "html" in (self._format, *self._files.values())

    def show(self, document: Document) -> None:
        text = render(document, self._format, console.wants_color(sys.stdout))
        # Pages and XML say that they are UTF-8, whatever the terminal is; character references suit any.
        errors = "xmlcharrefreplace" if self._format in ("html", "junit") else "backslashreplace"
        encoding = (sys.stdout.encoding if self._format == "text" else None) or "ascii"
        sys.stdout.write(text.encode(encoding, errors).decode(encoding))
        for path, format_name in self._files.items():
            write_file(path, render(document, format_name))


def _format_of(path: str, options: Namespace) -> str:
    name = report_format(path, options.formats)
    return "sarif" if name == "json" and options.format == "sarif" else name
