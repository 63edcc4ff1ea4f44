"""A child process's side of `ChildProcess`."""

import os
import pickle
from collections.abc import Callable


def serve(answer: Callable[..., object]) -> None:
    """Answers each pickled request on stdin, until that is closed."""
    # Libraries print as they please, so the answers get a descriptor of their own.
    with os.fdopen(0, "rb") as requests, os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)
        while requests.peek(1):
            request = pickle.load(requests)
            try:
                result: tuple[str | None, object] = None, answer(*request)
            except Exception as error:  # Each library has exceptions of its own, with no common base.
                result = str(error) or type(error).__name__, None
            pickle.dump(result, answers)
            answers.flush()
