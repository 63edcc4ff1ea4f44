"""Runs what a page of the docs shows.

A block whose first line is a comment with a file name is written to that file. Other `python` blocks are run.
In a `console` block each `$` line is run, and must print the lines below it. It must exit with 0, or with 1
if one of those says FAIL. `...` stands for lines, or the end of a line, that the page leaves out.
"""

import os
import re
import shutil
import subprocess

from tests.support.shared import ROOT


def prepare_folder(folder, model=None):
    """`model` takes the place of the pages' own, since a file is known by its content."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    if model:
        shutil.copyfile(model, folder / "examples/digits.onnx")


def is_printed(line, output, exact_tables):
    line = line.removesuffix("...").rstrip()
    if not exact_tables and line.startswith(" "):
        line, output = (re.sub(r" +", " ", re.sub(r"\b\d[\d,.]*", "0", text)) for text in (line, output))
    return line in output


def run_page(page, folder, programs, exact_tables=True):
    """`programs` is the folder of an environment's python. Returns the number of commands and scripts run.

    Without `exact_tables`, the numbers in indented lines may differ, as costs do from compiler to compiler.
    """
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    runs = []
    for language, text in re.findall(
        r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE
    ):
        if named := re.match(r"(?:#|//) (\S+\.\w+)\n", text):
            (folder / named[1]).write_text(text)
        elif language == "python":
            runs.append((["python", "-c", text], []))
        elif language == "console":
            sessions = [session.splitlines() for session in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
            runs += [(["bash", "-c", command], shown) for command, *shown in sessions]
    for command, shown in runs:
        run = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600
        )
        story = f"{command[-1]}\n{run.stdout}{run.stderr}"
        assert run.returncode == any(line.startswith("FAIL") for line in shown), story
        assert [line for line in shown if not is_printed(line, run.stdout, exact_tables)] == [], story
    return len(runs)
