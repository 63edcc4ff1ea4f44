"""Asks `tosa-opt --tosa-validate` for its verdicts on many graphs in one run."""

import bisect
import itertools
import re
import subprocess

from tests.support.tools import arm_tool
from tosa_deploy.formats.mlir import write_mlir
from tosa_deploy.spec.features import EXTENSIONS_1_0

_SEPARATOR = "// -----\n"
_ERROR = re.compile(r"^(?:within split at )?<stdin>:(\d+).*?error: (.*)", re.MULTILINE)
_OPTIONS = "strict-op-spec-alignment validate-function-signature"


def complaints(graphs, target):
    """For each graph, tosa-opt's first error under a strict target, or None if it passes."""
    # Without locations, an error names a line of this text, and so tells which graph it is about.
    texts = [re.sub(r" loc\(.*\)(?=\n)", "", write_mlir(graph)) + _SEPARATOR for graph in graphs]
    ends = list(itertools.accumulate(text.count("\n") for text in texts))
    command = [
        arm_tool("tosa-opt"),
        "--split-input-file",
        "--mlir-disable-threading",
        "--mlir-print-op-on-diagnostic=false",
        f"--tosa-attach-target={_describe(target)}",
        f"--tosa-validate={_OPTIONS}",
    ]
    run = subprocess.run(command, input="".join(texts), capture_output=True, text=True, timeout=300)
    assert run.returncode in (0, 1), run.stderr[:2000]
    found = [None] * len(graphs)
    for line, message in _ERROR.findall(run.stderr):
        index = bisect.bisect_right(ends, int(line))
        found[index] = found[index] or message
    return found


def _describe(target):
    known = [name for name in target.extensions if name in EXTENSIONS_1_0 or target.spec == "1.1"]
    # tosa-opt has no extension argmin, and knows the operators with separate scales by the older name mxfp.
    extensions = ",".join([name for name in known if name != "argmin"] + ["mxfp"] * ("mx-common" in known))
    version = "1.1.draft" if target.spec == "1.1" else target.spec
    text = f"specification_version={version} level={target.level} profiles={','.join(target.profiles)}"
    return (text + (f" extensions={extensions}" if extensions else "")).replace("-", "_")
