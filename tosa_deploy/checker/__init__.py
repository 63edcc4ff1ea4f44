"""Judges a graph against the specification and a target."""

from tosa_deploy.checker.codes import CODES
from tosa_deploy.checker.targets import resolve_target
from tosa_deploy.checker.verdict import (
    Audit,
    Demands,
    Headroom,
    audit,
    check,
    check_runnable,
    obstacles_to_running,
)

__all__ = [
    "CODES",
    "Audit",
    "Demands",
    "Headroom",
    "audit",
    "check",
    "check_runnable",
    "obstacles_to_running",
    "resolve_target",
]
