"""Guesses which inputs and outputs carry a model's state."""

import re
from difflib import SequenceMatcher

from tosa_deploy.graph.model import Graph, Tensor

_STATE = re.compile(
    r"state|cache|hidden|cell|mem|hist|prev|gru|lstm|rnn|^[hc]([_\d]|x$|in$|$)", re.IGNORECASE
)
_MOST_PORTS = 256


def likely_pairs(graph: Graph) -> dict[str, str]:
    """Each input's output: one of the same type and size, and of those the nearest in shape and name."""
    inputs, outputs = graph.inputs, graph.outputs
    if not all(1 < len(ports) <= _MOST_PORTS for ports in (inputs, outputs)):
        return {}
    fitting = [(taken, given) for taken in inputs for given in outputs if _fits(taken, given)]
    pairs: dict[Tensor, Tensor] = {}
    for taken, given in sorted(fitting, key=lambda pair: _likeness(*pair), reverse=True):
        if taken not in pairs and given not in pairs.values():
            pairs[taken] = given
    # A filter's signal also comes out as it went in. It is the first input whose name does not say "state".
    if len(pairs) == len(outputs) or all(one in pairs or one.size == 1 for one in inputs):
        signal = next((one for one in inputs if one in pairs and not _STATE.search(one.name)), None)
        pairs = {taken: given for taken, given in pairs.items() if taken is not signal}
    return {one.name: pairs[one].name for one in inputs if one in pairs}


def _fits(taken: Tensor, given: Tensor) -> bool:
    is_sized = taken.is_static and given.is_static and taken.size == given.size
    return is_sized and taken.dtype == given.dtype and (taken.size > 1 or bool(_STATE.search(taken.name)))


def _likeness(taken: Tensor, given: Tensor) -> tuple[bool, float]:
    return taken.shape == given.shape, SequenceMatcher(None, taken.name[-80:], given.name[-80:]).ratio()
