"""The real models and conformance cases in the `shared` folder beside the checkout."""

import json
import os
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("TOSA_DEPLOY_SHARED", ROOT.parent / "shared"))
MODELS = SHARED / "models"

HAS_SHARED = MODELS.is_dir()
NO_SHARED = f"the outside models and data are not at {SHARED}"

needs_shared = pytest.mark.skipif(not HAS_SHARED, reason=NO_SHARED)


@cache
def model_index():
    """index.json's entry for each model; empty without the folder."""
    return json.loads((MODELS / "index.json").read_text())["models"] if HAS_SHARED else {}


def made_once(name, fill):
    """A temporary folder that all workers and later runs share. Only the first calls `fill(folder)`."""
    folder = Path(tempfile.gettempdir()) / f"tosa-deploy-{name}"
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            fill(folder)
            (folder / "complete").touch()
    return folder


@cache
def conformance_root(name):
    """`tosa-1.0` or `tosa-1.1-draft`, unpacked."""
    archive = SHARED / "conformance" / f"{name}.tar.xz"

    def unpack(folder):
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")

    return made_once(f"{name}-{archive.stat().st_size}", unpack) / name


def conformance_operators(name):
    """The set's operator folders, to parametrize over; empty without the shared folder."""
    return (
        sorted(path.name for path in conformance_root(name).iterdir() if path.is_dir()) if HAS_SHARED else []
    )


def conformance_cases(name, operator, expect=None):
    """(folder, case.json) for each case of one operator."""
    for path in sorted((conformance_root(name) / operator).glob("*/case.json")):
        case = json.loads(path.read_text())
        if expect in (None, case["expect"]):
            yield path.parent, case
