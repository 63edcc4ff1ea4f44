"""Small pieces of MLIR, read."""

from tosa_deploy.checker import check
from tosa_deploy.formats.mlir import read_mlir


def function(body, arguments=""):
    """The graph of a function with no results."""
    return read_mlir(f"func.func @main({arguments}) {{\n{body}\nreturn\n}}", "m.mlir")


def constant(literal, type_text):
    body = f'%c = "tosa.const"() <{{values = dense<{literal}> : {type_text}}}> : () -> {type_text}'
    return function(body).main.operators[0].outputs[0]


def argument(type_text):
    return function("", f"%x: {type_text}").inputs[0]


def codes(graph):
    return [finding.code for finding in check(graph).findings]
