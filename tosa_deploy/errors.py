"""The exceptions that tosa-deploy raises. Each carries the exit status that the command line gives it."""

from collections.abc import Sequence

from tosa_deploy.findings import Finding, Report


class Error(Exception):
    """The base of every tosa-deploy exception."""

    exit_status = 2


class UsageError(Error):
    """An option or argument makes no sense, a file cannot be written, or an extra is not installed."""


class ReadError(Error):
    """A file cannot be read. The message names the file, the place and the cause."""


class CheckError(Error):
    """A graph is illegal, or does not fit its target or device. `report` holds every finding."""

    exit_status = 1

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return "\n".join(str(finding) for finding in self.report.findings)


class RunError(Error):
    """An invocation gave no result."""

    exit_status = 1


class InputError(RunError):
    """An input or state value has the wrong name, shape or type."""

    exit_status = 2


class UnpredictableError(RunError):
    """A REQUIRE of the specification failed at run time, so TOSA allows any result."""


class DeviceError(RunError):
    """The device, or the link to it, failed."""

    exit_status = 3


class InternalError(Error):
    """One of tosa-deploy's checks on its own work failed. The fault is not the user's."""

    exit_status = 4


def refuse(findings: Sequence[Finding]) -> None:
    """Raises CheckError if there are any."""
    if findings:
        raise CheckError(Report(list(findings)))
