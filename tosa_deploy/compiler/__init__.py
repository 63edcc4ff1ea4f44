"""Turns a graph into the program that a device runs."""

from tosa_deploy.compiler.pipeline import compile_graph, dump_to
from tosa_deploy.compiler.program import Program

__all__ = ["Program", "compile_graph", "dump_to"]
