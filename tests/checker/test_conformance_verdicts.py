from dataclasses import replace

import pytest

from tests.support.cases import cases
from tests.support.shared import conformance_operators, needs_shared
from tosa_deploy.checker import audit, check
from tosa_deploy.graph.prepare import prepare
from tosa_deploy.graph.version import required_version
from tosa_deploy.spec.operators import OPERATORS
from tosa_deploy.spec.target import Target

SETS = {"tosa-1.0": "1.0", "tosa-1.1-draft": "1.1"}


def kinds(graph, target):
    return {finding.kind for finding in check(graph, target).findings}


def stated_target(case, spec, graph):
    """A case states what its operator needs, leaving out two things that docs/peers.md lists."""
    names = {operator.name for operator in graph.main.walk()}
    computes_shapes = any("shape" in OPERATORS[name].types.least.extensions for name in names)
    extensions = case.info["extensions"] + ["shape"] * computes_shapes
    return Target(spec=spec, extensions=extensions), "WHILE_LOOP" in names


def assert_legal(case, spec, graph):
    stated, counts_in_int32 = stated_target(case, spec, graph)
    for profile in case.info["profile"]:
        profiles = [profile] + ["pro-int"] * counts_in_int32
        assert check(graph, replace(stated, profiles=profiles)).findings == []
    smallest = audit(graph).smallest_target
    assert check(graph, smallest).ok
    assert required_version(graph) == smallest.spec <= spec
    for extension in stated.extensions:
        # Some cases state an extension that their graph can do without.
        optional = extension == "dynamic" or (extension == "int16" and "int64" in stated.extensions)
        if extension in smallest.extensions or not optional:
            fewer = replace(stated, extensions=set(stated.extensions) - {extension})
            assert kinds(graph, fewer) == {"target"}, extension
    if smallest.spec == "1.1":
        found = check(graph, Target()).findings
        assert found
        assert all(finding.code == "needs-version" and "TOSA 1.1" in finding.message for finding in found)


@needs_shared
@pytest.mark.parametrize(
    ("name", "operator"), [(name, op) for name in SETS for op in conformance_operators(name)]
)
def test_every_case_gets_its_verdict(name, operator):
    target = Target(spec=SETS[name])
    for case in cases(name, operator):
        graph, expected = case.graph(), case.info["expect"]
        found = kinds(graph, target)
        print(case.name)
        if expected == "pass":
            assert_legal(case, SETS[name], graph)
        elif expected == "level":
            assert found == {"level"}
            assert check(graph, replace(target, level="none")).ok
        else:
            assert found & {"error", case.info.get("also_accept")}
        # Preparing must neither hide a fault nor make one.
        assert check(prepare(graph), target).ok == (expected == "pass")
