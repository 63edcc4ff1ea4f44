"""The public names: what release 0.1.0 promised still holds, and each name is documented as it is."""

import inspect
import re
import subprocess
import sys
from operator import attrgetter
from pkgutil import iter_modules

import pytest

import tosa_deploy as td
from tests.support.commands import EXAMPLE
from tests.support.shared import ROOT

ANY = object()
"""Stands for a default that may grow, such as the list of all extensions."""


def target_0_1_0(
    *,
    spec="1.0",
    level="8k",
    profiles=ANY,
    extensions=ANY,
    strict=False,
    validate_function_signature=True,
    allow_invalid_op_datatype_combinations=False,
    limits=ANY,
    dropped_operators=(),
    arena_bytes=None,
    program_bytes=None,
    core=None,
    npu=None,
    name=None,
): ...


# Each is a call that release 0.1.0 took. Never change one; a later release adds its own.
SIGNATURES_0_1_0 = {
    "load": lambda path, *, entry=None, shapes=None: ...,
    "check": lambda graph, target=None: ...,
    "save": lambda graph, path, target=None: ...,
    "load_target": lambda source: ...,
    "open_device": lambda name, *, baud=115200, timeout=None, reset="none", backend=None: ...,
    "register_custom": lambda domain, operator, function: ...,
    "Target": target_0_1_0,
    "Builder": lambda name="main": ...,
    "Builder.input": lambda self, name, shape, element: ...,
    "Builder.output": lambda self, tensor, name=None: ...,
    "Builder.constant": lambda self, values, element=None: ...,
    "Builder.op": lambda self, name, /, *operands, result=None, **named: ...,
    "Builder.op_results": lambda self, name, /, *operands, result=None, **named: ...,
    "Builder.custom": lambda self, name, operands, results, domain="", options=b"": ...,
    "Builder.variable": lambda self, name, var_shape, element, *, uid=None, initial=None: ...,
    "Builder.read": lambda self, variable: ...,
    "Builder.write": lambda self, variable, value: ...,
    "Builder.cond_if": lambda self, condition, operands, then, otherwise: ...,
    "Builder.while_loop": lambda self, operands, condition, body: ...,
    "Builder.build": lambda self: ...,
    "Device.load": lambda self, graph, optimize="speed": ...,
    "Device.close": lambda self: ...,
    "Model.run": lambda self, inputs=None: ...,
    "Model.run_many": lambda self, invocations: ...,
}
ATTRIBUTES_0_1_0 = {
    "Graph": "inputs outputs variables",
    "Tensor": "name shape dtype",
    "Variable": "name uid shape dtype initial",
    "Report": "ok findings",
    "Finding": "code kind message location value limit fix",
    "Device": "name __enter__ __exit__",
    "Model": "state state.get state.reset",
}
ERRORS_0_1_0 = {
    "Error": (Exception, 2),
    "UsageError": (td.Error, 2),
    "ReadError": (td.Error, 2),
    "CheckError": (td.Error, 1),
    "RunError": (td.Error, 1),
    "InputError": (td.RunError, 2),
    "UnpredictableError": (td.RunError, 1),
    "DeviceError": (td.RunError, 3),
}


def breaks(released, today):
    """The parameters through which a call that `released` took would fail, or mean something else."""
    old, new = (inspect.signature(function).parameters for function in (released, today))

    def is_kept(place, was):
        if (now := new.get(was.name)) is None:
            return False
        has_its_place = was.kind >= was.KEYWORD_ONLY or list(new).index(was.name) == place
        has_its_default = was.default is was.empty or (
            now.default is not now.empty and was.default in (ANY, now.default)
        )
        return now.kind == was.kind and has_its_place and has_its_default

    changed = [was.name for place, was in enumerate(old.values()) if not is_kept(place, was)]
    required = [one for one in new.values() if one.default is one.empty and "VAR_" not in one.kind.name]
    return changed + [one.name for one in required if one.name not in old]


@pytest.mark.parametrize(
    ("today", "broken"),
    [
        (lambda a, b=1, new=0, *, newer=0, c=2: ..., []),
        (lambda a, new=0, b=1, *, c=2: ..., ["b"]),
        (lambda a, *, b=1, c=2: ..., ["b"]),
        (lambda a, b=0, *, c: ..., ["b", "c"]),
        (lambda x, b=1, *, c=2: ..., ["a", "x"]),
    ],
)
def test_a_break_is_seen(today, broken):
    assert breaks(lambda a, b=1, *, c=2: ..., today) == broken


@pytest.mark.parametrize("name", SIGNATURES_0_1_0)
def test_a_released_signature_holds(name):
    assert breaks(SIGNATURES_0_1_0[name], attrgetter(name)(td)) == []


def test_released_attributes_hold():
    graph, device = td.load(EXAMPLE), td.open_device("sim")
    report = td.check(graph, td.Target(extensions=[]))
    objects = [
        graph,
        graph.inputs[0],
        graph.variables[0],
        report,
        report.findings[0],
        device,
        device.load(graph),
    ]
    for one, (name, attributes) in zip(objects, ATTRIBUTES_0_1_0.items(), strict=True):
        assert isinstance(one, getattr(td, name))
        attrgetter(*attributes.split())(one)


def test_released_exceptions_keep_their_bases_and_exit_statuses():
    for name, (base, status) in ERRORS_0_1_0.items():
        assert (issubclass(getattr(td, name), base), getattr(td, name).exit_status) == (True, status)
    assert all(issubclass(getattr(td, name), td.Error) for name in td.__all__ if name.endswith("Error"))


def test_each_public_name_is_its_own_object_and_no_submodule_takes_its_place():
    released = {name.partition(".")[0] for name in (*SIGNATURES_0_1_0, *ATTRIBUTES_0_1_0, *ERRORS_0_1_0)}
    assert released <= set(td.__all__)
    assert [name for name in td.__all__ if getattr(getattr(td, name), "__name__", name) != name] == []
    assert set(td.__all__) & {module.name for module in iter_modules(td.__path__)} == set()


def test_the_page_names_each_public_name_and_each_function_s_parameters():
    prose = re.sub(r"^```.*?^```", "", (ROOT / "docs/python.md").read_text(), flags=re.DOTALL | re.MULTILINE)
    spans = re.findall(r"`([^`]+)`", prose)
    assert set(td.__all__) - {span.partition("(")[0] for span in spans} == set()
    for name in td.__all__:
        if inspect.isfunction(function := getattr(td, name)):
            (shown,) = [span[len(name) :] for span in spans if span.startswith(f"{name}(")]
            parameters = inspect.signature(function).parameters.values()
            assert re.findall(r"[( ](\w+)", shown) == [
                one.name for one in parameters if one.kind != one.VAR_KEYWORD
            ]


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import tosa_deploy, tosa_deploy.cli; tosa_deploy.cli.build_parser().format_help()", "numpy"),
        ("import tosa_deploy as td; td.load, td.check, td.save, td.Builder", "tosa_deploy.jobs"),
    ],
)
def test_what_is_not_used_is_not_imported(statement, unwanted):
    script = f"{statement}; import sys; print({unwanted!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
