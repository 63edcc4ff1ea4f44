"""What a graph is checked against, and the presets and files that describe it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.spec.cores import CORES, BackendName, Core
from tosa_deploy.spec.elements import BY_CODE
from tosa_deploy.spec.features import EXTENSIONS, LEVELS, LIMITS, MX_EXTENSIONS, PROFILES, VERSIONS, Need
from tosa_deploy.spec.npus import MEMORY_MODES, NPUS
from tosa_deploy.spec.operators import OPERATORS
from tosa_deploy.spec.presets import PRESETS

_ALIASES: dict[str, dict[str, tuple[str, ...]]] = {
    "version": {
        **dict.fromkeys(("1.0.0", "1.0.1", "1.0.2"), ("1.0",)),
        **dict.fromkeys(("1.1.0", "1.1.draft", "1.1-draft"), ("1.1",)),
    },
    "level": {"eightk": ("8k",)},
    "profile": {"int": ("pro-int",), "fp": ("pro-fp",), "all": PROFILES},
    "extension": {"mxfp": MX_EXTENSIONS, "all": EXTENSIONS, "none": ()},
}


@dataclass(frozen=True, kw_only=True)
class Target:
    """`Target()` is TOSA 1.0 at level 8k, with every profile and extension.

    Names may be in any letter case and in Arm's spellings (`PRO-INT`, `pro_int`, `EXT-BF16`), as a
    collection or as one string with commas. They are kept in lower case, in the specification's order.
    """

    spec: str = "1.0"
    level: str = "8k"
    profiles: Collection[str] = PROFILES
    extensions: Collection[str] = EXTENSIONS
    strict: bool = False
    """Also refuse what common tools write and run although the specification lacks it."""
    validate_function_signature: bool = True
    allow_invalid_op_datatype_combinations: bool = False
    limits: Mapping[str, int] = field(default_factory=dict, hash=False)
    """Limits below the level's own, such as `{"max_rank": 4}`."""
    dropped_operators: Collection[str] = ()
    """`GATHER` drops an operator; `REDUCE_MAX:int32` drops it where its first operand has that type."""
    arena_bytes: int | None = None
    program_bytes: int | None = None
    core: str | None = None
    npu: str | None = None
    name: str | None = field(default=None, compare=False)
    memory_mode: str | None = None
    """The NPU's. Without one, a U55 has `shared-sram`, and a U65 or U85 `dedicated-sram`."""
    cpu_fallback: bool = True
    """Whether the CPU may run what the NPU cannot."""

    def __post_init__(self) -> None:
        normal = {
            "spec": _one("version", self.spec, VERSIONS),
            "level": _one("level", self.level, LEVELS),
            "profiles": _several("profile", self.profiles, PROFILES),
            "extensions": _several("extension", self.extensions, EXTENSIONS),
            "limits": {_one("limit", name, LIMITS): value for name, value in self.limits.items()},
            "dropped_operators": _operator_names(self.dropped_operators),
            "core": self.core and _one("core", self.core, CORES),
            "npu": self.npu and _one("NPU", self.npu, NPUS),
            "memory_mode": self.memory_mode and _one("memory mode", self.memory_mode, MEMORY_MODES),
        }
        for name, setting in normal.items():
            object.__setattr__(self, name, setting)
        if not self.profiles:
            raise UsageError(f"a target needs a profile; choose from {', '.join(PROFILES)}")
        if self.memory_mode == "dedicated-sram" and self.npu and NPUS[self.npu].family == "ethos-u55":
            raise UsageError("an Ethos-U55 cannot write to its second port, so it has no mode dedicated-sram")
        for name, value in self.limits.items():
            if type(value) is not int or not 0 <= value <= LEVELS[self.level][name]:
                most = LEVELS[self.level][name]
                allowed = f"a whole number from 0 to {most}"
                raise UsageError(f"{name} is {value!r}, but at level {self.level} it must be {allowed}")
        for name, budget in (("arena_bytes", self.arena_bytes), ("program_bytes", self.program_bytes)):
            if budget is not None and (type(budget) is not int or budget < 0):
                raise UsageError(f"{name} is {budget!r}, but must be a whole number of bytes")

    @property
    def has_budget(self) -> bool:
        return self.arena_bytes is not None or self.program_bytes is not None

    def limit(self, name: str) -> int:
        """A limit in force, such as `max_rank`."""
        return self.limits.get(name, LEVELS[self.level][name])

    def meets(self, need: Need) -> bool:
        return (
            need.version <= self.spec
            and (need.profile is None or need.profile in self.profiles)
            and need.extensions.issubset(self.extensions)
            and not (need.lenient and self.strict)
        )

    def __str__(self) -> str:
        every = len(self.extensions) == len(EXTENSIONS)
        extensions = "every extension" if every else ", ".join(self.extensions) or "no extension"
        text = f"TOSA {self.spec}, level {self.level}, {' and '.join(self.profiles)}, {extensions}"
        return f"{self.name} ({text})" if self.name else text


def core_of(target: Target) -> Core:
    if not target.core:
        raise UsageError(f"the target {target.name} names no core; choose from {', '.join(CORES)}")
    return CORES[target.core]


def backend_for(target: Target) -> BackendName:
    """A portable program runs on any core."""
    return CORES[target.core].backend if target.core else "portable"


def retargeted(target: Target, npu: str) -> Target:
    """For another NPU. What its old family lacked is forgotten, and the user's own limits stay."""
    changed = replace(target, npu=npu)
    if changed.npu == target.npu:
        return target
    old, new = (Target(**PRESETS[str(one.npu)]) for one in (target, changed))
    return replace(
        changed,
        name=changed.npu if target.name in PRESETS else target.name,
        extensions=new.extensions if target.extensions == old.extensions else target.extensions,
        dropped_operators={*target.dropped_operators} - {*old.dropped_operators} | {*new.dropped_operators},
    )


def load_target(source: PathLike) -> Target:
    """A preset by name, or a target file."""
    return Target(**target_settings(source))


def target_settings(source: PathLike) -> dict[str, Any]:
    """The fields of `Target` that a preset or file sets; it leaves the others open."""
    name = _key(str(source))
    if name in PRESETS:
        return {"name": name, **PRESETS[name]}
    preset, _, memory_mode = name.partition(":")
    if "npu" in PRESETS.get(preset, ()):
        return {"name": name, **PRESETS[preset], "memory_mode": memory_mode}
    if not Path(source).suffix and not Path(source).exists():
        raise UsageError(f"the target '{source}' is neither a file nor one of {', '.join(PRESETS)}")
    # Most runs read no TOML, and its parser is slow to import.
    from tosa_deploy.spec.target_file import read_target_file, target_fields

    record = read_target_file(source)
    own = {"name": Path(source).stem, **target_fields(record)}
    settings = record.parsed(_on_base, own, record.get("base", str))
    record.parsed(Target, **settings)
    return settings


def _on_base(settings: dict[str, Any], preset: str | None) -> dict[str, Any]:
    base = {} if preset is None else PRESETS[_one("preset", preset, PRESETS)]
    limits = {_one("limit", name, LIMITS): value for name, value in settings.get("limits", {}).items()}
    dropped = [*base.get("dropped_operators", ()), *settings.get("dropped_operators", ())]
    return {**base, **settings, "limits": limits, "dropped_operators": dropped}


def _key(name: str) -> str:
    spelled = name.strip().lower().replace("_", "-").replace("+", "plus")
    return spelled.removeprefix("ext-").removeprefix("tosa.")


def _listed(names: Collection[str]) -> list[str]:
    texts = [names] if isinstance(names, str) else names
    return [name.strip() for text in texts for name in str(text).split(",") if name.strip()]


def _several(what: str, names: Collection[str], valid: Collection[str]) -> tuple[str, ...]:
    chosen: set[str] = set()
    for name in _listed(names):
        if name in valid:
            chosen.add(name)
            continue
        aliases = {_key(known): (known,) for known in valid} | _ALIASES.get(what, {})
        if _key(name) not in aliases:
            raise UsageError(f"unknown {what} '{name}'; choose from {', '.join(valid)}")
        chosen.update(aliases[_key(name)])
    return tuple(name for name in valid if name in chosen)


def _operator_names(names: Collection[str]) -> tuple[str, ...]:
    types = [str(element) for element in BY_CODE.values()]
    dropped = set()
    for text in _listed(names):
        name, colon, element = text.partition(":")
        dropped.add(
            _one("operator", name, OPERATORS) + (colon and ":" + _one("element type", element, types))
        )
    return tuple(sorted(dropped))


def _one(what: str, name: object, valid: Collection[str]) -> str:
    chosen = _several(what, str(name), valid)
    if len(chosen) != 1:
        raise UsageError(f"'{name}' is not one {what}; choose from {', '.join(valid)}")
    return chosen[0]
