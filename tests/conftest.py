import os

import pytest

from tests.support.shared import HAS_SHARED, NO_SHARED

collect_ignore = [] if os.environ.get("TOSA_DEPLOY_WINDOWS_PYTHON") else ["windows"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs every peer, so a skip there means that something went untested, unless data is absent."""
    report = yield
    lacks_data = not HAS_SHARED and any(
        mark.kwargs.get("reason") == NO_SHARED for mark in item.iter_markers("skipif")
    )
    if report.skipped and os.environ.get("CI") and not lacks_data:
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
