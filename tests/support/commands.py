"""Runs the command line."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from tests.support.shared import ROOT
from tosa_deploy.cli import main

EXAMPLE = ROOT / "examples/streaming_filter.mlir"


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise ValueError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)


def cli(*arguments, status=None):
    """In this process, which is much quicker than a new one."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
    assert status in (None, code), f"exit {code}\n{out.getvalue()}\n{err.getvalue()}"
    return Result(code, out.getvalue(), err.getvalue())
