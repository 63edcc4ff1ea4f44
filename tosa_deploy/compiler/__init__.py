"""Turns a graph into the program that a device runs."""

from tosa_deploy.compiler.compile import compile_graph
from tosa_deploy.compiler.program import Program

__all__ = ["Program", "compile_graph"]
