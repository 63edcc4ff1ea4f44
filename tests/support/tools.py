"""Finds the peers and system programs that tests run."""

import importlib.util
import shutil
from pathlib import Path

import pytest


def arm_tool(name):
    """A file from tosa-tools' `bin` folder, which starts faster than its pip launcher."""
    package = importlib.util.find_spec("tosa_tools")
    if package is None:
        pytest.skip("tosa-tools is not installed: pip install '.[test]'")
    return Path(next(iter(package.submodule_search_locations))) / "bin" / name


def needs_programs(*names):
    missing = [name for name in names if shutil.which(name) is None]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")
