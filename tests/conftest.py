import os

import pytest

collect_ignore = [] if os.environ.get("TOSA_DEPLOY_WINDOWS_PYTHON") else ["windows"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has every peer and model, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
