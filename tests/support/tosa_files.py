"""Makes and inspects .tosa files with Arm's tools, and with none of our code."""

import json
import subprocess

from tests.support.shared import ROOT
from tests.support.tools import arm_tool

SCHEMA = ROOT / "schema" / "tosa.fbs"


def run_arm_tool(name, *arguments):
    """With no PATH, so that a crash cannot start gdb."""
    result = subprocess.run([arm_tool(name), *arguments], capture_output=True, env={}, timeout=300)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")[:2000]


def to_json(content, folder):
    (folder / "dump.tosa").write_bytes(content)
    flags = ("--json", "--strict-json", "--defaults-json", "--natural-utf8")
    run_arm_tool("flatc", *flags, "-o", folder, SCHEMA, "--", folder / "dump.tosa")
    return json.loads((folder / "dump.json").read_text(encoding="utf-8"))


def from_json(description, folder):
    (folder / "made.json").write_text(json.dumps(description))
    run_arm_tool("flatc", "--binary", "-o", folder, SCHEMA, folder / "made.json")
    return (folder / "made.tosa").read_bytes()


def deserialize(content, folder):
    """The MLIR that `tosa-translate` makes of the file."""
    (folder / "in.tosa").write_bytes(content)
    run_arm_tool("tosa-translate", "--deserialize", folder / "in.tosa", "-o", folder / "out.mlir")
    return (folder / "out.mlir").read_text(encoding="utf-8")
