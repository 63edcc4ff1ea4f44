"""The firmware's parts depend on each other in one direction only."""

import re
import subprocess
from graphlib import TopologicalSorter

from tests.support.shared import ROOT
from tests.support.tools import needs_programs
from tosa_deploy.firmware.export import export_firmware

FIRMWARE = ROOT / "firmware_stubs"
MAY_INCLUDE = {
    "include": {"include"},
    "runtime": {"include", "runtime"},
    "kernels": {"include", "runtime", "kernels"},
    "link": {"include", "link"},
}


def test_includes_go_one_way():
    """A source and its header count as one."""
    files = [path for folder in MAY_INCLUDE for path in (FIRMWARE / folder).rglob("*.[ch]")]
    folders = {path.name: path.relative_to(FIRMWARE).parts[0] for path in files}
    needs = {path.stem: set() for path in files}
    for path in files:
        headers = re.findall(r'#include "(?:\w+/)?(\w+)\.h"', path.read_text())
        assert {folders[f"{name}.h"] for name in headers} <= MAY_INCLUDE[folders[path.name]], path
        # td_link.h is the public face of the whole folder, and not td_link.c's own header.
        needs[path.stem] |= {name for name in headers if folders[f"{name}.h"] != "include"} - {path.stem}
    assert "td_session" in needs["td_commands"]
    TopologicalSorter(needs).prepare()  # raises CycleError, with the circle


@needs_programs("cc", "nm")
def test_no_file_needs_a_symbol_from_one_that_needs_it(tmp_path):
    export_firmware(tmp_path)
    folders = ("link", "runtime", "kernels/portable", "kernels/fused")
    sources = [path for folder in folders for path in (tmp_path / folder).glob("*.c")]
    command = ["cc", "-c", "-Iinclude", "-Iruntime", "-Ikernels", "tables/td_kernel_table_portable.c"]
    subprocess.run([*command, *sources], cwd=tmp_path, check=True)
    objects = [path.name for path in tmp_path.glob("*.o")]
    listing = subprocess.check_output(["nm", "-gAP", *objects], cwd=tmp_path, text=True)
    symbols = [line.split()[:3] for line in listing.splitlines()]
    owners = {name: file for file, name, kind in symbols if kind != "U"}
    needs = {file: set() for file, _, _ in symbols}
    for file, name, kind in symbols:
        if kind == "U" and name in owners:
            needs[file].add(owners[name])
    assert "td_run.o:" in needs["td_load.o:"]
    TopologicalSorter(needs).prepare()
