"""Seeded one-operator .tflite models, over each operator's types and options."""

from tests.support.tflite_cases import elementwise, layers, moves, stateful
from tests.support.tflite_cases.draw import CASES, Case

__all__ = ["CASES", "Case", "elementwise", "layers", "moves", "stateful"]
