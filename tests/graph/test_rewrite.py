from dataclasses import replace

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.random_graphs import random_graph
from tosa_deploy.formats.mlir import write_mlir
from tosa_deploy.graph import Graph
from tosa_deploy.graph.expansion import expand
from tosa_deploy.graph.rewrite import Rewriter, Uses, clone, extract, rewrite, without_dead_code


def names(block):
    return [operator.name for operator in block.walk()]


def run(function, variables=(), **inputs):
    graph = Graph([function], list(variables))
    assert td.check(graph).findings == []
    with td.open_device("sim") as device:
        outputs = device.load(graph).run({name: np.int32(value) for name, value in inputs.items()})
    return {name: array.tolist() for name, array in outputs.items()}


@pytest.fixture
def branching():
    """y is -x for a positive x, and x otherwise. `same` is x."""
    builder = td.Builder()
    x = builder.input("x", (1,), "int32")
    with builder.located("sign"):
        (y,) = builder.cond_if(
            builder.op("GREATER", x, 0),
            [builder.op("IDENTITY", x)],
            lambda value: builder.op("NEGATE", builder.op("IDENTITY", value)),
            lambda value: builder.op("IDENTITY", value),
        )
    builder.output(y, "y")
    builder.output(x, "same")
    return builder.build()


def test_uses_reach_into_regions(branching):
    uses, (x,) = Uses(branching.main), branching.inputs
    choice = uses.producer(branching.outputs[0])
    assert [one.name for one in uses.consumers(x)] == ["GREATER", "IDENTITY", "IDENTITY"]
    assert (uses.producer(x), uses.sole_consumer(x)) == (None, None)
    assert uses.sole_consumer(choice.inputs[0]) is choice
    (negated,) = choice.blocks[0].outputs
    assert (uses.producer(negated).name, uses.is_used(negated), uses.consumers(negated)) == (
        "NEGATE",
        True,
        [],
    )


def test_a_replaced_value_is_replaced_everywhere_and_outputs_keep_their_names(branching):
    def without_identities(operator, rewriter):
        if operator.name != "IDENTITY":
            return None
        rewriter.replace(operator.outputs[0], operator.inputs[0])
        return []

    before = write_mlir(branching)
    function = rewrite(branching.main, without_identities)
    assert [name for name in names(function) if name != "CONST"] == [
        "GREATER",
        "COND_IF",
        "NEGATE",
        "IDENTITY",
    ]
    assert run(function, x=[3]) == {"y": [-3], "same": [3]}
    assert run(function, x=[-4]) == {"y": [-4], "same": [-4]}
    assert write_mlir(branching) == before


def test_an_operator_expands_into_built_ones_at_its_location(branching):
    def subtracting(operator, _):
        if operator.name == "NEGATE":
            return expand(operator, lambda builder: builder.op("SUB", 0, operator.inputs[0]))
        return None

    function = without_dead_code(rewrite(branching.main, subtracting))
    then = next(operator for operator in function.operators if operator.blocks).blocks[0]
    assert names(then) == ["IDENTITY", "CONST", "SUB"]
    assert {operator.location.origin for operator in then.operators} == {"sign"}
    assert run(function, x=[3])["y"] == [-3]


def test_a_rule_looks_back_for_a_pattern():
    builder = td.Builder()
    x = builder.input("x", (2,), "int32")
    builder.output(builder.op("NEGATE", builder.op("NEGATE", x)), "y")

    def cancelling(operator, rewriter):
        before = rewriter.producer(operator.inputs[0]) if operator.name == "NEGATE" else None
        return expand(operator, lambda _: before.inputs[0]) if before and before.name == "NEGATE" else None

    function = without_dead_code(rewrite(builder.build().main, cancelling))
    assert names(function) == ["IDENTITY"]
    assert run(function, x=[1, -2]) == {"y": [1, -2]}


def test_an_expansion_of_another_type_is_refused(branching):
    greater = next(operator for operator in branching.main.operators if operator.name == "GREATER")
    with pytest.raises(ValueError, match="GREATER gives tensor<1xi1>, but its replacement tensor<1xi32>"):
        expand(greater, lambda builder: builder.op("ABS", greater.inputs[0]))


def test_dead_code_goes_but_effects_and_what_they_need_stay():
    builder = td.Builder()
    x, total = builder.input("x", (1,), "int32"), builder.variable("total", (1,), "int32", initial=0)

    def writing(value):
        builder.op("CLZ", value)
        builder.write(total, value)
        return value

    builder.op("ADD", builder.read(total), 1)
    is_set = builder.op("EQUAL", x, x)
    builder.cond_if(is_set, [x], lambda value: value, lambda value: builder.op("BITWISE_NOT", value))
    builder.cond_if(is_set, [builder.op("ABS", x)], writing, lambda value: value)
    builder.output(builder.read(total), "y")
    graph = builder.build()
    function = without_dead_code(graph.main)
    assert names(function) == ["EQUAL", "ABS", "COND_IF", "VARIABLE_WRITE", "VARIABLE_READ"]
    assert run(function, graph.variables, x=[-5]) == {"y": [5]}


def test_extracted_operators_take_their_outer_values_as_inputs():
    builder = td.Builder()
    x, total = builder.input("x", (1,), "int32"), builder.variable("total", (1,), "int32", initial=10)
    builder.variable("other", (1,), "int32")
    size = builder.output(builder.op("ABS", x), "size")
    builder.output(builder.op("SUB", builder.op("ADD", size, builder.read(total)), x), "y")
    graph = builder.build()
    piece = extract(graph.main.operators[1:], graph.outputs[1:], graph.variables)
    assert (piece.inputs, piece.variables) == ([size, x], [total])
    assert run(piece.main, piece.variables, size=[7], x=[2]) == {"y": [15]}


@pytest.mark.parametrize("seed", range(20))
def test_a_clone_is_the_same_graph_of_other_objects(seed):
    graph, _ = random_graph(seed)
    copy = clone(graph.main)
    assert write_mlir(Graph([copy], graph.variables)) == write_mlir(graph)
    own, others = (
        {item for operator in function.walk() for item in (operator, *operator.inputs, *operator.outputs)}
        for function in (copy, graph.main)
    )
    assert own
    assert own.isdisjoint(others)


def test_a_successor_that_is_replaced_takes_the_first_value_s_uses_along():
    builder = td.Builder()
    x = builder.input("x", (1,), "int32")
    same = builder.op("IDENTITY", x)
    builder.output(builder.op("NEGATE", same), "y")

    def rule(operator, rewriter):
        if operator.name != "IDENTITY":
            return None
        rewriter.replace(operator.outputs[0], operator.inputs[0])
        return []

    rewriter = Rewriter(rule)
    rewriter.replace(same, replace(same, name="renamed"))
    assert run(rewriter.block(builder.build().main), x=[3]) == {"y": [-3]}
