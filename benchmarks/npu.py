"""Vela's cycles and SRAM for our packages, over those for the plain .tflite file.

Run from the checkout: python -m benchmarks.npu
"""

import argparse
import csv
import logging
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import tosa_deploy as td
from tests.support.shared import MODELS, SHARED


def model_files():
    return {path.parent.name: path for path in sorted(MODELS.glob("*/model.tflite"))} | {
        path.stem: path for path in sorted(SHARED.glob("zoo/*.tflite"))
    }


def plain_vela(path, npu):
    """Its cycles, its bytes of SRAM, and the number of operators that it leaves to the CPU."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "ethosu.vela",
            path,
            "--accelerator-config",
            npu,
            "--output-dir",
            folder,
        ]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        (summary,) = csv.DictReader(next(Path(folder).glob("*.csv")).read_text().splitlines())
    on_cpu = int(re.search(r"CPU operators = (\d+)", said)[1])
    return round(float(summary["cycles_total"])), round(float(summary["sram_memory_used"]) * 1024), on_cpu


def ours(manifest):
    """The same, with the CPU's parts. SRAM is the largest workspace, or the fast memory if there is any."""
    parts = [part for part in manifest["npu"]["parts"] if part["unit"] == "npu"]
    sram = manifest["memory"]["fast_bytes"] or max(part["scratch_bytes"] for part in parts)
    return manifest["npu"]["estimated_cycles"], sram, len(manifest["npu"]["parts"]) - len(parts)


def main():
    files = model_files()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(files))
    parser.add_argument("--npu", default="ethos-u55-128")
    options = parser.parse_args()
    logging.getLogger("tosa_deploy").setLevel(logging.ERROR)
    print("| model | cycles | over Vela's | SRAM bytes | over Vela's | CPU parts | Vela's CPU operators |")
    print("|---" * 7 + "|")
    for name in options.models:
        try:
            manifest = td.pack(files[name], target=options.npu, random=1).manifest
        except td.Error:
            continue  # a float model, or one that TOSA cannot express
        (cycles, sram, parts), (their_cycles, their_sram, on_cpu) = (
            ours(manifest),
            plain_vela(files[name], options.npu),
        )
        if their_cycles and their_sram:
            figures = f"{cycles:,} | {cycles / their_cycles:.3f} | {sram:,} | {sram / their_sram:.3f}"
            print(f"| {name} | {figures} | {parts} | {on_cpu} |", flush=True)


if __name__ == "__main__":
    main()
