"""What an import refuses, gathered so that the user learns all of it at once."""

from tosa_deploy.findings import Finding, Location


class Refusals(Exception):
    """Everything in a graph that cannot be converted."""

    def __init__(self, findings: list[Finding]) -> None:
        super().__init__(findings)
        self.findings = findings


def refusal(message: str, location: Location) -> Finding:
    return Finding("foreign-operator", "error", message, location)
