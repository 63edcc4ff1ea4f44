"""Settles the target from the places where it can be given."""

import os
from typing import Any

from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.graph import Graph
from tosa_deploy.spec.features import LEVELS
from tosa_deploy.spec.target import Target, target_settings


def resolve_target(graph: Graph | None = None, source: PathLike | None = None, **flags: Any) -> Target:
    """Each field comes from the first that sets it: `flags` (unless None), the preset or file, the module."""
    if not isinstance(source, str | os.PathLike | None):
        raise UsageError(f"a target is a Target, a preset's name or a file, not {type(source).__name__}")
    given = {name: value for name, value in flags.items() if value is not None}
    settings = {} if source is None else target_settings(source)
    if "limits" in settings:
        # A flag may lower the level to below limits that the file had tightened.
        level = LEVELS[Target(level=given.get("level", settings.get("level", "8k"))).level]
        settings["limits"] = {
            name: value for name, value in settings["limits"].items() if value <= level[name]
        }
    settings |= given
    return Target(**_module_settings(graph, settings), **settings)


def _module_settings(graph: Graph | None, overridden: dict[str, Any]) -> dict[str, Any]:
    if graph is None or graph.target_env is None:
        return {}
    environment = graph.target_env
    stated = {
        "spec": environment.spec,
        "level": environment.level,
        "profiles": environment.profiles or None,
        "extensions": environment.extensions,
    }
    settings: dict[str, Any] = {
        name: value for name, value in stated.items() if value is not None and name not in overridden
    }
    try:
        Target(**settings)
    except UsageError as error:
        raise UsageError(f"{graph.source or 'the graph'}: tosa.target_env: {error}") from None
    return settings
