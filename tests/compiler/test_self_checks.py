"""A stage that goes wrong gives an internal error, never a program. Each test plants one kind of mistake."""

from dataclasses import replace

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.layers import Network
from tosa_deploy.compiler import compile_graph, ir, pipeline
from tosa_deploy.compiler.backends.generic import LOWERINGS
from tosa_deploy.compiler.memory import arena, liveness
from tosa_deploy.compiler.passes.strip_rows import Division
from tosa_deploy.errors import InternalError

USUAL = {"stride": (1, 1), "style": "usual"}


def refused(graph, message, optimize="speed"):
    with pytest.raises(InternalError, match=message):
        compile_graph(graph, "portable", optimize)


def two_layers():
    return Network(0, (1, 6, 6, 4)).convolution(4, (3, 3), **USUAL).convolution(4, (3, 3), **USUAL).graph()


def in_strips():
    network = Network(0, (1, 48, 16, 4)).convolution(48, (1, 1), **USUAL)
    return network.convolution(4, (3, 3), **USUAL).graph()


def of_one_input(build):
    builder = td.Builder()
    builder.output(build(builder, builder.input("x", (4, 4), "int32")))
    return builder.build()


def loop(builder, x):
    """The body reads a value that only the first iteration would get right if the arena reused it."""

    def body(count, value):
        return [builder.op("SUB", count, 1), builder.op("REVERSE", builder.op("ABS", value), axis=0)]

    return builder.while_loop(
        [builder.constant(3), x], lambda count, _: builder.op("GREATER", count, 0), body
    )[1]


def running_sum(builder, x):
    total = builder.variable("total", (4, 4), "int32", initial=0)
    old = builder.read(total)
    builder.write(total, builder.op("ADD", old, x))
    return builder.op("SUB", old, x)


def plant(monkeypatch, mistake):
    monkeypatch.setitem(pipeline.PASSES, "planted", lambda body, _: mistake(body.nodes))


def all_in_place(kind):
    return lambda nodes: [replace(node, in_place=True) if isinstance(node, kind) else node for node in nodes]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda nodes: nodes[1:], "which nothing before it writes"),
        (lambda nodes: nodes[::-1], "which nothing before it writes"),
        (lambda nodes: nodes[:1], "nothing writes the output"),
        (lambda nodes: [nodes[0], replace(nodes[0], operators=()), nodes[1]], "a second time"),
        (
            lambda nodes: [nodes[0], replace(nodes[1], operators=nodes[0].operators)],
            "another node stands for",
        ),
        (
            lambda nodes: [replace(nodes[0], weights=nodes[0].weights[1:]), nodes[1]],
            "its weights has 108 values",
        ),
    ],
)
def test_a_pass_that_breaks_the_ir_is_named(monkeypatch, mistake, message):
    plant(monkeypatch, mistake)
    refused(two_layers(), f"after the pass 'planted', .*{message}")


def test_a_value_may_not_be_read_from_a_variable_that_has_changed(monkeypatch):
    plant(monkeypatch, all_in_place(ir.Read))
    refused(of_one_input(running_sum), "from a variable that has changed")


def test_a_variable_may_not_be_read_once_its_next_value_is_being_made(monkeypatch):
    def build(builder, x):
        total, new = builder.variable("total", (4, 4), "int32", initial=0), builder.op("ABS", x)
        old = builder.read(total)
        builder.write(total, new)
        return builder.op("SUB", old, x)

    plant(monkeypatch, all_in_place(ir.Write))
    refused(of_one_input(build), "after its storage was taken")


def test_a_call_may_not_read_what_no_call_wrote(monkeypatch):
    lower = LOWERINGS["ABS"]
    monkeypatch.setitem(LOWERINGS, "ABS", lambda op: lower(replace(op, outputs=[replace(op.outputs[0])])))
    graph = of_one_input(lambda builder, x: builder.op("CLZ", builder.op("ABS", x)))
    refused(graph, r"call 1 \(clz\) reads .* from bytes that do not hold it", "none")


@pytest.mark.parametrize("missing", range(5))
def test_pieces_must_fill_their_tensor(monkeypatch, missing):
    graph = of_one_input(lambda builder, x: builder.op("PAD", x, [1, 2, 3, 4], 0))
    compile_graph(graph)
    calls = LOWERINGS["PAD"](graph.main.operators[-1])
    assert len(calls) == 5
    monkeypatch.setitem(LOWERINGS, "PAD", lambda _: calls[:missing] + calls[missing + 1 :])
    refused(graph, "does not hold .* when the program ends")


def test_scatter_needs_its_values_copied_first(monkeypatch):
    def build(builder, x):
        values = builder.op("RESHAPE", x, [1, 4, 4])
        return builder.op("SCATTER", values, np.int32([[2]]), np.ones((1, 1, 4), np.int32))

    monkeypatch.setitem(
        LOWERINGS, "SCATTER", lambda operator, lower=LOWERINGS["SCATTER"]: lower(operator)[1:]
    )
    refused(of_one_input(build), r"\(scatter\) reads")


def test_a_tensor_may_not_be_overwritten_before_its_last_reader(monkeypatch):
    def short_lived(*arguments):
        return {
            tensor: span._replace(last=min(span.first + 1, span.last))
            for tensor, span in find(*arguments).items()
        }

    find = liveness.find_lifetimes
    monkeypatch.setattr(arena, "find_lifetimes", short_lived)
    graph = of_one_input(lambda builder, x: builder.op("SUB", builder.op("ABS", x), x))
    refused(graph, "reads 'x' from bytes that do not hold it")


def test_an_output_may_not_come_nearer_its_input_than_the_kernel_allows(monkeypatch):
    found = arena.find_handovers
    monkeypatch.setattr(
        arena, "find_handovers", lambda *given: [replace(one, lead=0) for one in found(*given)]
    )
    refused(two_layers(), "writes .* over ")


def test_scratch_memory_may_not_lie_over_an_operand(monkeypatch):
    def with_scratch_on_the_input(listing):
        planned = arena.lay_out(listing)
        scratch, source = planned.scratch[0], planned.homes[listing.inputs[0]]
        return replace(planned, homes={**planned.homes, scratch: source})

    monkeypatch.setattr(pipeline, "lay_out", with_scratch_on_the_input)
    monkeypatch.setattr(pipeline, "relocate", lambda listing, planned, optimize: (listing, planned))
    refused(two_layers(), r"writes '.*\(scratch\)' over ")


def test_what_a_loop_reads_must_outlast_every_iteration(monkeypatch):
    def reading_x_in_the_loop(*arguments):
        listing = lower(*arguments)
        (call,) = (call for call in listing.calls if call.kernel.name == "abs_int")
        call.inputs = listing.inputs
        return listing

    lower, find = pipeline.lower, liveness.find_lifetimes
    monkeypatch.setattr(pipeline, "lower", reading_x_in_the_loop)
    compile_graph(of_one_input(loop))
    monkeypatch.setattr(arena, "find_lifetimes", lambda inputs, uses, outputs, _: find(inputs, uses, outputs))
    refused(of_one_input(loop), r"\(abs_int\) reads 'x'")


def test_both_branches_must_write_a_result(monkeypatch):
    def without_the_last_copy(*arguments):
        listing = lower(*arguments)
        listing.calls[-1].outputs = [replace(listing.calls[-1].outputs[0])]
        return listing

    def branch(builder, x):
        regions = (lambda value, name=name: [builder.op(name, value)] for name in ("ABS", "CLZ"))
        return builder.cond_if(builder.input("which", (), "bool"), [x], *regions)[0]

    lower = pipeline.lower
    monkeypatch.setattr(pipeline, "lower", without_the_last_copy)
    refused(of_one_input(branch), "when the program ends")


def test_a_strip_may_not_read_stale_rows_of_its_buffer(monkeypatch):
    monkeypatch.setattr(Division, "_scroll", lambda *arguments: ())
    refused(in_strips(), "from bytes that do not hold it")


@pytest.mark.parametrize("source", ["input", "constant", "view", "variable", "loop", "shared"])
def test_only_what_a_kernel_makes_for_one_variable_may_be_written_in_place(monkeypatch, source):
    def build(builder, x):
        first, second = (builder.variable(name, (4, 4), "int32", initial=0) for name in "ab")
        value = {
            "input": lambda: x,
            "constant": lambda: builder.constant(np.ones((4, 4), np.int32)),
            "view": lambda: builder.op("IDENTITY", builder.op("ABS", x)),
            "variable": lambda: builder.read(second),
            "loop": lambda: loop(builder, x),
            "shared": lambda: builder.op("ABS", x),
        }[source]()
        for variable in (first, second) if source == "shared" else (first,):
            builder.write(variable, value)
        return builder.op("CLZ", x)

    monkeypatch.delitem(pipeline.PASSES, "variables")
    plant(monkeypatch, all_in_place(ir.Write))
    refused(of_one_input(build), "no kernel makes .* in the variable 'a'")


def test_a_variable_with_no_initial_value_may_not_be_read_in_place(monkeypatch):
    def build(builder, x):
        total = builder.variable("total", (4, 4), "int32")
        builder.write(total, x)
        return builder.op("ABS", builder.read(total))

    plant(monkeypatch, all_in_place(ir.Read))
    refused(of_one_input(build), "does not test whether 'total' has a value")


@pytest.mark.parametrize("place", ["variable", "input", "outside"])
def test_an_input_that_nothing_reads_still_needs_bytes_of_its_own(monkeypatch, place):
    def misplaced(listing):
        planned = arena.lay_out(listing)
        unread, other = listing.inputs
        home = planned.homes[listing.state[0] if place == "variable" else other]
        home = home._replace(offset=planned.size) if place == "outside" else home
        return replace(planned, homes={**planned.homes, unread: home})

    monkeypatch.setattr(pipeline, "lay_out", misplaced)
    graph = of_one_input(lambda builder, _: running_sum(builder, builder.input("y", (4, 4), "int32")))
    refused(graph, "'x' has no bytes of its own")
