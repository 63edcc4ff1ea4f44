"""A pytest plugin: the `tosa_device` fixture, and suite files as tests.

pytest loads this wherever tosa-deploy is installed, so it imports nothing heavy until it is used.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pytest

from tosa_deploy.errors import Error

if TYPE_CHECKING:
    from tosa_deploy.device.base import Device
    from tosa_deploy.regression.pool import BoardPool
    from tosa_deploy.regression.runner import SuiteRunner
    from tosa_deploy.regression.suite import Entry

_POOL: "pytest.StashKey[BoardPool]" = pytest.StashKey()
_SHARED_FOLDER: pytest.StashKey[str] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tosa-deploy")
    group.addoption(
        "--tosa-device",
        action="append",
        default=[],
        metavar="D",
        help="a device for `tosa_device` and suites; several make a pool, and each test takes a free one",
    )
    group.addoption("--tosa-baud", type=int, default=115200, help="(default: 115200)")
    group.addoption(
        "--tosa-timeout",
        type=float,
        metavar="SECONDS",
        help="how long a silent device is waited for (default: 10)",
    )
    group.addoption(
        "--tosa-reset", default="none", metavar="none|dtr|rts", help="pulse this line before each test"
    )
    group.addoption(
        "--tosa-target", metavar="CORE", help="the core of a gdb:// device (default: ask the chip)"
    )
    group.addoption(
        "--tosa-ram", action="append", metavar="ADDRESS:SIZE", help="RAM for gdb://; may be repeated"
    )


def pytest_configure(config: pytest.Config) -> None:
    """Without --tosa-device, a suite may yet name a gdb:// device of its own."""
    option = config.option
    if option.tosa_device and (option.tosa_target or option.tosa_ram):
        from tosa_deploy.device.registry import require_gdb

        try:
            require_gdb(
                option.tosa_device, **{"tosa-target": option.tosa_target, "tosa-ram": option.tosa_ram}
            )
        except Error as error:
            raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Gives pytest-xdist's workers one folder in which to tell each other of dead boards."""
    config: pytest.Config = node.config
    if _SHARED_FOLDER not in config.stash:
        folder = TemporaryDirectory(prefix="tosa-deploy-pool-")
        config.add_cleanup(folder.cleanup)
        config.stash[_SHARED_FOLDER] = folder.name
    node.workerinput["tosa_shared_folder"] = config.stash[_SHARED_FOLDER]


@pytest.fixture
def tosa_device(pytestconfig: pytest.Config) -> Iterator["Device"]:
    """An open device from --tosa-device (default: host), which no other test has meanwhile."""
    with ExitStack() as stack:
        try:
            device = stack.enter_context(
                _pool(pytestconfig).lease(pytestconfig.option.tosa_device or ["host"])
            )
        except Error as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield device


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "SuiteFile | None":
    """A .toml file is a suite if it is named on the command line, or ends in .tosa.toml."""
    name = file_path.name.lower()
    if name.endswith(".tosa.toml") or (name.endswith(".toml") and parent.session.isinitpath(file_path)):
        return SuiteFile.from_parent(parent, path=file_path)
    return None


class SuiteFile(pytest.File):
    def collect(self) -> Iterator["SuiteCase"]:
        from tosa_deploy.regression.runner import SuiteRunner
        from tosa_deploy.regression.suite import read_suite

        pool: list[str] = self.config.option.tosa_device
        try:
            suite = read_suite(self.path)
            runner = SuiteRunner(suite, self.config.invocation_params.dir / "tosa-failures", pool)
        except Error as error:
            raise self.CollectError(str(error)) from None
        for entry in suite.entries:
            choices = {entry.name: pool} if pool else {f"{entry.name}[{one}]": [one] for one in entry.devices}
            for name, devices in choices.items():
                yield SuiteCase.from_parent(self, name=name, runner=runner, entry=entry, devices=devices)


class SuiteCase(pytest.Item):
    def __init__(self, *, runner: "SuiteRunner", entry: "Entry", devices: list[str], **settings: Any) -> None:
        super().__init__(**settings)
        self._runner, self._entry, self._devices = runner, entry, devices

    def runtest(self) -> None:
        from tosa_deploy.comparator.caveats import IMPORT_UNCHECKED
        from tosa_deploy.regression.runner import Job
        from tosa_deploy.report.comparison import caveats_text
        from tosa_deploy.report.suite import failure_text

        try:
            outcome = self._runner.run_on_pool(Job.read(self._entry), _pool(self.config), self._devices)
        except Error as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        self.user_properties.append(("tosa_device", outcome.device))
        if outcome.exit_status:
            pytest.fail(failure_text(outcome), pytrace=False)
        if not outcome.proven:
            pytest.skip(f"{self.name} is unproven: {caveats_text(outcome.caveats)}")
        with warnings.catch_warnings():
            warnings.simplefilter(
                "always", pytest.PytestWarning
            )  # a case that passes does so under -W error too
            for caveat in outcome.caveats:
                if caveat.code != IMPORT_UNCHECKED:  # which every imported model has
                    self.warn(pytest.PytestWarning(f"{self.name}: {caveat.message}"))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _pool(config: pytest.Config) -> "BoardPool":
    from tosa_deploy.device.registry import open_device
    from tosa_deploy.regression.pool import BoardPool

    if _POOL not in config.stash:
        option, worker = config.option, getattr(config, "workerinput", {})
        opener = partial(
            open_device,
            baud=option.tosa_baud,
            timeout=option.tosa_timeout,
            reset=option.tosa_reset,
            core=option.tosa_target,
            ram=option.tosa_ram,
        )
        shared_folder = Path(worker["tosa_shared_folder"]) if worker else None
        config.stash[_POOL] = BoardPool(opener, shared_folder, first_choice=os.getpid())
        config.add_cleanup(config.stash[_POOL].close)
    return config.stash[_POOL]
